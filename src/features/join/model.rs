//! The files of the host that the new one is to be like, and the new host's own state.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{
    facts::HostFacts,
    host::{self, Remote, decode, feature_script, split},
};

pub const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";
/// Those that kubeadm makes for each control plane, in the folder of the certificates.
const OWN_CERTIFICATES: [&str; 7] = [
    "apiserver",
    "apiserver-kubelet-client",
    "apiserver-etcd-client",
    "front-proxy-client",
    "etcd/server",
    "etcd/peer",
    "etcd/healthcheck-client",
];
const OWN_FILES: [&str; 14] = [
    "/etc/kubernetes/kubelet.conf",
    "/etc/kubernetes/bootstrap-kubelet.conf",
    "/etc/kubernetes/admin.conf",
    "/etc/kubernetes/super-admin.conf",
    "/etc/kubernetes/controller-manager.conf",
    "/etc/kubernetes/scheduler.conf",
    "/etc/kubernetes/manifests/etcd.yaml",
    "/etc/kubernetes/manifests/kube-apiserver.yaml",
    "/etc/kubernetes/manifests/kube-controller-manager.yaml",
    "/etc/kubernetes/manifests/kube-scheduler.yaml",
    "/var/lib/kubelet/kubeadm-flags.env",
    "/var/lib/kubelet/instance-config.yaml",
    "/var/lib/kubelet/pki/kubelet-client-current.pem",
    KUBELET_CONFIG,
];

/// All that kubeadm writes on a host that joins. A blank machine has none of it, so undoing a join may remove it all.
pub fn made_by_kubeadm(certificates: &str, model: &HostFacts) -> Vec<String> {
    let pairs =
        OWN_CERTIFICATES.iter().flat_map(|name| ["crt", "key"].map(|ending| format!("{certificates}/{name}.{ending}")));
    let data = model.member().map(|member| format!("{}/member", member.data));
    pairs.chain([format!("{certificates}/ca.crt")]).chain(OWN_FILES.map(String::from)).chain(data).collect()
}

/// It may be a private key, so it has no `Debug`.
#[derive(Clone)]
pub struct File {
    pub mode: String,
    pub base64: String,
}

#[derive(Clone, Default)]
pub struct Model {
    /// By its own clock, in seconds.
    pub now: i64,
    pub addresses: Vec<String>,
    pub kubelet_config_path: String,
    pub kubelet_config: Value,
    /// The text of `kubeadm-flags.env`.
    pub kubelet_flags: String,
    /// The kubelet's unit, its drop-ins and its environment files, by path.
    pub unit: BTreeMap<String, File>,
    /// By the file's name, without its ending.
    pub manifests: BTreeMap<String, Value>,
    /// What the manifests read, by path.
    pub reads: BTreeMap<String, File>,
}

impl Model {
    pub async fn read(remote: &Remote, paths: &BTreeSet<&String>) -> Result<Self, host::Error> {
        let text = remote.once(&feature_script!("join/read", after "describe").arg("model").args(paths)).await?;
        let mut model = Self::default();
        for (key, rest) in text.lines().map(split) {
            let (mode, file) = split(rest);
            let (path, content) = split(file);
            let (path, file) = (decode(path), File { mode: mode.into(), base64: content.into() });
            match key {
                "now" => model.now = rest.parse().unwrap_or_default(),
                "address" => model.addresses.push(rest.into()),
                "config-path" => model.kubelet_config_path = rest.into(),
                "config" => model.kubelet_config = host::yaml(&decode(content)),
                "flags" => model.kubelet_flags = decode(content),
                "unit" => model.unit.extend([(path, file)]),
                "read" if !path.starts_with("/etc/kubernetes/manifests/") => model.reads.extend([(path, file)]),
                "manifest" => {
                    let name = path.rsplit('/').next().unwrap_or_default().trim_end_matches(".yaml");
                    model.manifests.insert(name.into(), host::yaml(&decode(content)));
                }
                _ => {}
            }
        }
        Ok(model)
    }
}

#[derive(Clone, Default)]
pub struct Machine {
    /// For each of the model's addresses, this host's own on the way to it.
    pub routes: BTreeMap<String, String>,
    /// An earlier join neither finished nor was undone.
    pub is_half_joined: bool,
    /// Those of kubeadm's files that it has.
    pub leftovers: Vec<String>,
}

impl Machine {
    pub async fn read(remote: &Remote, addresses: &[String], paths: &[String]) -> Result<Self, host::Error> {
        let script = feature_script!("join/read", after "describe").args(["machine", &addresses.join(" ")]).args(paths);
        let mut machine = Self::default();
        for (key, rest) in remote.once(&script).await?.lines().map(split) {
            match (key, split(rest)) {
                ("route", (to, from)) if !from.is_empty() => machine.routes.extend([(to.into(), from.into())]),
                ("begun", _) => machine.is_half_joined = true,
                ("has", _) => machine.leftovers.push(rest.into()),
                _ => {}
            }
        }
        Ok(machine)
    }
}
