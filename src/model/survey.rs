//! One snapshot of the hosts and the cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Image, Inspection, Journal, Manager, Program, Resources, Settings, Version, split_image};

/// The components whose version is the cluster's.
pub const COMPONENTS: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

/// An answer, or why there is none.
pub type Probe<T> = Result<T, String>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Survey {
    pub hosts: BTreeMap<String, Result<HostFacts, Unreachable>>,
    pub cluster: Probe<ClusterFacts>,
    /// What the target's own kubeadm says. `None` without a target.
    pub release: Option<Probe<Release>>,
    pub inspection: Option<Inspection>,
}

impl Survey {
    pub fn host(&self, name: &str) -> Option<&HostFacts> {
        self.hosts.get(name)?.as_ref().ok()
    }

    pub fn reachable(&self) -> impl Iterator<Item = (&String, &HostFacts)> {
        self.hosts.iter().filter_map(|(name, facts)| Some((name, facts.as_ref().ok()?)))
    }

    /// The Node that the host's kubelet says it is.
    pub fn node(&self, host: &str) -> Option<&NodeFacts> {
        self.cluster.as_ref().ok()?.nodes.get(self.host(host)?.node_name.as_ref()?)
    }

    pub fn release(&self) -> Option<&Release> {
        self.release.as_ref()?.as_ref().ok()
    }

    pub fn settings(&self) -> Option<&Settings> {
        self.inspection.as_ref()?.settings.as_ref().ok()
    }

    /// The newest lock that any host holds. It is as fresh as its freshest copy.
    pub fn lock(&self) -> Option<&Lock> {
        let locks = self.reachable().filter_map(|(_, facts)| facts.lock.as_ref());
        let newest = locks.max_by_key(|lock| (lock.generation, lock.silent_seconds.map(std::cmp::Reverse)))?;
        // A host that was away when the lock was released still has its copy.
        (newest.generation == self.generation()).then_some(newest)
    }

    /// Whether a live run other than this admin's `run` holds the lock.
    pub fn is_locked_against(&self, admin: &str, run: &str) -> bool {
        self.lock().is_some_and(|lock| lock.run != run && lock.excludes(admin))
    }

