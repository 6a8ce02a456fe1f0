//! Runs one command on many hosts, with no lock, journal or gate.

use std::time::Duration;

use crate::{
    action::{Action, PlannedStep},
    facts::Survey,
    inventory::Selector,
    model::{InputError, text},
    plan::{Assignment, Check, FleetState, Options, Pace, Plan, PlanBuilder, Stance, checks},
    playbook::{Hosts, Playbook, PlaybookStage, PlaybookStep, Strategy},
    run::{Ending, Locking, Operation, Planned, Surveyor},
};

pub struct Exec {
    /// One stage with one step, so that `--timeout exec=...` has something to name.
    playbook: Playbook,
}

impl Exec {
    /// `rolling` holds it to `max_unavailable`.
    pub fn new(command: String, rolling: bool) -> Self {
        let planned = PlannedStep { name: "exec".into(), ..PlannedStep::new("exec", Action::Run { command }) };
        let stage = PlaybookStage {
            name: "exec".into(),
            hosts: Hosts { selector: Selector::all(), place: None },
            strategy: if rolling { Strategy::Rolling } else { Strategy::Parallel },
            steps: vec![PlaybookStep { planned, only: None }],
        };
        Self { playbook: Playbook { name: "exec".into(), built_in: true, stages: vec![stage], ..Playbook::default() } }
    }
}

impl Operation for Exec {
    type Facts = ();

    const LOCKING: Locking = Locking::None;

    fn journal(&self, (): &()) -> String {
        "run-exec".into()
    }

    fn playbook(&self) -> Option<&Playbook> {
        Some(&self.playbook)
    }

    fn api_patience(&self, _: &Survey) -> Option<Duration> {
        None
    }

    async fn gather(&self, _: &Surveyor<'_>, _: &mut Survey) -> Result<(), InputError> {
        Ok(())
    }

    /// No host is `involved`, since one that is dead must not keep the command from the others.
    fn plan(&self, state: &FleetState, (): &()) -> Plan {
        let mut builder = PlanBuilder::new(state, Stance::Bare).keep_going();
        let workers = state.options.inventory.worker_count();
        for stage in &self.playbook.stages {
            let assign = |host| Assignment { host, steps: self.playbook.steps().cloned().collect(), resumed: false };
            let answered = state.selected().filter(|host| state.survey.host(&host.name).is_some());
            let pace =
                if stage.strategy == Strategy::Rolling { Pace::Rolling { group: workers } } else { Pace::Parallel };
            builder.add(&stage.name, pace, answered.map(assign).collect());
        }
        builder.finish()
    }

    fn checks(&self) -> Vec<Check<()>> {
        checks::hosts()
    }

    fn question(&self, _: &Options, _: &Planned<()>) -> Option<String> {
        None
    }

    fn summary(&self, options: &Options, done: &Planned<()>, _: Option<&()>) -> Ending {
        let silent: Vec<&String> = options.selected.iter().filter(|host| done.survey.host(host).is_none()).collect();
        if silent.is_empty() {
            Ending::done("Done.")
        } else {
            Ending::failed(format!("The command did not run on {}.", text::list(silent, 20)))
        }
    }
}
