//! One host's steps in a stage.

use std::{cell::Cell, time::Duration};

use tokio::sync::mpsc::UnboundedSender;

use super::{
    Cordon, Engine, FailedStep, attempt,
    context::Shortfall,
    turn::{Request, Turn},
};
use crate::{
    action::{Action, Effect, PlannedStep},
    model::{Deadline, Journal, Outcome},
    plan::{Stage, Task},
};

/// Where a task stopped short.
pub struct Stopped<'a> {
    pub at: &'a PlannedStep,
    pub changed: bool,
    pub cordon: Cordon,
    pub why: Why,
}

pub enum Why {
    Halted,
    /// It gave up waiting, since the window had no time left for the rest.
    OutOfTime,
    Failed(FailedStep),
    /// Its drain was blocked before anything else was done to it, so the other hosts can go on.
    Blocked(FailedStep),
    /// As `Blocked`, by a pod that the admin has said to wait for. That shows nothing wrong with the cluster.
    Held(FailedStep),
    /// The host has died, and the run goes on without it.
    Lost,
}

/// What a task has to do with its stage while it runs.
pub struct Link<'a> {
    pub stage: &'a Stage,
    pub place: Option<(usize, UnboundedSender<Request>)>,
    /// The task must have ended by then.
    pub deadline: Option<Deadline>,
    /// How much longer than planned its steps are expected to take.
    pub pace: f64,
    pub drained: &'a dyn Fn(usize),
    /// Whether a worker has come through the stage.
    pub is_proven: &'a Cell<bool>,
}

impl Engine<'_> {
    /// Returns the time that its steps worked for.
    pub(super) async fn task<'t>(&self, task: &'t Task, link: Link<'_>) -> Result<Duration, Stopped<'t>> {
        let mut changed = false;
        let mut cordon = Cordon::at_start_of(task);
        let mut worked = Duration::ZERO;
        for (index, step) in task.steps.iter().enumerate() {
            // Until a host has been changed, stopping at once is the safe state. After that, finishing is.
            if self.controls.cancel.is_cancelled() || (!changed && self.halted()) {
                return Err(Stopped { at: step, changed, cordon, why: Why::Halted });
            }
            let first_change = !changed;
            changed |= step.action.spec().effect > Effect::Harmless;
            let interrupted = async {
                tokio::select! {
                    () = self.controls.cancel.cancelled() => {}
                    () = self.halt.cancelled(), if !changed => {}
                }
            };
            // A host that is half done cannot be left as it was, so it keeps its place and goes on.
            let is_untouched = first_change && !task.resumed;
            let rest: Duration = task.steps[index..].iter().map(|step| step.expected).sum();
            let turn = Turn {
                place: link.place.clone().filter(|_| is_untouched),
                halt: if is_untouched { self.halt.clone() } else { self.controls.cancel.clone() },
                latest: link.deadline.filter(|_| is_untouched).map(|end| end.earlier_by(rest.mul_f64(link.pace))),
            };
            let attempt = attempt::run(self.step, &task.host, step, turn, interrupted, self.events).await;
            cordon = attempt.cordon.unwrap_or(cordon);
            worked += attempt.worked;
            let stopped = |why| Err(Stopped { at: step, changed, cordon, why });
            match attempt.outcome {
                _ if attempt.shortfall == Some(Shortfall::OutOfTime) => return stopped(Why::OutOfTime),
                Outcome::Skipped => {}
                Outcome::Ok => {
                    let key = Journal::key(&step.stage, &step.name);
                    self.timings.lock().entry(key).or_default().push(attempt.worked);
                }
                Outcome::Cancelled => {
                    self.halt.cancel();
                    return stopped(Why::Halted);
                }
                Outcome::Failed | Outcome::TimedOut => {
                    let message = attempt.trouble.message.clone();
                    let failure = FailedStep { host: task.host.clone(), step: step.name.clone(), message };
                    let others_may_go_on = first_change && link.stage.concurrency.canary && !task.exclusive;
                    // The first worker to be changed is a canary, whether or not it is marked as one.
                    let may_be_lost = link.is_proven.get() || !changed;
                    let is_lost = self.halt.run_until_cancelled(self.step.set_aside_if_lost(&task.host));
                    let why = if may_be_lost && is_lost.await == Some(true) {
                        Why::Lost
                    } else if others_may_go_on && attempt.shortfall == Some(Shortfall::Held) {
                        Why::Held(failure)
                    } else if others_may_go_on && attempt.outcome == Outcome::TimedOut && step.action == Action::Drain {
                        Why::Blocked(failure)
                    } else {
                        Why::Failed(failure)
                    };
                    if !link.stage.concurrency.keep_going && matches!(why, Why::Failed(_)) {
                        self.halt.cancel();
                    }
                    if let Some(diagnosis) = self.step.explain(&task.host, step, attempt.trouble).await {
                        (self.events)(diagnosis);
                    }
                    return stopped(why);
                }
            }
            if let Some((place, _)) = link.place.as_ref().filter(|_| step.action == Action::Drain) {
                (link.drained)(*place);
            }
        }
        Ok(worked)
    }
}
