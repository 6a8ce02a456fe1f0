//! Runs the admin's playbook, or finishes it.

use std::time::Duration;

use crate::{
    facts::Survey,
    model::InputError,
    plan::{self, Brief, Check, FleetState, Options, Plan, Review, Stance, checks},
    playbook::Playbook,
    run::{Ending, Operation, Planned, Surveyor, usual_patience},
};

pub struct RunPlaybook {
    pub playbook: Playbook,
    pub restart: bool,
}

impl Operation for RunPlaybook {
    type Facts = ();

    fn journal(&self, (): &()) -> String {
        plan::playbook::journal_of(&self.playbook.name)
    }

    fn starts_over(&self) -> bool {
        self.restart
    }

    fn playbook(&self) -> Option<&Playbook> {
        Some(&self.playbook)
    }

    fn api_patience(&self, hosts: &Survey) -> Option<Duration> {
        if self.playbook.steps().any(|step| step.action.spec().needs_api()) {
            Some(usual_patience(hosts, |facts| !facts.journals.is_empty()))
        } else {
            Some(Duration::ZERO)
        }
    }

    async fn gather(&self, _: &Surveyor<'_>, _: &mut Survey) -> Result<(), InputError> {
        Ok(())
    }

    fn plan(&self, state: &FleetState, (): &()) -> Plan {
        plan::playbook::plan(state, Stance::Careful, &self.playbook)
    }

    fn checks(&self) -> Vec<Check<()>> {
        let mut all = checks::locked();
        all.extend([Check::firm("resume", earlier_work), checks::playbook(), checks::refused()]);
        all.extend(checks::working_cluster());
        all
    }

    fn brief(&self, state: &FleetState, (): &(), plan: &Plan) -> Option<Brief> {
        let way_back = vec!["upkeel has none for a playbook's own steps.".into()];
        Some(Brief { way_back, ..Brief::of(state, plan)? })
    }

    fn question(&self, options: &Options, _: &Planned<()>) -> Option<String> {
        Some(format!("Run {} on {}?", self.playbook.name, options.inventory.name))
    }

    fn summary(&self, _: &Options, done: &Planned<()>, _: Option<&()>) -> Ending {
        let unfinished = done.plan.unfinished.clone();
        let message = if unfinished.is_empty() { "Done." } else { "Done on the selected hosts." };
        Ending { unfinished, ..Ending::done(message) }
    }
}

fn earlier_work(review: &mut Review<()>) {
    if review.state.is_resumed() {
        let fix = "upkeel leaves out what is done and finishes the rest; --restart does it all again";
        review.handle(None, "an earlier run did part of this work", fix);
    }
}
