//! The deeper part of a survey, taken only when there is something to upgrade.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Budget, Etcd, KubeadmObject, Software};
use crate::model::{Answer, Json, Version, flags};

/// Pods as JSON, by component.
pub type Manifests = BTreeMap<String, Value>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inspection {
    pub hosts: BTreeMap<String, Answer<HostInspection>>,
    /// For each control plane that kubeadm will run on.
    pub renderings: BTreeMap<String, Answer<Rendering>>,
    pub etcd: Etcd,
    pub settings: Answer<KubeadmConfigMaps>,
    /// Flags and feature gates in use that the target's kubelet refuses, alone or as a set, with its words.
    pub refusals: Answer<BTreeMap<String, String>>,
    /// By control plane.
    pub deprecated_apis: BTreeMap<String, Answer<Vec<DeprecatedApi>>>,
    pub budgets: Answer<Vec<Budget>>,
    /// Why a dry run of kubeadm's health-check Job is refused, if it is.
    pub admission: Answer<Option<String>>,
    /// For each host that takes packages from a repository, whether that offers them.
    #[serde(default)]
    pub repositories: BTreeMap<String, Answer<()>>,
    /// The hosts on which dnf cannot fetch a package that is to be replaced, and why.
    #[serde(default)]
    pub irreplaceable: BTreeMap<String, String>,
    #[serde(default)]
    pub objects: Option<Answer<Vec<KubeadmObject>>>,
    /// What kubeadm's preflight says against CoreDNS, by the name of its check.
    #[serde(default)]
    pub coredns_refusals: BTreeMap<String, String>,
    /// An upgrade asks for this only if it moves a control plane.
    #[serde(default)]
    pub software: Option<Answer<Software>>,
}

/// What kubeadm's ConfigMaps say.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KubeadmConfigMaps {
    pub cluster: Value,
    pub kubelet: Value,
    pub proxy: Value,
    /// The addons whose ConfigMap exists.
    pub addon_configmaps: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HostInspection {
    /// The address that SSH dialled.
    pub dialled: String,
    /// The host's time, in seconds since 1970.
    pub now: i64,
    /// Its clock less the laptop's, and how far off that can be.
    pub clock_offset_ms: i64,
    pub clock_error_ms: i64,
    pub certificates: Vec<Certificate>,
    /// By purpose: `upkeel`, `programs`, `images`, `kubeadm`.
    pub disks: BTreeMap<String, Disk>,
    pub etcd_bytes: u64,
    /// Every file that the kubelet loads from the manifests folder.
    pub manifest_files: Vec<ManifestFile>,
    /// The configuration that the kubelet runs with, and the file that its `--config` names.
    pub kubelet_config: Value,
    pub kubelet_config_file: String,
    /// What the file that kubeadm writes holds, whether or not the kubelet reads it.
    pub kubeadm_kubelet_config: Option<Value>,
    pub kubeadm_kubelet_sha256: String,
    /// The API server that kubelet.conf names.
    pub kubelet_server: Option<String>,
    /// Each flag in the kubelet's unit and environment files, with the file.
    pub kubelet_flags: Vec<(String, String)>,
    pub swap: bool,
    pub cgroup_v1: bool,
    pub selinux: bool,
    pub containerd: Option<Version>,
    pub crio: Option<Version>,
    /// containerd runs, but does not serve the kubelet.
    pub no_cri: bool,
    pub systemd_cgroups: Option<bool>,
    pub sandbox_image: Option<String>,
    /// The programs that the pods' network is configured with, and that the runtime cannot find.
    pub missing_network_plugins: BTreeSet<String>,
}

/// The kubelet's configuration as kubeadm writes it.
pub const KUBEADMS_KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";

impl HostInspection {
    /// Whether the ConfigMap and the patches reach this kubelet.
    pub fn reads_kubeadms_file(&self) -> bool {
        self.kubelet_config_file == KUBEADMS_KUBELET_CONFIG
    }

    pub fn manifest(&self, component: &str) -> Option<&ManifestFile> {
        self.manifest_files.iter().find(|file| file.name.strip_suffix(".yaml") == Some(component))
    }

    /// The last value that the kubelet is given for a flag.
    pub fn kubelet_flag(&self, name: &str) -> Option<&str> {
        self.kubelet_flags.iter().rev().find_map(|(flag, _)| flag.strip_prefix(name)?.strip_prefix('='))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ManifestFile {
    pub name: String,
    pub sha256: String,
    /// False for a link, an immutable file or a read-only folder.
    pub replaceable: bool,
    pub pod: Value,
}

impl ManifestFile {
    pub fn component(&self) -> &str {
        self.name.trim_end_matches(".yaml")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Certificate {
    pub path: String,
    pub not_before: i64,
    pub not_after: i64,
    /// The host names and addresses that it is valid for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Disk {
    pub mount: String,
    pub size: u64,
    pub free: u64,
}

/// The manifests as kubeadm writes them from the cluster's configuration.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rendering {
    /// For the version that is running.
    pub current: Manifests,
    /// The same without the configuration's extra flags. It is empty if there are none.
    #[serde(default)]
    pub bare: Manifests,
    pub target: Manifests,
    /// For the target, with the admin's patches.
    pub patched: Manifests,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeprecatedApi {
    pub api: String,
    pub removed_in: Version,
}

/// A pod's command line, with its `args`, and with every flag as `--name=value`.
pub fn command(pod: &Value) -> Vec<String> {
    let words = pod.items("/spec/containers/0/command").iter().chain(pod.items("/spec/containers/0/args"));
    flags::canonical(words.filter_map(Value::as_str))
}

/// `--name` of `--name=value`.
pub fn flag_name(word: &str) -> &str {
    word.split('=').next().unwrap_or(word)
}
