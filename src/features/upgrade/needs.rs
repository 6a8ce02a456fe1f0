//! What is left to do on each host, judged from the cluster and the hosts' own journals.

use std::collections::BTreeSet;

use super::{
    Hop, RELEASES,
    object_edits::{Circumstances, Objects},
    steps::{WRITE_ADDONS, WRITE_OBJECTS},
};
use crate::{
    facts::{COMPONENTS, ClusterFacts, NodeFacts, ObjectPhase},
    features::upkeep::UpkeepDue,
    model::{Host, Program, Role, Version, image_version},
    plan::FleetState,
};

/// How many minor releases a kubelet may be behind an API server.
pub const KUBELET_LAG: i64 = 3;

pub struct Needs<'a> {
    state: &'a FleetState<'a>,
    pub hop: &'a Hop,
    /// Control planes on which kubeadm has yet to finish.
    pub old_control_planes: BTreeSet<&'a str>,
    /// Control planes that get their kubelets in the stage that runs kubeadm.
    pub one_pass: BTreeSet<&'a str>,
    pub objects: Objects<'a>,
    pub upkeep: UpkeepDue<'a>,
}

/// It is the fleet's state, with more that is known of it.
impl<'a> std::ops::Deref for Needs<'a> {
    type Target = FleetState<'a>;

    fn deref(&self) -> &FleetState<'a> {
        self.state
    }
}

impl<'a> Needs<'a> {
    pub fn new(state: &'a FleetState<'a>, hop: &'a Hop) -> Self {
        let upkeep = UpkeepDue {
            state,
            facts: hop.upkeep.as_ref(),
            is_last_hop: hop.next.is_none(),
            cannot_wait: BTreeSet::new(),
        };
        let mut needs = Self {
            state,
            hop,
            old_control_planes: BTreeSet::new(),
            one_pass: BTreeSet::new(),
            objects: Objects::default(),
            upkeep,
        };
        let Some(target) = hop.target else { return needs };
        let inventory = &state.options.inventory;
        let old = inventory.control_planes().filter(|host| needs.control_plane_is_old(host, target));
        needs.old_control_planes = old.map(|host| host.name.as_str()).collect();
        let one_pass = inventory.control_planes().filter(|host| needs.has_one_pass(host));
        needs.one_pass = one_pass.map(|host| host.name.as_str()).collect();
        needs.objects = needs.merge_objects(target);
        if target >= RELEASES.containerd_1_refused {
            let swapped = inventory.hosts.iter().filter(|host| needs.kubelet(host));
            needs.upkeep.cannot_wait = swapped.map(|host| host.name.as_str()).collect();
        }
        // kubeadm upgrades the addons from the last control plane, after its manifests.
        if needs.old_control_planes.is_empty()
            && needs.kube_proxy_is_old(target)
            && !needs.objects.withheld.contains(&ObjectPhase::KubeProxy)
            && let Some(last) = inventory.control_planes().last()
        {
            needs.old_control_planes.insert(&last.name);
        }
        needs
    }

