//! What a running step is given: a way to speak, and a way to hear that it must stop.

use std::{collections::VecDeque, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;

use super::{Cordon, Place, Progress, turn::Turn};
use crate::{
    action::PlannedStep,
    model::{
        Event, Events, Failure,
        clock::{self, Stopwatch},
    },
};

const KEPT_LINES: usize = 200;

pub struct Context {
    host: String,
    pub step: PlannedStep,
    events: Events,
    token: CancellationToken,
    turn: Turn,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub activity: String,
    pub output: VecDeque<String>,
    /// Seconds that the laptop has been awake: in all, and since the step last had something to say.
    pub elapsed: u64,
    pub quiet: u64,
    pub timed_out: bool,
    /// What the step was doing when it was asked to stop.
    pub stopped_while: Option<String>,
    pub attached: usize,
    pub cordon: Option<Cordon>,
    pub place: Place,
    /// While it stands by, its timeout does not run.
    pub standing_by: bool,
    pub stood_by: Duration,
    pub shortfall: Option<Shortfall>,
}

/// Why a step that does not succeed is no ordinary failure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shortfall {
    Held,
    OutOfTime,
}

/// While one exists the step is following a live job, whose supervisor decides when it ends.
pub struct Attached<'a>(&'a Context);

impl Drop for Attached<'_> {
    fn drop(&mut self) {
        self.0.state().attached -= 1;
    }
}

impl Context {
    pub(super) fn new(host: &str, step: &PlannedStep, turn: Turn, events: &Events) -> Self {
        Self {
            host: host.into(),
            step: step.clone(),
            events: events.clone(),
            token: CancellationToken::new(),
            turn,
            state: Mutex::default(),
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(super) fn cancel(&self, timed_out: bool) {
        let mut state = self.state();
        if state.stopped_while.is_none() {
            state.timed_out = timed_out;
            state.stopped_while = Some(state.activity.clone());
        }
        drop(state);
        self.token.cancel();
    }

    pub fn report(&self, progress: Progress) {
        match progress {
            Progress::Doing(activity) => self.set_activity(activity),
            Progress::Output(line) => self.add_line(line, false),
            Progress::Notice(line) => self.add_line(line, true),
            Progress::Cordon(cordon) => self.state().cordon = Some(cordon),
            Progress::At(place) => self.state().place = place,
            Progress::Held => self.state().shortfall = Some(Shortfall::Held),
        }
    }

    pub fn activity(&self, activity: impl Into<String>) {
        self.report(Progress::Doing(activity.into()));
    }

    pub fn output(&self, line: impl Into<String>) {
        self.report(Progress::Output(line.into()));
    }

    fn set_activity(&self, activity: String) {
        let mut state = self.state();
        if state.activity == activity {
            return;
        }
        state.activity = activity.clone();
        state.quiet = 0;
        drop(state);
        (self.events)(Event::StepProgress { host: self.host.clone(), step: self.step.name.clone(), activity });
    }

    fn add_line(&self, line: String, urgent: bool) {
        let mut state = self.state();
        state.quiet = 0;
        if state.output.len() == KEPT_LINES {
            state.output.pop_front();
        }
        state.output.push_back(line.clone());
        drop(state);
        (self.events)(Event::StepOutput { host: self.host.clone(), step: self.step.name.clone(), line, urgent });
    }

    pub fn current_activity(&self) -> String {
        self.state().activity.clone()
    }

    /// What is left of the step's timeout.
    pub fn remaining(&self) -> Duration {
        self.step.timeout.saturating_sub(Duration::from_secs(self.state().elapsed))
    }

    pub async fn cancelled(&self) {
        self.token.cancelled().await;
    }

    pub fn is_cancelled(&self) -> bool {
        self.token.is_cancelled()
    }

    pub fn timed_out(&self) -> bool {
        self.state().timed_out
    }

    /// Runs work that may simply be dropped when the step must stop.
    pub async fn cancellable<T, E: Into<Failure>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Failure> {
        tokio::select! {
            biased;
            () = self.cancelled() => Err(Failure::Stopped(String::new())),
            result = work => result.map_err(Into::into),
        }
    }

    /// Waits for something that has a time limit of its own, without using up the step's.
    ///
    /// If nothing has been done to the host yet, other hosts may take its place meanwhile. The wait then also ends when
    /// the run halts, and when the maintenance window has only enough time left for the host's other steps.
    pub async fn stand_by<T>(&self, waiting: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let stopwatch = Stopwatch::start();
        self.state().standing_by = true;
        self.turn.step_aside();
        let in_turn = async {
            let value = waiting.await?;
            let mut admitted = std::pin::pin!(self.turn.come_back());
            if clock::within(Duration::from_secs(1), &mut admitted).await.is_none() {
                self.activity("waiting for its turn");
                admitted.await;
            }
            Ok(value)
        };
        let result = tokio::select! {
            result = self.cancellable::<T, Failure>(in_turn) => result,
            () = self.turn.halt.cancelled() => Err(Failure::Stopped(String::new())),
            () = self.turn.too_late() => {
                self.state().shortfall = Some(Shortfall::OutOfTime);
                Err(Failure::Stopped(format!("the window is closing, and it was still {}", self.current_activity())))
            }
        };
        let mut state = self.state();
        state.standing_by = false;
        state.stood_by += stopwatch.elapsed();
        result
    }

    pub async fn pause(&self, duration: Duration) -> Result<(), Failure> {
        self.cancellable(futures::FutureExt::map(tokio::time::sleep(duration), Ok::<(), Failure>)).await
    }

    pub fn attach(&self) -> Attached<'_> {
        self.state().attached += 1;
        Attached(self)
    }
}
