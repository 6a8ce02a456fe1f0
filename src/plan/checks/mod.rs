//! Everything that is checked before anything changes. One file per check, or per pair that share their facts.

mod api;
mod backup;
mod bundle;
mod drain;
mod health;
mod identity;
mod installation;
mod lock;
mod manifests;
mod node_match;
mod order;
mod reach;
mod resume;
mod skew;
mod skip_phases;

use std::collections::BTreeSet;

use super::{Mode, needs::Needs, stages};
use crate::model::{Action, Finding, Host, HostFacts, Plan, Severity};

/// When a check has something to judge.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Scope {
    /// Any command that acts on hosts.
    Hosts,
    /// Any that takes the lock.
    Locked,
    /// Any that uses the API.
    Cluster,
    /// `plan`, `upgrade` and `push`.
    Target,
    /// `plan` and `upgrade`.
    Upgrade,
}

pub struct Check {
    pub name: &'static str,
    /// Whether `--allow` can turn its blockers into warnings.
    pub may_allow: bool,
    scope: Scope,
    run: fn(&mut Review),
}

const fn firm(name: &'static str, scope: Scope, run: fn(&mut Review)) -> Check {
    Check { name, may_allow: false, scope, run }
}

const fn allowable(name: &'static str, scope: Scope, run: fn(&mut Review)) -> Check {
    Check { name, may_allow: true, scope, run }
}

pub const ALL: &[Check] = &[
    firm("ssh", Scope::Hosts, reach::check),
    firm("host-key", Scope::Hosts, reach::check),
    firm("sudo", Scope::Hosts, reach::check),
    firm("tools", Scope::Hosts, installation::tools),
    firm("lock", Scope::Locked, lock::check),
    firm("cluster-identity", Scope::Locked, identity::check),
    firm("resume", Scope::Locked, resume::check),
    firm("api", Scope::Cluster, api::check),
    firm("node-match", Scope::Cluster, node_match::check),
    allowable("health", Scope::Cluster, health::check),
    allowable("drain", Scope::Cluster, drain::check),
    firm("runtime", Scope::Target, installation::runtime),
    firm("bundle", Scope::Target, bundle::binaries),
    allowable("images", Scope::Target, bundle::images),
    firm("skew", Scope::Upgrade, skew::check),
    firm("order", Scope::Upgrade, order::check),
    allowable("packages", Scope::Upgrade, installation::packages),
    allowable("backup", Scope::Upgrade, backup::check),
    allowable("skip-phases", Scope::Upgrade, skip_phases::check),
    firm("manifests", Scope::Upgrade, manifests::check),
];

/// What a check sees, and where it reports.
pub struct Review<'a> {
    needs: &'a Needs<'a>,
    plan: &'a Plan,
    /// The selected hosts that the playbook is meant for, whether or not they answered.
    involved: BTreeSet<String>,
    check: &'a Check,
    findings: Vec<Finding>,
}

pub fn run(needs: &Needs, plan: &Plan) -> Vec<Finding> {
    let reach = match needs.request.mode {
        Mode::Exec => Scope::Hosts,
        // Nothing else was surveyed if somebody else is at work.
        _ if lock::is_held_by_another(needs) => Scope::Locked,
        Mode::Run if !plan.steps().any(|(_, step)| step.action.needs_api()) => Scope::Locked,
        Mode::Run => Scope::Cluster,
        Mode::Push => Scope::Target,
        Mode::Upgrade => Scope::Upgrade,
    };
    review(needs, plan, reach)
}

pub fn before_settling(needs: &Needs, plan: &Plan) -> Vec<Finding> {
    review(needs, plan, Scope::Locked)
}

fn review(needs: &Needs, plan: &Plan, reach: Scope) -> Vec<Finding> {
    let (mut findings, mut involved) = (Vec::new(), stages::involved(needs));
    // Without the API, what the later checks would find is only noise beside that.
    let runs = |check: &&Check| {
        check.scope <= reach && (check.scope < Scope::Cluster || check.name == "api" || needs.cluster().is_some())
    };
    for check in ALL.iter().filter(runs) {
        let mut review = Review { needs, plan, involved, check, findings };
        (check.run)(&mut review);
        (findings, involved) = (review.findings, review.involved);
    }
    findings.sort_by_key(|finding| finding.severity);
    findings
}

impl<'a> Review<'a> {
    fn report(&mut self, severity: Severity, host: Option<&str>, message: impl Into<String>, fix: impl Into<String>) {
        let allowed = self.check.may_allow && self.needs.request.allow.iter().any(|name| name == self.check.name);
        let (serious, mut message) = (matches!(severity, Severity::Blocker | Severity::Unknown), message.into());
        if serious && allowed {
            message.push_str(" (allowed)");
        }
        self.findings.push(Finding {
            check: self.check.name.into(),
            severity: if severity == Severity::Blocker && allowed { Severity::Warning } else { severity },
            host: host.map(str::to_owned),
            message,
            fix: fix.into(),
            blocks: serious && !allowed,
        });
    }

    fn block(&mut self, host: &Host, message: impl Into<String>, fix: impl Into<String>) {
        self.report(Severity::Blocker, Some(&host.name), message, fix);
    }

    /// The hosts on which the plan has such a step.
    fn hosts_with(&self, wanted: impl Fn(&Action) -> bool) -> Vec<(&'a Host, &'a HostFacts)> {
        let steps = self.plan.steps().filter(|(_, step)| wanted(&step.action));
        let names: BTreeSet<&str> = steps.map(|(task, _)| task.host.as_str()).collect();
        let hosts = self.needs.request.inventory.hosts.iter().filter(|host| names.contains(host.name.as_str()));
        hosts.filter_map(|host| Some((host, self.needs.survey.host(&host.name)?))).collect()
    }
}
