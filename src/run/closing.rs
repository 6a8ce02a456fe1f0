//! A playbook's steps for a failure and for the run's end.

use super::Ending;
use crate::{
    action::PlannedStep,
    engine::FailedStep,
    evidence::redact,
    facts::Survey,
    model::Host,
    plan::{Assignment, FleetState, Options, Pace, Plan, PlanBuilder, Stance, playbook::members},
    playbook::{Playbook, PlaybookStep},
};

/// They have no gate and no journal: the cluster may be broken, and every run has its own end.
pub fn plan(options: &Options, survey: &Survey, playbook: &Playbook, ending: &Ending, failures: &[FailedStep]) -> Plan {
    let state = FleetState::new(options, survey, String::new(), false);
    let mut builder = PlanBuilder::new(&state, Stance::Bare).keep_going();
    let hosts = || options.inventory.hosts.iter().filter(|host| survey.host(&host.name).is_some());
    let is_named =
        |step: &PlaybookStep, host: &Host| step.only.as_ref().map(|hosts| members(&state, hosts).contains(&host.name));
    let given = |step: &PlaybookStep, message: &str, failed_step: &str| {
        let environment = vec![
            ("UPKEEL_OUTCOME", ending.verdict.name().into()),
            ("UPKEEL_MESSAGE", redact(message).replace('\0', "")),
            ("UPKEEL_FAILED_STEP", failed_step.into()),
            ("UPKEEL_UNFINISHED", ending.unfinished.join(",")),
        ];
        PlannedStep { environment, ..step.planned.clone() }
    };

    let after_failure = |failure: &FailedStep| {
        let host = hosts().find(|host| host.name == failure.host)?;
        let own = playbook.on_failure.iter().filter(|step| is_named(step, host).unwrap_or(true));
        let steps = own.map(|step| given(step, &failure.message, &failure.step)).collect();
        Some(Assignment { host, steps, resumed: false })
    };
    builder.add("on-failure", Pace::Serial, failures.iter().filter_map(after_failure).collect());

    let failed_step = failures.first().map_or("", |failure| &failure.step);
    for step in &playbook.on_end {
        // A step for the laptop that names no host runs once.
        let own = hosts().enumerate().filter(|(index, host)| is_named(step, host).unwrap_or(*index == 0));
        let assign =
            |(_, host)| Assignment { host, steps: vec![given(step, &ending.message, failed_step)], resumed: false };
        builder.add("on-end", Pace::Bounded, own.map(assign).collect());
    }
    // These steps run however late it is.
    Plan { until: None, ..builder.finish() }
}
