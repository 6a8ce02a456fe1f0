//! What an admin can ask for. Each operation owns its arguments, extra facts, checks, stages and summary.

use std::time::Duration;

use super::Ending;
use crate::{
    cluster::Cluster,
    facts::{HostFacts, Survey},
    host::Fleet,
    model::{Events, Finding, InputError, Version},
    plan::{Brief, Check, FleetState, Options, Plan, review},
    playbook::Playbook,
    steps::Laptop,
};

/// How long to keep asking an API that does not answer: ordinarily, and when a run was interrupted.
pub const API_PATIENCE: Duration = Duration::from_secs(10);
pub const API_PATIENCE_ON_RESUME: Duration = Duration::from_secs(180);

/// One thing that an admin asks for. `run::Runner` takes each through the same loop.
pub trait Operation: Sized {
    /// What it must know beyond the survey.
    type Facts;

    const LOCKING: Locking = Locking::Exclusive;

    /// Whether `summary` is given the facts as they are afterwards too.
    const LOOKS_AGAIN: bool = false;

    /// The name of the hosts' journals. Runs that share it finish each other's work.
    fn journal(&self, facts: &Self::Facts) -> String;

    /// Whether what earlier runs recorded is disregarded, and forgotten before the first step.
    fn starts_over(&self) -> bool {
        false
    }

    /// The version that the command is to reach.
    fn target(&self) -> Option<Version> {
        None
    }

    /// The playbook that it runs, whose hosts and steps the flags are held to.
    fn playbook(&self) -> Option<&Playbook> {
        None
    }

    /// How long to keep asking an API that does not answer, given the hosts' survey. `None` is not to ask it.
    fn api_patience(&self, hosts: &Survey) -> Option<Duration> {
        Some(usual_patience(hosts, |facts| !facts.journals.is_empty()))
    }

    /// Reads what the survey lacks. It changes nothing that is in use.
    async fn gather(&self, surveyor: &Surveyor, survey: &mut Survey) -> Result<Self::Facts, InputError>;

    /// The steps that are still needed. It does no I/O.
    fn plan(&self, state: &FleetState, facts: &Self::Facts) -> Plan;

    fn checks(&self) -> Vec<Check<Self::Facts>>;

    /// What a change board is told of the plan, if it is that kind of work.
    fn brief(&self, _state: &FleetState, _facts: &Self::Facts, _plan: &Plan) -> Option<Brief> {
        None
    }

    /// What the admin must agree to before the plan runs.
    fn question(&self, options: &Options, planned: &Planned<Self::Facts>) -> Option<String>;

    /// What follows a plan that has run to its end. It is surveyed and planned afresh, under the same lock.
    fn next_phase(&self, _options: &Options, _done: &Planned<Self::Facts>) -> Option<Phase<Self>> {
        None
    }

    /// What to say once the last phase has run to its end.
    fn summary(&self, options: &Options, done: &Planned<Self::Facts>, afterwards: Option<&Self::Facts>) -> Ending;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Locking {
    /// It takes the lock, surveys every host, and first follows the jobs that an earlier run left.
    Exclusive,
    /// It runs beside any other run, and reaches only the selected hosts.
    None,
}

/// A further part of one command, such as a hop.
pub struct Phase<O> {
    pub operation: O,
    pub notice: Option<String>,
    /// How the command ends if this part is blocked.
    pub if_blocked: Ending,
}

/// A plan, and what it was made from.
pub struct Planned<F> {
    pub plan: Plan,
    pub survey: Survey,
    pub facts: F,
}

/// What an operation gathers its facts with.
pub struct Surveyor<'a> {
    pub options: &'a Options,
    pub fleet: &'a Fleet,
    pub cluster: &'a Cluster,
    pub laptop: &'a dyn Laptop,
    pub events: &'a Events,
}

/// An operation's plan, with the findings of its checks.
pub fn checked_plan<O: Operation>(operation: &O, options: &Options, survey: &Survey, facts: &O::Facts) -> Plan {
    let heeds_journals = O::LOCKING == Locking::Exclusive && !operation.starts_over();
    let state = FleetState::new(options, survey, operation.journal(facts), heeds_journals);
    let mut plan = operation.plan(&state, facts);
    plan.findings = review(&state, facts, &plan, &operation.checks());
    plan.gives_up = crate::plan::checks::given_up(&state, &plan);
    for later in &mut plan.later {
        for mut finding in std::mem::take(&mut later.findings) {
            let said = |known: &Finding| {
                known.host == finding.host
                    && known.message.starts_with(&finding.message)
                    && (known.blocks || !finding.blocks)
            };
            if !plan.findings.iter().any(said) {
                finding.message.extend(later.target.map(|hop| format!(" (on the hop to {hop})")));
                plan.findings.push(finding);
            }
        }
    }
    plan.findings.sort_by_key(|finding| finding.severity);
    plan.brief = operation.brief(&state, facts, &plan);
    plan
}

/// The patience of work that needs the API. An interrupted run may have left it restarting.
pub fn usual_patience(hosts: &Survey, interrupted: impl Fn(&HostFacts) -> bool) -> Duration {
    if hosts.reachable().any(|(_, facts)| facts.restoring.is_some()) {
        Duration::ZERO
    } else if hosts.reachable().any(|(_, facts)| interrupted(facts)) {
        API_PATIENCE_ON_RESUME
    } else {
        API_PATIENCE
    }
}
