//! A survey, as one piece of work sees it.

use std::collections::BTreeSet;

use super::{Options, SetAside};
use crate::{
    facts::{ClusterFacts, HostFacts, HostInspection, NodeFacts, Survey},
    model::{Host, Journal, Role, Timings},
};

static NO_JOURNAL: Journal = Journal { begun: BTreeSet::new(), done: BTreeSet::new(), note: None };

pub struct FleetState<'a> {
    pub options: &'a Options,
    pub survey: &'a Survey,
    /// The name of the hosts' journals for this work.
    pub work: String,
    pub set_aside: SetAside,
    /// Whether what those journals say counts.
    heeds_journals: bool,
    resumed: bool,
    half_done: bool,
    pub(super) timings: Option<&'a Timings>,
}

impl<'a> FleetState<'a> {
    pub fn new(options: &'a Options, survey: &'a Survey, work: String, heeds_journals: bool) -> Self {
        let mut state = Self {
            options,
            survey,
            work,
            set_aside: SetAside::of(options, survey),
            heeds_journals,
            resumed: false,
            half_done: false,
            timings: survey.timings(),
        };
        let hosts = &options.inventory.hosts;
        state.resumed = hosts.iter().any(|host| !state.journal(host).is_empty());
        state.half_done =
            hosts.iter().any(|host| state.is_drained(host) || state.interrupted_steps(host).next().is_some());
        state
    }

    /// For work that comes after some that an earlier run began, and so finds the cluster as that run left it.
    pub fn resumed_if(self, is_resumed: bool) -> Self {
        Self { resumed: self.resumed || is_resumed, ..self }
    }

    pub fn journal(&self, host: &Host) -> &'a Journal {
        let journal = self.survey.host(&host.name).and_then(|facts| facts.journals.get(&self.work));
        journal.filter(|_| self.heeds_journals).unwrap_or(&NO_JOURNAL)
    }

    /// The hosts that the limit leaves, in run order.
    pub fn selected(&self) -> impl Iterator<Item = &'a Host> {
        self.options.inventory.hosts.iter().filter(|host| self.is_selected(host))
    }

    /// Whether upkeel has drained the host's Node and not yet seen its pods back.
    pub fn is_drained(&self, host: &Host) -> bool {
        self.survey.node(&host.name).is_some_and(|node| node.drained_by_us)
    }

    /// The steps that the host began and did not finish. A drain that has been undone is as if it had never begun.
    pub fn interrupted_steps(&self, host: &Host) -> impl Iterator<Item = &'a String> {
        let is_drained = self.is_drained(host);
        self.journal(host).unfinished().filter(move |key| is_drained || Journal::step_of(key) != "drain")
    }

    /// Whether some host is in the middle of a stage.
    pub fn any_host_is_half_done(&self) -> bool {
        self.half_done
    }

    pub fn cluster(&self) -> Option<&'a ClusterFacts> {
        self.survey.cluster.as_ref().ok()
    }

    pub fn is_quorum_member(&self, host: &Host) -> bool {
        self.survey.is_quorum_member(host, &self.options.inventory.hosts)
    }

    pub fn is_selected(&self, host: &Host) -> bool {
        self.options.selected.contains(&host.name) && !self.set_aside.contains(&host.name)
    }

    /// The hosts that answered and that are meant to be Nodes.
    pub fn nodes(&self) -> impl Iterator<Item = (&'a Host, &'a HostFacts)> {
        let hosts = self.options.inventory.hosts.iter().filter(|host| host.role != Role::Etcd);
        hosts.filter_map(|host| Some((host, self.survey.host(&host.name)?)))
    }

    /// Those of `nodes` that the limit leaves.
    pub fn selected_nodes(&self) -> impl Iterator<Item = (&'a Host, &'a HostFacts)> {
        self.nodes().filter(|(host, _)| self.is_selected(host))
    }

    /// The control planes that answered.
    pub fn control_planes(&self) -> impl Iterator<Item = (&'a Host, &'a HostFacts)> {
        self.nodes().filter(|(host, _)| host.is_control_plane())
    }

    pub fn selects_every_control_plane(&self) -> bool {
        self.options.inventory.control_planes().all(|host| self.is_selected(host))
    }

    /// Nodes that no host that answered claims to be.
    pub fn unclaimed_nodes(&self) -> Vec<(&'a String, &'a NodeFacts)> {
        let claimed: BTreeSet<&String> = self.nodes().filter_map(|(_, facts)| facts.node_name.as_ref()).collect();
        self.cluster().iter().flat_map(|cluster| &cluster.nodes).filter(|(name, _)| !claimed.contains(name)).collect()
    }

    /// Whether an earlier run began this work and did not clean up after it.
    pub fn is_resumed(&self) -> bool {
        self.resumed
    }

    pub fn inspected(&self, host: &str) -> Option<&'a HostInspection> {
        self.survey.inspection.as_ref()?.hosts.get(host)?.as_ref().ok()
    }
}
