//! Order, windows, timeouts and cancellation. What a step does is behind the `Step` trait.

mod attempt;
mod context;
mod schedule;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use context::Context;
use futures::{StreamExt, stream::FuturesUnordered};
use schedule::Progress;
use tokio_util::sync::CancellationToken;

use crate::model::{Effect, Event, Events, Failure, Outcome, Plan, PlannedStep, Stage, Task};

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
}

#[async_trait::async_trait]
pub trait Step: Sync {
    /// Once `context` is cancelled, this must bring the host to a safe state and return.
    async fn run(&self, host: &str, step: &PlannedStep, context: &Context) -> Result<Done, Failure>;

    /// Gathers the evidence and says what it shows.
    async fn explain(&self, host: &str, step: &PlannedStep, trouble: Trouble) -> Option<Event>;
}

/// The first two rungs of the Ctrl-C ladder.
#[derive(Clone, Default)]
pub struct Controls {
    /// Start nothing new, and let the hosts in flight finish their stage.
    pub stop: CancellationToken,
    /// End the steps in flight, as at a timeout.
    pub cancel: CancellationToken,
}

#[derive(Debug, Default)]
pub struct Summary {
    /// Why each host that failed did.
    pub failures: Vec<String>,
    /// Whether any step of the plan did not succeed or was never reached.
    pub incomplete: bool,
    /// Hosts that were changed and not taken to the end of their stage, with the step they stopped at.
    pub half_done: Vec<(String, String)>,
}

struct Engine<'a> {
    step: &'a dyn Step,
    controls: &'a Controls,
    events: &'a Events,
    /// Set by `stop`, or by the first failure.
    halt: CancellationToken,
}

pub async fn run(plan: &Plan, step: &dyn Step, controls: &Controls, events: &Events) -> Summary {
    let engine = Engine { step, controls, events, halt: controls.stop.child_token() };
    let mut summary = Summary::default();
    for stage in &plan.stages {
        if engine.halted() {
            summary.incomplete = true;
            break;
        }
        events(Event::StageStarted { stage: stage.name.clone(), hosts: stage.tasks.len() });
        engine.stage(stage, &mut summary).await;
    }
    summary
}

/// Where a task stopped short.
struct Stopped<'a> {
    at: &'a PlannedStep,
    changed: bool,
    failure: Option<String>,
}

impl Engine<'_> {
    fn halted(&self) -> bool {
        self.halt.is_cancelled() || self.controls.cancel.is_cancelled()
    }

    async fn stage(&self, stage: &Stage, summary: &mut Summary) {
        let mut progress = Progress::default();
        let mut running = FuturesUnordered::new();
        loop {
            while !self.halted()
                && let Some(task) = progress.next(&stage.tasks, stage.window)
            {
                progress.start(task);
                running.push(async move { (task, self.task(task, stage.window.keep_going).await) });
            }
            let Some((task, result)) = running.next().await else { break };
            progress.finish(task);
            if let Err(stopped) = result {
                summary.incomplete = true;
                summary.failures.extend(stopped.failure);
                summary.half_done.extend(stopped.changed.then(|| (task.host.clone(), stopped.at.name.clone())));
            }
        }
        summary.incomplete |= progress.started < stage.tasks.len();
    }

    async fn task<'t>(&self, task: &'t Task, keep_going: bool) -> Result<(), Stopped<'t>> {
        let mut changed = false;
        for step in &task.steps {
            // Until a host has been changed, stopping at once is the safe state. After that, finishing is.
            if self.controls.cancel.is_cancelled() || (!changed && self.halted()) {
                return Err(Stopped { at: step, changed, failure: None });
            }
            changed |= step.action.effect() > Effect::Harmless;
            let interrupted = async {
                tokio::select! {
                    () = self.controls.cancel.cancelled() => {}
                    () = self.halt.cancelled(), if !changed => {}
                }
            };
            match attempt::run(self.step, &task.host, step, interrupted, self.events).await {
                (Outcome::Ok | Outcome::Skipped, _) => {}
                (Outcome::Cancelled, _) => {
                    self.halt.cancel();
                    return Err(Stopped { at: step, changed, failure: None });
                }
                (Outcome::Failed | Outcome::TimedOut, trouble) => {
                    if !keep_going {
                        self.halt.cancel();
                    }
                    let failure = Some(trouble.message.clone());
                    if let Some(diagnosis) = self.step.explain(&task.host, step, trouble).await {
                        (self.events)(diagnosis);
                    }
                    return Err(Stopped { at: step, changed, failure });
                }
            }
        }
        Ok(())
    }
}
