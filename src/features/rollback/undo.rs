//! What is left to undo of the last hop. It is read from the hosts, so a rollback resumes like an upgrade.

use serde_json::Value;

use crate::{
    facts::{COMPONENTS, Emulation, HostFacts, RestorePoint, hop_of},
    model::{Host, Program, Role, Version},
    plan::FleetState,
};

pub struct Undo<'a> {
    pub state: &'a FleetState<'a>,
    pub point: &'a RestorePoint,
    /// The version that the hop went to.
    pub hop: Version,
}

impl<'a> Undo<'a> {
    pub fn new(state: &'a FleetState<'a>) -> Option<Self> {
        let point = state.survey.restore_point.as_ref()?;
        Some(Self { state, point, hop: hop_of(&point.name)? })
    }

    /// Whether the control plane goes back too. A limit that leaves any of it out returns only kubelets.
    pub fn is_whole(&self) -> bool {
        self.point.backups().next().is_some() && self.state.selects_every_control_plane()
    }

    /// Whether the kubelet that runs is not the one that was kept.
    pub fn kubelet_is_due(&self, host: &Host) -> bool {
        let (Some(kept), Some(facts)) = (self.point.kept(&host.name), self.state.survey.host(&host.name)) else {
            return false;
        };
        let versions = [facts.installed(Program::Kubelet), facts.running_kubelet];
        versions.into_iter().flatten().any(|version| Some(version) != kept.version(Program::Kubelet))
    }

    pub fn programs_are_due(&self, host: &Host) -> bool {
        let (Some(kept), Some(facts)) = (self.point.kept(&host.name), self.state.survey.host(&host.name)) else {
            return false;
        };
        self.kubelet_is_due(host)
            || kept.configuration_differs
            || kept.programs.iter().any(|(program, version)| facts.installed(*program) != *version)
            || self.state.journal(host).interrupted("revert-kubelet")
    }

    /// Manifests on a host that the hop never reached are the admin's, whatever has been done to them since.
    pub fn control_plane_is_due(&self, host: &Host) -> bool {
        let (Some(backup), Some(facts)) = (self.point.backup(&host.name), self.state.survey.host(&host.name)) else {
            return false;
        };
        let reached = self.point.kept(&host.name).is_some();
        backup.manifests.iter().filter(|(name, _)| *name != "etcd" || self.reverts_etcd(host)).any(|(name, old)| {
            facts.manifests.get(name).is_none_or(|live| live.image != old.image)
                || (reached && backup.changed.contains(&format!("/etc/kubernetes/manifests/{name}.yaml")))
        })
    }

    /// Where the hop has got no further than its trial, etcd is as the admin has made it.
    pub fn reverts_etcd(&self, host: &Host) -> bool {
        self.point.kept(&host.name).is_some() || !self.is_only_a_trial()
    }

    /// Whether the hop was put on trial, and kubeadm has run nowhere.
    pub fn is_only_a_trial(&self) -> bool {
        let is_recorded = |facts: &HostFacts| facts.trial_record.as_ref().is_some_and(|own| own.version == self.hop);
        self.kubeadm_has_not_run() && self.state.control_planes().any(|(_, facts)| is_recorded(facts))
    }

    fn kubeadm_has_not_run(&self) -> bool {
        let configured = self.state.cluster().and_then(|cluster| cluster.configured);
        configured < Some(self.hop)
            && self.state.control_planes().all(|(host, _)| self.point.kept(&host.name).is_none())
    }

    /// The addons and ConfigMaps that go back. If kubeadm has not run, whatever has changed in them is the admin's.
    pub fn recorded_objects(&self) -> &'a [Value] {
        let are_untouched = self.is_only_a_trial() || (self.state.cluster().is_some() && self.kubeadm_has_not_run());
        if are_untouched { &[] } else { self.point.objects() }
    }

    /// How the hop's trial stands, if only that trial can let etcd's data be kept.
    pub fn emulation(&self) -> Option<Emulation> {
        let survey = self.state.survey;
        (self.has_reached_every_api_server() && survey.trial() == Some(self.hop)).then(|| survey.emulation(self.hop))
    }

    fn has_reached_every_api_server(&self) -> bool {
        self.state.control_planes().all(|(_, facts)| version(facts, COMPONENTS[0]) >= Some(self.hop))
    }

    /// etcd keeps its data in the old form while one member is old. Where it cannot be asked, one new member counts.
    fn etcd_has_moved(&self) -> Option<String> {
        let mut moved = None;
        let mut one_is_old = false;
        for (host, facts) in self.state.control_planes().filter(|(host, _)| self.reverts_etcd(host)) {
            let old = self.point.backup(&host.name).and_then(|backup| backup.manifests.get("etcd")?.version());
            match (old, version(facts, "etcd")) {
                (Some(old), Some(new)) if new.minors_ahead_of(old) != 0 => moved = moved.or(Some((host, old, new))),
                (Some(_), Some(_)) => one_is_old = true,
                _ => {}
            }
        }
        let (host, old, new) = moved?;
        let data_is_old = one_is_old && self.point.etcd_version.is_some_and(|own| own.minors_ahead_of(old) == 0);
        (!data_is_old)
            .then(|| format!("etcd on {} went from {old} to {new}, whose data the older one cannot open", host.name))
    }

    /// The hosts that did not answer, and that the hop may have reached.
    pub fn silent_hosts(&self) -> impl Iterator<Item = &'a Host> {
        let state = self.state;
        let unclaimed = state.unclaimed_nodes();
        let a_kubelet_is_new =
            state.cluster().is_none() || unclaimed.iter().any(|(_, node)| node.kubelet == Some(self.hop));
        state.options.inventory.hosts.iter().filter(move |host| {
            state.survey.host(&host.name).is_none()
                && (host.is_control_plane() || (host.role == Role::Worker && a_kubelet_is_new))
        })
    }

    /// Why etcd's data cannot be kept, if it cannot.
    pub fn needs_restore(&self) -> Option<String> {
        let is_minor = |old: &Version| self.hop.minors_ahead_of(*old) != 0;
        let old = self.point.version().filter(is_minor).filter(|_| self.has_reached_every_api_server());
        self.etcd_has_moved().or(old.and_then(|old| match self.emulation() {
            Some(Emulation::Unbroken | Emulation::Doubtful(_)) => None,
            Some(Emulation::Ended(why)) => Some(format!("{why}, and may have written objects that {old} cannot read")),
            None => Some(format!(
                "every API server is at {}, and may have written objects that {old} cannot read",
                self.hop
            )),
        }))
    }
}

fn version(facts: &HostFacts, component: &str) -> Option<Version> {
    facts.manifests.get(component)?.version()
}
