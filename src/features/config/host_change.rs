//! Works out what changes on one host.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    certificate::{self, Reissue},
    documents::{Documents, Kind},
    kubeadm::Kubeadm,
    kubelet,
    manifests::{self, Renderings},
    settings,
};
use crate::{
    bundle::Patches,
    facts::{HostFacts, HostInspection, KUBEADMS_KUBELET_CONFIG, Manifests, command},
    features::rehearsal::{ORDER, pod},
    host::{Copy, Error, Remote, feature_script},
    model::{Version, merge::differences, text},
};

pub const API_SERVER: &str = "kube-apiserver";

/// A file that is written afresh.
#[derive(Clone, Debug)]
pub struct Rewritten {
    pub path: String,
    /// Of the present file.
    pub sha256: String,
    pub before: Value,
    pub after: Value,
}

#[derive(Clone, Debug, Default)]
pub struct HostChange {
    /// By component.
    pub manifests: BTreeMap<String, Rewritten>,
    pub certificate: Option<Reissue>,
    pub kubelet: Option<Rewritten>,
    /// The kubelet's settings that call for a drain.
    pub drained_for: Vec<String>,
    /// The kubelet's records that its new settings would clash with.
    pub outdated: Vec<String>,
    /// Where a manifest was edited by hand, and the document changes too.
    pub conflicts: Vec<String>,
    /// A sentence for each wanted setting that will not hold here.
    pub overridden: Vec<String>,
    /// The file that its kubelet reads, if the change does not reach that.
    pub unreached: Option<String>,
    pub missing_files: Vec<String>,
    pub unmounted: Vec<String>,
}

impl HostChange {
    pub fn is_empty(&self) -> bool {
        self.restarted().is_empty() && self.kubelet.is_none()
    }

    pub fn rewritten(&self) -> impl Iterator<Item = &Rewritten> {
        self.manifests.values().chain(&self.kubelet)
    }

    /// The components that are stopped, in the order in which they start. An API server never runs without its etcd.
    pub fn restarted(&self) -> Vec<&'static str> {
        let serves_afresh = self.certificate.is_some() || self.manifests.contains_key("etcd");
        let restarts = |name: &&str| self.manifests.contains_key(*name) || (*name == API_SERVER && serves_afresh);
        ORDER.into_iter().filter(restarts).collect()
    }

    pub fn restarts_in_words(&self) -> String {
        text::list(self.restarted().into_iter().chain(["the kubelet"]), 5)
    }
}

/// All that is the same for every host.
pub struct Goal<'a> {
    pub version: Version,
    pub wanted: &'a Documents,
    pub earlier: &'a [Documents],
    /// The documents that the hosts are held to.
    pub kinds: &'a BTreeSet<Kind>,
    pub patches: &'a Patches,
    pub certificates_dir: &'a str,
    /// The names by which the kubelets reach the API.
    pub names_in_use: BTreeSet<String>,
}

