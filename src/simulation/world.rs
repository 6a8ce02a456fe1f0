//! The simulated fleet as the runner sees it, and an admin who agrees to everything.

use std::{cell::RefCell, collections::BTreeSet, ops::Range, time::Duration};

use super::steps::Simulated;
use crate::{
    engine::{self, Controls, Tally},
    facts::Survey,
    host::Claim,
    model::{Events, InputError, TakenOver},
    plan::Plan,
    run::{Audience, Operation, World},
};

pub struct SimulatedWorld<'a, F> {
    pub steps: &'a Simulated,
    /// What the operation would have gathered.
    pub facts: F,
    pub events: Events,
}

impl<O: Operation<Facts: Clone>> World<O> for SimulatedWorld<'_, O::Facts> {
    async fn survey_hosts(&self, _: Option<&BTreeSet<String>>) -> Survey {
        self.steps.fleet().survey()
    }

    async fn survey_briefly(&self, _: Duration) -> Survey {
        self.steps.fleet().survey()
    }

    async fn gather(&self, _: &O, _: &mut Survey) -> Result<O::Facts, InputError> {
        Ok(self.facts.clone())
    }

    async fn take_lock(&self, claim: &Claim) -> Result<(), String> {
        let mut fleet = self.steps.fleet();
        if claim.generation <= fleet.generation {
            return Err("another run has taken the lock".into());
        }
        fleet.generation = claim.generation;
        Ok(())
    }

    async fn announce(&self, _: &Claim, _: &Survey) {}

    async fn forget(&self, claim: &Claim, _: &Survey) {
        for machine in self.steps.fleet().machines.values_mut() {
            machine.journals.remove(&claim.work);
        }
    }

    async fn execute(
        &self,
        plan: &Plan,
        stages: Range<usize>,
        _: &Survey,
        claim: &Claim,
        controls: &Controls,
    ) -> Result<Tally, TakenOver> {
        assert!(plan.stages.is_empty() || claim.generation == self.steps.fleet().generation, "steps with no lock");
        *self.steps.plan.lock().unwrap() = plan.clone();
        Ok(engine::run_stages(plan, stages, self.steps, controls, &self.events).await)
    }

    async fn release_lock(&self) {}
}

#[derive(Default)]
pub struct Admin<'a> {
    /// What happens to the cluster during the minute that the first answer takes.
    pub meanwhile: RefCell<Option<Box<dyn FnOnce() + 'a>>>,
    pub questions: RefCell<Vec<String>>,
    pub shown: RefCell<Vec<Plan>>,
}

impl Audience for Admin<'_> {
    fn notice(&self, _: String) {}

    fn record(&self, _: &Plan, _: &Survey) {}

    fn show(&self, plan: &Plan) {
        self.shown.borrow_mut().push(plan.clone());
    }

    async fn agrees(&self, question: &str) -> bool {
        self.questions.borrow_mut().push(question.into());
        if let Some(change) = self.meanwhile.take() {
            tokio::time::sleep(Duration::from_secs(60)).await;
            change();
        }
        true
    }

    fn record_afterwards(&self, _: &Survey) {}
}
