//! Hosts that are not in service: taken out, lost or removed.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{NodeFacts, Survey, same_machine};
use crate::model::{Parts, text};

/// What `host out` leaves on a Node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Out {
    pub format: u32,
    pub reason: String,
    /// `user@laptop`.
    pub by: String,
    pub since: Timestamp,
    /// Whether each of these is upkeel's to undo: the cordon, the label for load balancers, and the taint for a host
    /// that is powered off.
    pub cordoned: bool,
    pub labelled: bool,
    pub tainted: bool,
    /// What the host had when it was last in service.
    pub parts: Parts,
}

impl Out {
    pub const FORMAT: u32 = 1;

    pub fn describe(&self) -> String {
        format!("out since {:.0}, by {}: {}", self.since, self.by, self.reason)
    }
}

/// What is down because a Node is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stranded {
    /// Its pods that would move in a drain.
    pub pods: BTreeSet<String>,
    /// The PodDisruptionBudgets that cover one of them, and allow no eviction.
    pub budgets: BTreeSet<String>,
    /// The DaemonSets and StatefulSets with a pod there. Their rollouts wait for it.
    pub rollouts: BTreeSet<String>,
}

impl Stranded {
    /// Clauses to follow a sentence about the host.
    pub fn describe(&self) -> String {
        let kinds = [
            ("these pods are down with it:", &self.pods),
            ("until they are replaced, no pod can be evicted under the PodDisruptionBudget", &self.budgets),
            ("it holds up any rollout of", &self.rollouts),
        ];
        let present = kinds.into_iter().filter(|(_, names)| !names.is_empty());
        present.map(|(words, names)| format!("; {words} {}", text::list(names, 10))).collect()
    }
}

/// The hosts that `host remove` has taken out of the cluster. Every control plane keeps a copy, so the list is known
/// with the API down, and a restore of etcd does not undo it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Removals {
    pub format: u32,
    /// The lock's, when it was written. A host that was away has an older copy.
    pub generation: u64,
    pub hosts: BTreeMap<String, Removal>,
}

impl Removals {
    pub const FORMAT: u32 = 1;
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Removal {
    pub when: Timestamp,
    pub node: Option<String>,
    /// For the machine that takes its place. There is none if the Node could not be read.
    pub traits: Option<Traits>,
}

/// What sets a Node apart from others of its role.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traits {
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Value>,
    /// As `COMPONENT --FLAG`. Their values may be secrets.
    pub flags: BTreeSet<String>,
}

impl Survey {
    /// The newest copy.
    pub fn removals(&self) -> Option<&Removals> {
        self.reachable().filter_map(|(_, facts)| facts.removals.as_ref()).max_by_key(|list| list.generation)
    }

    /// A host that runs a kubelet again is taken to be back, whoever has joined it.
    pub fn removal(&self, host: &str) -> Option<&Removal> {
        let is_back = self.host(host).is_some_and(|facts| facts.running_kubelet.is_some() && facts.node_name.is_some());
        self.removals()?.hosts.get(host).filter(|_| !is_back)
    }

    /// The removed host whose Node this is. A restore brings such a Node back.
    pub fn removed_host_of(&self, node: &str) -> Option<&String> {
        let mut hosts = self.removals()?.hosts.iter();
        hosts
            .find(|(host, was)| was.node.as_deref() == Some(node) && self.removal(host).is_some())
            .map(|(host, _)| host)
    }

    /// The one Node that has one of these names or addresses, and that no host says it is.
    pub fn unclaimed_node_known_as(&self, names: &[&str]) -> Option<&String> {
        let is_known = |(name, node): &(&String, &NodeFacts)| {
            let mut own = [*name].into_iter().chain(&node.internal_address).chain(&node.external_address);
            own.any(|own| names.iter().any(|other| same_machine(own, other)))
        };
        let mut found = self.cluster.as_ref().ok()?.nodes.iter().filter(is_known);
        let (name, _) = found.next().filter(|_| found.next().is_none())?;
        self.reachable().all(|(_, facts)| facts.node_name.as_ref() != Some(name)).then_some(name)
    }

    /// As `node`, with its name, and for a host that does not answer too.
    pub fn node_of(&self, host: &str) -> Option<(&String, &NodeFacts)> {
        let name = match self.hosts.get(host)? {
            Ok(facts) => facts.node_name.as_ref()?,
            Err(unreachable) => unreachable.node.as_ref()?,
        };
        self.cluster.as_ref().ok()?.nodes.get_key_value(name)
    }

    /// Whether SSH gets no answer, and the Node is not Ready either.
    pub fn is_lost(&self, host: &str) -> bool {
        matches!(self.hosts.get(host), Some(Err(why)) if why.check == "ssh")
            && self.node_of(host).is_some_and(|(_, node)| !node.ready)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simulation::SimulatedFleet;

    fn list(generation: u64, hosts: &[&str]) -> Option<Removals> {
        let hosts = hosts.iter().map(|host| ((*host).to_owned(), Removal::default())).collect();
        Some(Removals { format: Removals::FORMAT, generation, hosts })
    }

    #[test]
    fn the_newest_list_of_removed_hosts_counts_unless_the_host_runs_a_kubelet_again() {
        let mut survey = SimulatedFleet::new(2, 3).survey();
        survey.lose("w1");
        survey.lose("w2");
        for (host, removals) in [("m1", list(4, &["w1"])), ("m2", list(7, &["w2", "w3"]))] {
            survey.hosts.get_mut(host).unwrap().as_mut().unwrap().removals = removals;
        }
        assert_eq!(["w1", "w2", "w3"].map(|host| survey.removal(host).is_some()), [false, true, false]);
    }

    #[test]
    fn a_silent_host_is_matched_only_to_a_single_node_that_no_other_host_is() {
        let mut survey = SimulatedFleet::new(1, 3).survey();
        survey.lose("w1");
        survey.lose("w2");
        survey.cluster.as_mut().unwrap().nodes.get_mut("w2.example").unwrap().internal_address =
            Some("192.0.2.2".into());
        let found = |names: &[&str]| survey.unclaimed_node_known_as(names).map(String::as_str);
        assert_eq!([found(&["W1"]), found(&["other", "192.0.2.2"])], [Some("w1.example"), Some("w2.example")]);
        assert_eq!([found(&["w3"]), found(&["w1", "192.0.2.2"]), found(&["w"])], [None; 3]);
    }
}
