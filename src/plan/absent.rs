//! The workers that a run goes on without: those that the admin took out, and those that `tolerate_lost` lets it lose.

use std::collections::BTreeSet;

use super::{FleetState, Options, Plan};
use crate::{
    action::Action,
    facts::Survey,
    model::{Host, Role},
};

/// The selected workers that are treated as if the limit left them out.
#[derive(Clone, Debug, Default)]
pub struct SetAside {
    /// They are out, and down.
    pub out: BTreeSet<String>,
    pub lost: BTreeSet<String>,
}

impl SetAside {
    pub(super) fn of(options: &Options, survey: &Survey) -> Self {
        let mut set_aside = Self::default();
        // A command for one host is about that very host.
        if options.selected.len() == 1 {
            return set_aside;
        }
        let rollout = &options.inventory.rollout;
        let workers = options.inventory.hosts.iter().filter(|host| host.role == Role::Worker);
        for host in workers.map(|host| &host.name).filter(|host| options.selected.contains(*host)) {
            let Some((_, node)) = survey.node_of(host) else { continue };
            if node.out().is_some() && (!node.ready || survey.host(host).is_none()) {
                set_aside.out.insert(host.clone());
            } else if survey.is_lost(host) {
                set_aside.lost.insert(host.clone());
            }
        }
        if set_aside.lost.len() > rollout.tolerate_lost || !set_aside.lost.is_disjoint(&rollout.canaries) {
            set_aside.lost.clear();
        }
        set_aside
    }

    pub fn contains(&self, host: &str) -> bool {
        self.out.contains(host) || self.lost.contains(host)
    }
}

/// What a plan may lose while it runs.
#[derive(Clone, Debug, Default)]
pub struct Tolerance {
    pub most: usize,
    pub among: BTreeSet<String>,
}

impl FleetState<'_> {
    /// No canary is among them, and no worker that holds a vote in etcd or a copy of a volume.
    pub(super) fn tolerance(&self, plan: &Plan) -> Tolerance {
        let rollout = &self.options.inventory.rollout;
        let most = rollout.tolerate_lost.saturating_sub(self.set_aside.lost.len());
        let tasks = plan.stages.iter().flat_map(|stage| stage.tasks.iter().chain(&stage.after_canary));
        let canaries = tasks.filter(|task| task.canary || task.has(|action| matches!(action, Action::Soak { .. })));
        let canaries: BTreeSet<&String> = canaries.map(|task| &task.host).chain(&rollout.canaries).collect();
        let holds_data = |host: &Host| {
            let both = self.cluster().zip(self.survey.node_name(&host.name));
            both.is_some_and(|(cluster, node)| {
                cluster.storage.keys().any(|operator| cluster.holds_data(node, operator))
            })
        };
        let is_spare = |host: &&Host| {
            most > 0 && !self.is_quorum_member(host) && !canaries.contains(&host.name) && !holds_data(host)
        };
        Tolerance {
            most,
            among: self.nodes().map(|(host, _)| host).filter(is_spare).map(|host| host.name.clone()).collect(),
        }
    }
}

impl Options {
    /// The arguments of `upkeel host VERB` for this inventory.
    pub fn host_arguments(&self, verb: &str, host: &str, more: &[&str]) -> Vec<String> {
        let inventory = self.inventory.path.display().to_string();
        ["host", verb, "-i", &inventory, host].iter().chain(more).map(|word| (*word).to_owned()).collect()
    }

    pub fn host_command(&self, verb: &str, host: &str, more: &[&str]) -> String {
        self.command.with(&self.host_arguments(verb, host, more))
    }

    /// The same options, for an inventory that lacks these hosts.
    pub fn without_removed(&self, removed: &BTreeSet<String>) -> Self {
        let mut options = self.clone();
        options.inventory.hosts.retain(|host| !removed.contains(&host.name));
        options.inventory.removed.clone_from(removed);
        options.inventory.rollout.canaries.retain(|host| !removed.contains(host));
        options.selected.retain(|host| !removed.contains(host));
        options
    }
}
