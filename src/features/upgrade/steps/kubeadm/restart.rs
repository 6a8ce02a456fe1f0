//! A control plane's one restart: etcd, the three components and the kubelet change while the host is out of service.

use std::collections::BTreeMap;

use crate::{
    cluster::Heartbeats,
    facts::{COMPONENTS, StaticPod, hop_name},
    features::upgrade::steps::programs::supply,
    host::{self, Ahead, Payload, feature_script},
    model::{Failure, Program, Version},
    steps::{HostStep, health, job, quorum, ready, static_pod},
};

#[derive(Clone)]
pub struct Restart {
    pub ahead: Ahead,
    /// What the manifests that are replaced will say.
    pub replacements: BTreeMap<String, StaticPod>,
    /// The URL in kubelet.conf, and that of the host's own API server, if the one must give way to the other.
    pub pointing: Option<(String, String)>,
}

impl Restart {
    /// Nothing comes before what it needs, wherever the power fails.
    pub fn components(&self) -> Vec<&'static str> {
        ["etcd"].into_iter().chain(COMPONENTS).filter(|name| self.replacements.contains_key(*name)).collect()
    }

    pub async fn make(&self, here: HostStep<'_>, target: Version) -> Result<(), Failure> {
        // A drain and kubeadm's checks have come since the gate.
        quorum::can_spare(here).await?;
        // The job puts everything back by itself if a program fails.
        job::run(here, &self.payload(here, target, "restart")?, job::Extent::Part).await?;
        if let Err(failure) = ready::new_kubelet_is_back(here, target).await {
            let restore = self.payload(here, target, "restore")?;
            return Err(job::undo(here, failure, &restore, "the new control plane is running").await);
        }
        // kubeadm goes by the mirror pods, and upgrades the addons only if each API server's is new.
        let mut manifests = here.facts.manifests.clone();
        manifests.extend(self.replacements.clone());
        health::control_plane_works(here, &manifests, Heartbeats::last_or_next()).await?;
        Ok(())
    }

    fn payload(&self, here: HostStep<'_>, target: Version, mode: &str) -> Result<Payload, host::Error> {
        let script = feature_script!("upgrade/steps/kubeadm/restart", after "runtime", after "owner", after "place",
            after "repositories", after "package-install", after "install", after "processes", after "unblock",
            after "crash", after "starts", after "programs", after "replace", after "service", after "step-out",
            after "pod-ready", after "kubelet-files", after "control-plane");
        let etcd = |manifests: &BTreeMap<String, StaticPod>| manifests.get("etcd").map(StaticPod::version);
        let etcd_can_return = match (etcd(&here.facts.manifests), etcd(&self.replacements)) {
            (Some(Some(old)), Some(Some(new))) => new.minors_ahead_of(old) == 0,
            (_, new) => new.is_none(),
        };
        let (shared_server, own_server) = self.pointing.clone().unwrap_or_default();
        let script = static_pod::about_all(script, here, &self.replacements)
            .set("hop", hop_name(target))
            .set("work", &here.claim.work)
            .set("supply", supply(here, Program::Kubelet).argument())
            .set("components", self.components().join(" "))
            .set("etcd_can_return", if etcd_can_return { "yes" } else { "" })
            .set("shared_server", shared_server)
            .set("own_server", own_server);
        Payload::of(&script.arg(mode))
    }
}
