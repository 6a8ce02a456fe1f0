//! What is planned from the hosts alone, before the cluster is worth surveying: another run's lock, and its jobs.

use std::time::Duration;

use crate::{
    action::{Action, PlannedStep},
    facts::{JobPhase, JobRecord, Survey},
    plan::{Assignment, FleetState, Options, Pace, Plan, PlanBuilder, Stance, checks, review},
};

const STAGE: &str = "adopt";

/// A plan that is blocked because a live run holds the lock. Anything else that a survey found would be in flux.
pub fn locked_out(options: &Options, hosts: &Survey) -> Option<Plan> {
    hosts.is_locked_against(&options.admin, &options.run).then(|| plan(options, hosts, vec![]))
}

/// A plan that brings the jobs of an earlier run to their end, if there are any.
pub fn earlier_jobs(options: &Options, hosts: &Survey) -> Option<Plan> {
    let mut assignments = Vec::new();
    for host in &options.inventory.hosts {
        let jobs = hosts.host(&host.name).into_iter().flat_map(|facts| &facts.jobs);
        let steps: Vec<PlannedStep> = jobs.filter(|job| job.locked).filter_map(step).collect();
        if !steps.is_empty() {
            assignments.push(Assignment { host, steps, resumed: true });
        }
    }
    (!assignments.is_empty()).then(|| plan(options, hosts, assignments))
}

fn plan(options: &Options, hosts: &Survey, assignments: Vec<Assignment>) -> Plan {
    // A job keeps the deadline that it was started with, whatever this command's flags say.
    let mut options = options.clone();
    options.until = None;
    options.timeouts.clear();
    options.inventory.timeouts.clear();
    let state = FleetState::new(&options, hosts, String::new(), false);
    let mut builder = PlanBuilder::new(&state, Stance::Bare);
    builder.add(STAGE, Pace::Bounded, assignments);
    let mut plan = builder.finish();
    plan.findings = review(&state, &(), &plan, &checks::locked());
    plan
}

fn step(job: &JobRecord) -> Option<PlannedStep> {
    match job.phase {
        JobPhase::Running => Some(PlannedStep {
            name: job.step.clone(),
            timeout: Duration::from_secs(job.timeout_seconds),
            grace: Duration::from_secs(job.grace_seconds),
            ..PlannedStep::new(STAGE, Action::Adopt { job: job.id.clone() })
        }),
        JobPhase::Lost if job.step.starts_with("kubeadm-") => {
            Some(PlannedStep::new(STAGE, Action::Recover { job: job.id.clone() }))
        }
        JobPhase::Lost | JobPhase::Finished => None,
    }
}
