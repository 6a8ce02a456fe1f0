//! One snapshot of the hosts and the cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{ClusterFacts, HostFacts, Inspection, KubeadmConfigMaps, Lock, NodeFacts, Release, RestorePoint, Stranded};
use crate::model::{Answer, Timings};

/// The components whose version is the cluster's.
pub const COMPONENTS: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Survey {
    pub hosts: BTreeMap<String, Result<HostFacts, Unreachable>>,
    pub cluster: Answer<ClusterFacts>,
    /// What the target's own kubeadm says. `None` without a target.
    pub release: Option<Answer<Release>>,
    pub inspection: Option<Inspection>,
    /// The backup that a rollback or a restore would return to.
    #[serde(rename = "past")]
    pub restore_point: Option<RestorePoint>,
}

impl Survey {
    pub fn host(&self, name: &str) -> Option<&HostFacts> {
        self.hosts.get(name)?.as_ref().ok()
    }

    pub fn reachable(&self) -> impl Iterator<Item = (&String, &HostFacts)> {
        self.hosts.iter().filter_map(|(name, facts)| Some((name, facts.as_ref().ok()?)))
    }

    /// The name that the host's kubelet gives its Node.
    pub fn node_name(&self, host: &str) -> Option<&String> {
        self.host(host)?.node_name.as_ref()
    }

    /// The images that the target's kubeadm lists.
    pub fn images(&self) -> &[String] {
        self.release().map_or(&[], |release| &release.images)
    }

    /// The Node that the host's kubelet says it is.
    pub fn node(&self, host: &str) -> Option<&NodeFacts> {
        self.cluster.as_ref().ok()?.nodes.get(self.host(host)?.node_name.as_ref()?)
    }

    /// Adds the cluster's part. A Node counts as drained only while upkeel's cordon is on it or its host's journal
    /// has the drain, since release 0.1.0 could finish with a Node and leave its annotation behind.
    pub fn set_cluster(&mut self, mut cluster: Answer<ClusterFacts>) {
        let mut in_a_drain = BTreeSet::new();
        for (_, facts) in self.reachable() {
            if facts.journals.values().any(|journal| journal.began("drain")) {
                in_a_drain.extend(&facts.node_name);
            }
        }
        if let Ok(cluster) = &mut cluster {
            for (name, node) in &mut cluster.nodes {
                node.drained_by_us &= node.cordoned_by_us || in_a_drain.contains(name);
            }
        }
        self.cluster = cluster;
    }

    pub fn release(&self) -> Option<&Release> {
        self.release.as_ref()?.as_ref().ok()
    }

    pub fn settings(&self) -> Option<&KubeadmConfigMaps> {
        self.inspection.as_ref()?.settings.as_ref().ok()
    }

    /// Whether the inspection found the host's etcd member leading.
    pub fn leads_etcd(&self, host: &str) -> bool {
        let member = self.inspection.as_ref().and_then(|inspection| inspection.etcd.0.get(host));
        matches!(member, Some(Ok(member)) if member.leads)
    }

    /// kubeadm's default stands in when the API cannot say.
    pub fn certificates_dir(&self) -> &str {
        self.cluster.as_ref().map_or("/etc/kubernetes/pki", |facts| &facts.certificates_dir)
    }

    /// The newest lock that any host holds. It is as fresh as its freshest copy.
    pub fn lock(&self) -> Option<&Lock> {
        let locks = self.reachable().filter_map(|(_, facts)| facts.lock.as_ref());
        let newest = locks.max_by_key(|lock| (lock.generation, lock.silent_seconds.map(std::cmp::Reverse)))?;
        // A host that was away when the lock was released still has its copy, so the majority decides.
        let keepers = self
            .reachable()
            .filter(|(_, facts)| facts.lock.is_some() || facts.manifests.contains_key("kube-apiserver"));
        let (holding, released): (Vec<_>, Vec<_>) = keepers
            .filter(|(_, facts)| facts.generation == newest.generation)
            .partition(|(_, facts)| facts.lock.is_some());
        (newest.generation == self.generation() && holding.len() >= released.len()).then_some(newest)
    }

    /// Whether a live run other than this admin's `run` holds the lock.
    pub fn is_locked_against(&self, admin: &str, run: &str) -> bool {
        self.lock().is_some_and(|lock| lock.run != run && lock.excludes(admin))
    }

    /// Every backup that some host has, oldest first.
    pub fn backups(&self) -> Vec<(&String, jiff::Timestamp)> {
        let all = self.reachable().flat_map(|(_, facts)| &facts.backups).map(|(name, taken)| (name, *taken));
        let mut backups: Vec<_> = all.collect::<BTreeMap<_, _>>().into_iter().collect();
        backups.sort_by_key(|(_, taken)| *taken);
        backups
    }

    /// The newest copy of the cluster's timings.
    pub fn timings(&self) -> Option<&Timings> {
        self.reachable().filter_map(|(_, facts)| facts.timings.as_ref()).max_by_key(|timings| timings.updated)
    }

    pub fn generation(&self) -> u64 {
        self.reachable().map(|(_, facts)| facts.generation).max().unwrap_or(0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Unreachable {
    /// The check that this fails: `ssh`, `host-key` or `sudo`.
    pub check: String,
    pub message: String,
    pub fix: String,
    /// The Node that has its name or its address.
    pub node: Option<String>,
    /// Empty unless that Node is down.
    pub stranded: Stranded,
}

#[cfg(test)]
mod tests {
    use crate::{facts::Lock, simulation::SimulatedFleet};

    #[test]
    fn a_lock_that_the_majority_has_released_is_not_held() {
        let is_held = |copies: &[&str]| {
            let mut survey = SimulatedFleet::new(3, 4).survey();
            for (host, facts) in &mut survey.hosts {
                let facts = facts.as_mut().unwrap();
                facts.generation = 7;
                facts.lock = copies.contains(&host.as_str()).then(|| Lock { generation: 7, ..Lock::default() });
            }
            survey.lock().is_some()
        };
        assert_eq!([is_held(&["m1"]), is_held(&["m1", "m2"])], [false, true]);
    }
}
