//! What stands around every step: the lock, the gate, and the host's journal.

use std::time::Duration;

use super::{Site, Steps, gate, wait};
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
    step.journal.as_ref().filter(|_| !step.action.spec().records_itself)
}

impl Steps<'_> {
    fn absences(&self) -> u64 {
        self.scene.lease.map_or(0, Lease::absences)
    }

    pub(super) async fn run_on(&self, site: Site<'_>) -> Result<Done, Failure> {
        let context = site.context;
        if let Some(lease) = self.scene.lease {
            let activity = "waiting for a majority of the control planes to confirm the lock";
            context.cancellable(wait::slowly(context, activity, lease.check())).await?;
        }
        if !self.condition_holds(site).await? {
            context.cancellable(self.pass_over(site)).await?;
            return Ok(Done::Skipped("its `if` does not hold".into()));
        }
        context.cancellable(self.begin(site)).await?;
        let stopwatch = Stopwatch::start();
        let done = self.perform(site).await?;
        self.end(site, stopwatch.elapsed()).await?;
        Ok(done)
    }

    /// Records a step as done, without a moment in which it would look begun.
    async fn pass_over(&self, site: Site<'_>) -> Result<(), Failure> {
        let Some(key) = &site.context.step.journal else { return Ok(()) };
        self.write_note(site).await?;
        Ok(site.host.record_done(site.claim, key).await?)
    }

    /// Makes sure that the gate still holds, and records that the step has begun.
    async fn begin(&self, site: Site<'_>) -> Result<(), Failure> {
        let step = &site.context.step;
        if step.action.spec().effect == Effect::Disrupts && self.gate_is_outdated(site) {
            self.gate(site).await?;
        }
        if step.journal.is_some() {
            self.write_note(site).await?;
        }
        if let Some(key) = key_to_record(step) {
            wait::slowly(site.context, "waiting for the host to answer", site.host.record_begun(site.claim, key))
                .await?;
        }
        if step.action == Action::Drain {
            self.in_hand.lock().insert(site.node_name()?.into());
        }
        Ok(())
    }

    /// Once for each host, before its first line in the journal.
    async fn write_note(&self, site: Site<'_>) -> Result<(), Failure> {
        let host = site.host.name();
        if let Some(note) = self.scene.plan.notes.get(host)
            && self.noted.lock().insert(host.into())
        {
            wait::slowly(site.context, "waiting for the host to answer", site.host.record_note(site.claim, note))
                .await?;
        }
        Ok(())
    }

    /// The cluster may have changed while the laptop slept, or while a step waited.
    fn gate_is_outdated(&self, site: Site<'_>) -> bool {
        let passages = self.passages.lock();
        let Some(passage) = passages.get(site.host.name()) else { return false };
        passage.stage == site.context.step.stage && (passage.outdated || passage.absences != self.absences())
    }

    pub(super) async fn gate(&self, site: Site<'_>) -> Result<Done, Failure> {
        let passage = Passage { stage: site.context.step.stage.clone(), absences: self.absences(), outdated: false };
        gate::run(site, self.scene.cluster, self.scene.survey, &self.in_hand, &self.environment(site)).await?;
        self.passages.lock().insert(site.host.name().into(), passage);
        Ok(Done::OK)
    }

    async fn end(&self, site: Site<'_>, took: Duration) -> Result<(), Failure> {
        let step = &site.context.step;
        if let Some(key) = key_to_record(step) {
            site.host.record_done(site.claim, key).await?;
        }
        if step.action == Action::Ready {
            self.in_hand.lock().remove(site.node_name()?);
            self.note_recovery(site).await;
            if !site.host.host().is_control_plane() {
                self.returned.lock().insert(site.host.name().into());
            }
        }
        if let Some(passage) = self.passages.lock().get_mut(site.host.name()) {
            passage.outdated |= took > LONG_STEP
                && (step.action.spec().completion == Completion::Journal || step.action.has(Mark::OutdatesTheGate));
        }
        Ok(())
    }
}
