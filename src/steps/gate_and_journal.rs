//! What stands around every step: the lock, the gate, and the host's journal.

use std::time::Duration;

use super::{HostStep, Steps, wait};
use crate::{
    action::{Action, Completion, Effect, Mark, PlannedStep},
    engine::Done,
    host::Lease,
    model::{Failure, Fence, clock::Stopwatch},
};

/// After a step that takes this long, what the gate saw is too old to take a host out of service on.
const LONG_STEP: Duration = Duration::from_secs(60);

/// When a host last passed its gate.
pub(super) struct Passage {
    stage: String,
    /// The lease's count of the laptop's absences.
    absences: u64,
    /// A long step has run since.
    outdated: bool,
}

fn key_to_record(step: &PlannedStep) -> Option<&String> {
    step.journal.as_ref().filter(|_| !step.action.has(Mark::RecordsItself))
}

impl Steps<'_> {
    fn absences(&self) -> u64 {
        self.execution.lease.map_or(0, Lease::absences)
    }

    pub(super) async fn run_on(&self, here: HostStep<'_>) -> Result<Done, Failure> {
        let context = here.context;
        if let Some(lease) = self.execution.lease {
            let activity = "waiting for a majority of the control planes to confirm the lock";
            context.cancellable(wait::slowly(context, activity, lease.check())).await?;
        }
        if !self.condition_holds(here).await? {
            context.cancellable(self.pass_over(here)).await?;
            return Ok(Done::Skipped("its `if` does not hold".into()));
        }
        context.cancellable(self.begin(here)).await?;
        let stopwatch = Stopwatch::start();
        let done = self.perform(here).await?;
        self.end(here, stopwatch.elapsed()).await?;
        Ok(done)
    }

    /// Records a step as done, without a moment in which it would look begun.
    async fn pass_over(&self, here: HostStep<'_>) -> Result<(), Failure> {
        let Some(key) = &here.context.step.journal else { return Ok(()) };
        self.write_note(here).await?;
        Ok(here.host.record_done(here.claim, key).await?)
    }

    /// Makes sure that the gate still holds, and records that the step has begun.
    async fn begin(&self, here: HostStep<'_>) -> Result<(), Failure> {
        let step = &here.context.step;
        if step.action.spec().effect == Effect::Disrupts && self.gate_is_outdated(here) {
            self.gate(here).await?;
        }
        if step.journal.is_some() {
            self.write_note(here).await?;
        }
        if let Some(key) = key_to_record(step) {
            wait::slowly(here.context, "waiting for the host to answer", here.host.record_begun(here.claim, key))
                .await?;
        }
        if step.action == Action::Drain {
            self.in_hand.lock().insert(here.node_name()?.into());
        }
        Ok(())
    }

    /// Once for each host, before its first line in the journal.
    async fn write_note(&self, here: HostStep<'_>) -> Result<(), Failure> {
        let host = here.host.name();
        if let Some(note) = here.plan.notes.get(host)
            && self.noted.lock().insert(host.into())
        {
            wait::slowly(here.context, "waiting for the host to answer", here.host.record_note(here.claim, note))
                .await?;
        }
        Ok(())
    }

    /// The cluster may have changed while the laptop slept, or while a step waited.
    fn gate_is_outdated(&self, here: HostStep<'_>) -> bool {
        let passages = self.passages.lock();
        let Some(passage) = passages.get(here.host.name()) else { return false };
        passage.stage == here.context.step.stage && (passage.outdated || passage.absences != self.absences())
    }

    pub(super) async fn gate(&self, here: HostStep<'_>) -> Result<Done, Failure> {
        let passage = Passage { stage: here.context.step.stage.clone(), absences: self.absences(), outdated: false };
        self.pass_the_gate(here).await?;
        self.passages.lock().insert(here.host.name().into(), passage);
        Ok(Done::OK)
    }

    async fn end(&self, here: HostStep<'_>, took: Duration) -> Result<(), Failure> {
        let step = &here.context.step;
        if let Some(key) = key_to_record(step) {
            here.host.record_done(here.claim, key).await?;
        }
        if step.action == Action::Ready {
            self.in_hand.lock().remove(here.node_name()?);
            self.note_recovery(here).await;
            if !here.host.host().is_control_plane() {
                self.returned.lock().insert(here.host.name().into());
            }
        }
        if let Some(passage) = self.passages.lock().get_mut(here.host.name()) {
            passage.outdated |= took > LONG_STEP
                && (step.action.spec().completion == Completion::Journal || step.action.has(Mark::OutdatesTheGate));
        }
        Ok(())
    }
}