    pub fn generation(&self) -> u64 {
        self.reachable().map(|(_, facts)| facts.generation).max().unwrap_or(0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unreachable {
    /// The check that this fails: `ssh`, `host-key` or `sudo`.
    pub check: String,
    pub message: String,
    pub fix: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HostFacts {
    pub hostname: String,
    pub arch: String,
    /// From the kubelet's client certificate.
    pub node_name: Option<String>,
    /// Fingerprints of the cluster CA that the host trusts.
    pub authorities: BTreeSet<String>,
    pub programs: BTreeMap<Program, Installed>,
    /// The version of the kubelet process, which may be older than its file.
    pub running_kubelet: Option<Version>,
    pub missing_tools: Vec<String>,
    pub runtime_socket: String,
    /// Complete, unpacked images, with their digests. `None` if the runtime did not answer.
    pub images: Option<BTreeMap<String, String>>,
    /// The control-plane manifests, by component.
    pub manifests: BTreeMap<String, StaticPod>,
    pub backups: BTreeSet<String>,
    pub journals: BTreeMap<String, Journal>,
    pub jobs: Vec<JobRecord>,
    /// The newest lock generation that the host has heard of.
    pub generation: u64,
    pub lock: Option<Lock>,
}

impl HostFacts {
    pub fn installed(&self, program: Program) -> Option<Version> {
        self.programs.get(&program)?.version
    }

    /// One of the programs that `facts.sh` looks for.
    pub fn has_tool(&self, name: &str) -> bool {
        self.missing_tools.iter().all(|tool| tool != name)
    }

    pub fn runs_crio(&self) -> bool {
        self.runtime_socket.contains("crio")
    }

    pub fn manager(&self, program: Program) -> Option<Manager> {
        self.programs.get(&program)?.manager
    }

    /// The way to this host's own etcd member, or else to the external etcd.
    pub fn etcd_client(&self) -> Option<&EtcdClient> {
        self.manifests.get("etcd").or(self.manifests.get("kube-apiserver"))?.etcd.as_ref()
    }

    pub fn has_image_named(&self, name: &str) -> bool {
        self.images.as_ref().is_some_and(|images| images.contains_key(name))
    }

    /// Whether the host has this very image under this name, not merely the tag.
    pub fn has_image(&self, image: &Image) -> bool {
        let Some(images) = &self.images else { return false };
        let listed = images.get(&image.name);
        listed.is_some() && (listed == image.digest.as_ref() || listed == images.get(&image.id))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Installed {
    pub path: String,
    pub version: Option<Version>,
    /// The package that owns the file.
    pub package: Option<String>,
    pub manager: Option<Manager>,
    pub read_only: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StaticPod {
    pub image: String,
    /// The address and port that it serves on.
    pub endpoint: Option<(String, u16)>,
    /// Files and folders on the host that it reads.
    pub reads: BTreeSet<String>,
    pub etcd: Option<EtcdClient>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EtcdClient {
    /// URLs.
    pub servers: Vec<String>,
    /// The CA, the certificate and the key, on the host. They are empty without TLS.
    pub files: [String; 3],
}

impl StaticPod {
    pub fn version(&self) -> Option<Version> {
        image_version(&self.image)
    }
}

pub fn image_version(image: &str) -> Option<Version> {
    Version::find(split_image(image).1)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobPhase {
    Running,
    Finished,
    /// It has no result and is not running: the host went down under it.
    Lost,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobRecord {
    pub id: String,
    pub step: String,
    pub run: String,
    /// Whether it was started under the lock. `exec` starts its jobs without.
    pub locked: bool,
    pub phase: JobPhase,
    pub timeout_seconds: u64,
    pub grace_seconds: u64,
    /// How it ended, if that was badly.
    pub trouble: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lock {
    pub run: String,
    pub generation: u64,
    /// `user@laptop`.
    pub holder: String,
    pub started: String,
    /// Since the holder's last heartbeat. `None` once its connection has closed.
    pub silent_seconds: Option<u64>,
}

impl Lock {
    /// How long a silent holder keeps the lock from somebody else.
    pub const PATIENCE_SECONDS: u64 = 60;
    /// And from the same admin on the same laptop: a few missed heartbeats.
    const OWN_PATIENCE_SECONDS: u64 = 10;

    pub fn excludes(&self, admin: &str) -> bool {
        let patience = if admin == self.holder { Self::OWN_PATIENCE_SECONDS } else { Self::PATIENCE_SECONDS };
        self.silent_seconds.is_some_and(|silent| silent < patience)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterFacts {
    pub nodes: BTreeMap<String, NodeFacts>,
    /// Nodes with no real kubelet behind them. They are not among `nodes`.
    pub virtual_nodes: BTreeMap<String, NodeFacts>,
    /// What each control plane's own API server says, by host.
    pub api_servers: BTreeMap<String, Probe<ApiServer>>,
    /// The version in kubeadm's ClusterConfiguration.
    pub configured: Option<Version>,
    pub external_etcd: bool,
    pub certificates_dir: String,
    /// The images of the addons that exist, by name: `kube-proxy`, `coredns`.
    pub addons: BTreeMap<String, String>,
    /// Addons that the ClusterConfiguration tells kubeadm to leave alone.
    pub disabled_addons: BTreeSet<String>,
    /// The bundle's objects that applying would change.
    pub unapplied: Vec<Unapplied>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unapplied {
    pub object: String,
    /// Fields that somebody else set, and that applying takes over.
    pub conflict: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApiServer {
    pub version: Version,
    /// Why `/readyz` fails, if it does.
    pub unready: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeFacts {
    pub kubelet: Option<Version>,
    pub internal_address: Option<String>,
    pub external_address: Option<String>,
    pub ready: bool,
    pub control_plane: bool,
    pub cordoned: bool,
    /// The keys of the taints that keep pods away, other than a cordon's.
    pub taints: Vec<String>,
    /// upkeel began to drain it and has not seen its pods back.
    pub drained_by_us: bool,
    /// The mirror pods of the control plane, by component.
    pub components: BTreeMap<String, Component>,
    /// Pods that a drain may evict only with a `[drain]` setting.
    pub with_emptydir: Vec<String>,
    pub unmanaged: Vec<String>,
    /// Pods that are their workload's only replica.
    pub singletons: Vec<String>,
    /// Pods that are the only ready replica of a workload that has more.
    pub last_replicas: Vec<String>,
    pub labels: BTreeMap<String, String>,
    /// What the pods that a drain would evict request, and what no pod has requested.
    pub evictable: Resources,
    pub free: Resources,
}

impl NodeFacts {
    /// Whether it takes pods, or will again once an interrupted drain is finished.
    pub fn in_service(&self) -> bool {
        self.ready && (!self.cordoned || self.drained_by_us)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Component {
    pub image: String,
    pub ready: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Release {
    pub version: Version,
    /// The images that kubeadm lists for this cluster's configuration.
    pub images: Vec<String>,
}

impl Release {
    pub fn image(&self, name: &str) -> Option<&str> {
        self.images.iter().map(String::as_str).find(|image| split_image(image).0 == name)
    }

    pub fn pause(&self) -> &str {
        self.image("pause").unwrap_or("registry.k8s.io/pause")
    }
}

/// `address:port`, with an IPv6 address in brackets.
pub fn authority((address, port): &(String, u16)) -> String {
    if address.contains(':') { format!("[{address}]:{port}") } else { format!("{address}:{port}") }
}