impl Goal<'_> {
    fn earlier(&self, kind: Kind) -> Vec<&Value> {
        let mut all: Vec<&Value> = self.earlier.iter().map(|documents| documents.get(kind)).collect();
        all.dedup();
        all
    }

    /// `pods` is how many its Node has.
    pub async fn on(
        &self,
        remote: &Remote,
        facts: &HostFacts,
        live: &HostInspection,
        pods: usize,
    ) -> Result<HostChange, Error> {
        let mut change = HostChange::default();
        if self.kinds.contains(&Kind::Cluster) && remote.host().is_control_plane() {
            let api_server = &live.manifest(API_SERVER).ok_or_else(|| refusal("it has no kube-apiserver.yaml"))?.pod;
            self.add_manifests(&mut change, Kubeadm { remote, facts, api_server }, live).await?;
            change.certificate = self.certificate(live, api_server)?;
        }
        if self.kinds.contains(&Kind::Kubelet) {
            self.add_kubelet(&mut change, live, pods)?;
        }
        let mut needed = Vec::new();
        for file in change.manifests.values() {
            let named = manifests::newly_named(&file.before, &file.after);
            needed.extend(named.needed);
            change.unmounted.extend(named.unmounted);
        }
        needed.extend(change.kubelet.iter().flat_map(|file| kubelet::files_named(&file.before, &file.after)));
        needed.extend(change.certificate.as_ref().map(|_| format!("{}/ca.key", self.certificates_dir)));
        if !needed.is_empty() {
            let script = feature_script!("config/sh/look", after "programs", after "crash").arg("missing").args(needed);
            change.missing_files = remote.call(&script).await?.lines().map(String::from).collect();
        }
        Ok(change)
    }

    async fn render(&self, kubeadm: Kubeadm<'_>, configuration: &Value, patches: &Patches) -> Result<Manifests, Error> {
        kubeadm.remote.render(Copy::Installed, &kubeadm.recipe(configuration), self.version, patches).await
    }

    async fn add_manifests(
        &self,
        change: &mut HostChange,
        kubeadm: Kubeadm<'_>,
        live: &HostInspection,
    ) -> Result<(), Error> {
        let configuration = self.wanted.get(Kind::Cluster);
        let wanted = self.render(kubeadm, configuration, self.patches).await?;
        let mut earlier = Vec::new();
        for own in self.earlier(Kind::Cluster).into_iter().filter(|own| *own != configuration) {
            earlier.push(self.render(kubeadm, own, self.patches).await?);
        }
        // A patch may fit only what the extras add.
        let bare =
            self.render(kubeadm, &manifests::without_extras(configuration), self.patches).await.unwrap_or_default();
        let renderings = Renderings { wanted, earlier, bare };
        for file in live.manifest_files.iter().filter(|file| ORDER.contains(&file.component())) {
            let (after, conflicts) = renderings.merge(file.component(), &file.pod);
            change.conflicts.extend(conflicts.iter().map(|path| format!("{}: {path}", file.name)));
            if differences(&file.pod, &after).is_empty() {
                continue;
            }
            if !file.replaceable {
                return Err(refusal(&format!("{} is a link, or cannot be written", file.name)));
            }
            let path = format!("/etc/kubernetes/manifests/{}", file.name);
            let rewritten = Rewritten { path, sha256: file.sha256.clone(), before: file.pod.clone(), after };
            change.manifests.insert(file.component().into(), rewritten);
        }
        if !self.patches.0.is_empty() {
            self.add_patched_flags(change, kubeadm, &renderings.wanted).await?;
        }
        Ok(())
    }

    async fn add_patched_flags(
        &self,
        change: &mut HostChange,
        kubeadm: Kubeadm<'_>,
        patched: &Manifests,
    ) -> Result<(), Error> {
        let (configuration, none) = (self.wanted.get(Kind::Cluster), &Patches::default());
        let plain = self.render(kubeadm, configuration, none).await?;
        let was = self.render(kubeadm, self.earlier(Kind::Cluster).first().unwrap_or(&configuration), none).await?;
        for (component, pod) in &plain {
            let others: Vec<String> =
                [patched, &was].iter().filter_map(|all| all.get(component)).flat_map(command).collect();
            let lost = command(pod).into_iter().filter(|word| !others.contains(word));
            change.overridden.extend(lost.map(|word| format!("a patch overrides {component}'s {word}")));
        }
        Ok(())
    }

    fn certificate(&self, live: &HostInspection, api_server: &Value) -> Result<Option<Reissue>, Error> {
        let (earlier, wanted) = (self.earlier(Kind::Cluster), self.wanted.get(Kind::Cluster));
        let path = format!("{}/apiserver.crt", self.certificates_dir);
        let is_served = pod::flag(api_server, "--tls-cert-file").as_ref() == Some(&path);
        let names = |configuration: &Value| configuration.pointer("/apiServer/certSANs").cloned();
        match live.certificates.iter().find(|certificate| certificate.path == path && is_served) {
            Some(own) => Ok(certificate::reissue(own, live.now, &earlier, wanted, &self.names_in_use)),
            None if earlier.iter().all(|own| names(own) == names(wanted)) => Ok(None),
            None => Err(refusal(&format!("its API server does not serve {path}, so certSANs would not reach it"))),
        }
    }

    fn add_kubelet(&self, change: &mut HostChange, live: &HostInspection, pods: usize) -> Result<(), Error> {
        let (earlier, wanted) = (self.earlier(Kind::Kubelet), self.wanted.get(Kind::Kubelet));
        if !live.reads_kubeadms_file() {
            change.unreached = earlier.iter().any(|own| *own != wanted).then(|| live.kubelet_config_file.clone());
            return Ok(());
        }
        let before = live.kubeadm_kubelet_config.as_ref().filter(|settings| settings.is_object());
        let before = before.ok_or_else(|| refusal(&format!("{KUBEADMS_KUBELET_CONFIG} is missing or is not YAML")))?;
        let settings::Merged { settings: after, kept } = settings::merge(&earlier, wanted, before);
        let is_own = |path: &String| format!("{KUBEADMS_KUBELET_CONFIG} has its own {path}, which stays");
        change.overridden.extend(kept.iter().map(is_own));
        if after == *before {
            return Ok(());
        }
        change.overridden.extend(kubelet::overridden(live, before, &after));
        change.drained_for = kubelet::needing_a_drain(before, &after, pods);
        if kubelet::outdates_allocations(before, &after) {
            change.outdated = kubelet::allocation_records(live);
        }
        let (path, sha256) = (KUBEADMS_KUBELET_CONFIG.into(), live.kubeadm_kubelet_sha256.clone());
        change.kubelet = Some(Rewritten { path, sha256, before: before.clone(), after });
        Ok(())
    }
}

fn refusal(why: &str) -> Error {
    Error::Host(why.into())
}
