//! Order, windows, timeouts and cancellation. What a step does is behind the `Step` trait.

mod attempt;
mod context;
mod progress;
mod schedule;
mod stage;
mod tally;
mod task;
#[cfg(test)]
mod tests;
mod turn;

use std::{collections::BTreeMap, ops::Range, time::Duration};

pub use context::Context;
use parking_lot::Mutex;
pub use progress::{Cordon, Place, Progress};
pub use tally::{FailedStep, HalfDone, Lost, Tally};
use tokio_util::sync::CancellationToken;

use crate::{
    action::PlannedStep,
    model::{Event, Events, Failure, Finding},
    plan::{Plan, Stage},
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
    pub is_off_host: bool,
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

    /// For a host whose step has failed: whether it is lost, and the run may go on without it.
    async fn set_aside_if_lost(&self, _host: &str) -> bool {
        false
    }

    /// The hosts that the run goes on without. They get no further step.
    fn lost(&self) -> Vec<String> {
        vec![]
    }

    /// Says that the other hosts of a stage go on the strength of this one's success.
    fn note_canary(&self, _host: &str) {}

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

#[cfg(test)]
pub async fn run(plan: &Plan, step: &dyn Step, controls: &Controls, events: &Events) -> Tally {
    run_stages(plan, 0..plan.stages.len(), step, controls, events).await
}

/// If those do not all succeed, the tally counts every later stage as never started.
pub async fn run_stages(
    plan: &Plan,
    range: Range<usize>,
    step: &dyn Step,
    controls: &Controls,
    events: &Events,
) -> Tally {
    let halt = controls.stop.child_token();
    let timings = Mutex::default();
    let mut tally = Tally::default();
    let mut stages = plan.stages.iter().enumerate().skip(range.start);
    for (index, stage) in stages.by_ref().take(range.len()) {
        let halt = if stage.inseparable { CancellationToken::new() } else { halt.clone() };
        let engine = Engine { step, controls, events, halt, timings: &timings };
        if engine.halted() || (tally.incomplete && !stage.concurrency.keep_going) {
            tally.never_started(&stage.tasks);
            break;
        }
        engine.stage(stage, plan.deadline_of(index), &mut tally).await;
        step.close(stage, !tally.incomplete).await;
    }
    if tally.incomplete {
        stages.for_each(|(_, stage)| tally.never_started(&stage.tasks));
    }
    tally.findings = step.take_findings();
    tally.timings = timings.into_inner();
    tally
}
