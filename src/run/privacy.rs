//! Keeps what the admin's own commands print on this machine. No filter can know all of their secrets.

use std::collections::HashSet;

use crate::{
    action::{Action, Effect},
    model::{Diagnosis, Event},
    plan::Plan,
};

const WITHHELD: &str = "its output is only in the run folder, on the machine that ran upkeel";

pub struct Privacy {
    /// The inventory has a gate command, which may run again within any step that disrupts.
    has_gate: bool,
    /// The stage and name of each step that runs nothing of the admin's.
    upkeels_own: HashSet<(String, String)>,
    /// The hosts whose last step was any other.
    private_hosts: HashSet<String>,
}

impl Privacy {
    pub fn new(has_gate: bool) -> Self {
        Self { has_gate, upkeels_own: HashSet::new(), private_hosts: HashSet::new() }
    }

    pub fn learn(&mut self, plan: &Plan) {
        for (_, step) in plan.steps() {
            let may_run_the_gate = step.action.spec().effect == Effect::Disrupts
                || matches!(step.action, Action::Gate | Action::Soak { .. });
            let may_print_theirs = step.condition.is_some()
                || (self.has_gate && may_run_the_gate)
                || matches!(
                    step.action,
                    Action::Run { .. } | Action::Local { .. } | Action::Wait { .. } | Action::Adopt { .. }
                );
            if !may_print_theirs {
                self.upkeels_own.insert((step.stage.clone(), step.name.clone()));
            }
        }
    }

    /// The event as notifications, the report and the hosts' history get it.
    pub fn for_others(&mut self, event: &Event) -> Event {
        let mut event = event.clone();
        match &mut event {
            Event::StepFinished { host, stage, step, last_lines, .. } => {
                if self.upkeels_own.contains(&(stage.clone(), step.clone())) {
                    self.private_hosts.remove(host);
                } else {
                    self.private_hosts.insert(host.clone());
                    last_lines.clear();
                }
            }
            Event::Diagnosis { host, diagnosis, .. }
                if self.private_hosts.contains(host) && !diagnosis.evidence.is_empty() =>
            {
                *diagnosis = Diagnosis { cause: WITHHELD.into(), evidence: String::new(), fix: "read it there".into() };
            }
            _ => {}
        }
        event
    }
}