    fn merge_objects(&self, target: Version) -> Objects<'a> {
        let inspection = self.state.survey.inspection.as_ref();
        let Some(Ok(objects)) = inspection.and_then(|inspection| inspection.objects.as_ref()) else {
            return Objects::default();
        };
        let inventory = &self.options.inventory;
        let can_skip = target.at_least(1, 32);
        let left_out = |phase: ObjectPhase| match phase.addon() {
            Some(name) => !self.manages_addon(name),
            None => can_skip && inventory.kubeadm.skip_phases.iter().any(|skipped| skipped == phase.name()),
        };
        let is_overwritten = inventory.control_planes().take(1).any(|master0| {
            let journal = self.journal(master0);
            journal.began("kubeadm-apply")
                && (!journal.began(WRITE_OBJECTS.name) || journal.interrupted(WRITE_OBJECTS.name))
        });
        Objects::new(objects, &Circumstances { can_skip, left_out: &left_out, is_overwritten })
    }

    /// Whether the addon is in the cluster, and the upgrade is to move it.
    pub fn manages_addon(&self, name: &str) -> bool {
        let is_there =
            |cluster: &ClusterFacts| cluster.addons.contains_key(name) && !cluster.disabled_addons.contains(name);
        self.cluster().is_some_and(is_there) && !self.options.inventory.kubeadm.skips_addon(name)
    }

    fn control_plane_is_old(&self, host: &Host, target: Version) -> bool {
        let running_is_old = |node: &NodeFacts| {
            COMPONENTS
                .iter()
                .filter_map(|name| node.components.get(*name))
                .any(|pod| image_version(&pod.image) != Some(target))
        };
        let Some(facts) = self.survey.host(&host.name) else {
            return self.unclaimed_nodes().iter().any(|(_, node)| running_is_old(node));
        };
        let answers = self.cluster().and_then(|cluster| cluster.api_servers.get(&host.name)?.as_ref().ok());
        COMPONENTS.iter().any(|name| facts.settled_version(name) != Some(target))
            || self.survey.node(&host.name).is_some_and(running_is_old)
            || answers.is_some_and(|server| server.version != target)
            || facts.installed(Program::Kubeadm) != Some(target)
            || ["kubeadm-apply", "kubeadm-node"].iter().any(|step| self.journal(host).interrupted(step))
            || (self.options.inventory.is_master0(host)
                && self.cluster().is_some_and(|cluster| cluster.configured != Some(target)))
    }

    /// Whether the hop is still wholly ahead of every control plane, however often it has been tried.
    pub fn no_control_plane_has_moved(&self) -> bool {
        let has_moved = |host: &Host| {
            let Some(facts) = self.survey.host(&host.name) else { return false };
            COMPONENTS.iter().any(|name| facts.settled_version(name) == self.hop.target)
        };
        let mut all = self.options.inventory.control_planes();
        all.all(|host| self.old_control_planes.contains(host.name.as_str()) && !has_moved(host))
    }

    fn kube_proxy_is_old(&self, target: Version) -> bool {
        let image = self.cluster().and_then(|cluster| cluster.addons.get("kube-proxy"));
        self.manages_addon("kube-proxy") && image.is_some_and(|image| image_version(image) != Some(target))
    }

    /// Whether kubeadm must run here. On a worker it leaves no trace, so it goes with the kubelet.
    pub fn kubeadm(&self, host: &Host) -> bool {
        if host.is_control_plane() { self.old_control_planes.contains(host.name.as_str()) } else { self.kubelet(host) }
    }

    /// Whether a worker sits this hop out, since its kubelet can keep up with the next one's API servers too.
    pub fn sits_out(&self, host: &Host) -> bool {
        let Some(next) = self.hop.next.filter(|_| !self.options.inventory.rollout.drain_every_hop) else {
            return false;
        };
        let kubelet = self.survey.node(&host.name).and_then(|node| node.kubelet);
        let journal = self.journal(host);
        let was_begun = self.is_drained(host) || journal.began("kubeadm-node") || journal.began("kubelet");
        host.role == Role::Worker && !was_begun && kubelet.is_some_and(|own| next.minors_ahead_of(own) <= KUBELET_LAG)
    }

    pub fn kubelet(&self, host: &Host) -> bool {
        let target = self.hop.target;
        if target.is_none() || host.role == Role::Etcd || self.sits_out(host) {
            return false;
        }
        let Some(facts) = self.survey.host(&host.name) else {
            return self.unclaimed_nodes().iter().any(|(_, node)| node.kubelet.is_some() && node.kubelet != target);
        };
        let journal = self.journal(host);
        let worker_unfinished =
            facts.installed(Program::Kubeadm) != target || (journal.began("kubeadm-node") && !journal.began("kubelet"));
        facts.installed(Program::Kubelet) != target
            || facts.running_kubelet.is_some_and(|running| Some(running) != target)
            || self.survey.node(&host.name).is_some_and(|node| node.kubelet != target)
            || journal.interrupted("kubelet")
            || (host.role == Role::Worker && worker_unfinished)
    }

    /// kubectl is upgraded where it is installed and older.
    pub fn kubectl(&self, host: &Host) -> bool {
        let installed = self.survey.host(&host.name).and_then(|facts| facts.installed(Program::Kubectl));
        host.role != Role::Etcd && !self.sits_out(host) && installed.is_some() && installed < self.hop.target
    }

    pub fn manifests(&self, host: &Host) -> bool {
        self.cluster().is_some_and(|cluster| !cluster.unapplied.is_empty())
            || self.journal(host).interrupted("manifests")
    }

    /// Whether `kubeadm upgrade apply` has yet to finish.
    pub fn applies(&self) -> bool {
        self.options.inventory.control_planes().take(1).any(|master0| self.kubeadm(master0))
    }

    /// Whether upkeel must write the objects of `kubeadm upgrade apply`, which it does in master0's name.
    pub fn writes_objects(&self, host: &Host) -> bool {
        self.options.inventory.is_master0(host)
            && (!self.objects.others(self.applies()).is_empty() || self.journal(host).interrupted(WRITE_OBJECTS.name))
    }

    /// Whether upkeel must write the addons, which it does in the last control plane's name, as kubeadm would.
    pub fn writes_addons(&self, host: &Host) -> bool {
        self.options.inventory.control_planes().last().is_some_and(|last| last.name == host.name)
            && (!self.objects.addons().is_empty() || self.journal(host).interrupted(WRITE_ADDONS.name))
    }

    pub fn anything(&self, host: &Host) -> bool {
        self.kubeadm(host) || self.kubelet(host) || self.kubectl(host)
    }

    /// Whether every API server will be at the target once the selected control planes are done.
    pub fn control_plane_will_be_new(&self) -> bool {
        self.old_control_planes.iter().all(|name| self.options.selected.contains(*name))
    }
}
