//! Order, windows, timeouts and cancellation. What a step does is behind the `Step` trait.

mod attempt;
mod context;
mod overlap;
mod progress;
mod schedule;
mod stage;
mod tally;
mod task;
#[cfg(test)]
mod tests;
mod turn;

use std::{collections::BTreeMap, time::Duration};

pub use context::Context;
use parking_lot::Mutex;
pub use progress::{Cordon, Place, Progress};
pub use tally::{FailedStep, HalfDone, Tally};
use tokio_util::sync::CancellationToken;

use crate::{
    model::{Event, Events, Failure, Finding},
    plan::{Plan, PlannedStep, Stage},
};

/// How a step succeeded, with anything worth saying.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Done {
    Ok(String),
    Skipped(String),
}

impl Done {
    pub const OK: Self = Self::Ok(String::new());
}

/// What is known of a step that failed or timed out.
pub struct Trouble {
    pub message: String,
    pub output: Vec<String>,
    pub took: Duration,
    /// The cause is on the laptop, not on the host.
    pub on_the_laptop: bool,
}

#[async_trait::async_trait]
pub trait Step: Sync {
    /// Once `context` is cancelled, this must bring the host to a safe state and return.
    async fn run(&self, host: &str, context: &Context) -> Result<Done, Failure>;

    /// Gathers the evidence and says what it shows.
    async fn explain(&self, host: &str, step: &PlannedStep, trouble: Trouble) -> Option<Event>;

    /// What the steps have found that a plan could not.
    fn take_findings(&self) -> Vec<Finding> {
        vec![]
    }

    /// Sets up what the stage's hosts share. It may be dropped, and cannot fail the stage.
    async fn open(&self, _stage: &Stage) {}

    /// Takes that down again, however the stage ended.
    async fn close(&self, _stage: &Stage, _is_complete: bool) {}
}

/// The first two rungs of the Ctrl-C ladder.
#[derive(Clone, Default)]
pub struct Controls {
    /// Start nothing new, and let the hosts in flight finish their stage.
    pub stop: CancellationToken,
    /// End the steps in flight, as at a timeout.
    pub cancel: CancellationToken,
}

struct Engine<'a> {
    step: &'a dyn Step,
    controls: &'a Controls,
    events: &'a Events,
    /// Set by `stop`, or by the first failure.
    halt: CancellationToken,
    timings: &'a Mutex<BTreeMap<String, Vec<Duration>>>,
}

impl Engine<'_> {
    fn halted(&self) -> bool {
        self.halt.is_cancelled() || self.controls.cancel.is_cancelled()
    }
}

pub async fn run(plan: &Plan, step: &dyn Step, controls: &Controls, events: &Events) -> Tally {
    let halt = controls.stop.child_token();
    let timings = Mutex::default();
    let mut tally = Tally::default();
    let mut stages = plan.stages.iter().enumerate().peekable();
    while let Some((index, stage)) = stages.next() {
        let halt = if stage.inseparable { CancellationToken::new() } else { halt.clone() };
        let engine = Engine { step, controls, events, halt, timings: &timings };
        if engine.halted() || (tally.incomplete && !stage.window.keep_going) {
            tally.never_started(&stage.tasks);
            break;
        }
        if let Some((next_index, next)) = stages.next_if(|(_, next)| next.overlaps) {
            engine.overlap([(stage, plan.deadline_of(index)), (next, plan.deadline_of(next_index))], &mut tally).await;
            step.close(next, !tally.incomplete).await;
        } else {
            engine.stage(stage, plan.deadline_of(index), &mut tally, &|_| {}).await;
        }
        step.close(stage, !tally.incomplete).await;
    }
    for (_, stage) in stages {
        tally.never_started(&stage.tasks);
    }
    tally.findings = step.take_findings();
    tally.timings = timings.into_inner();
    tally
}
