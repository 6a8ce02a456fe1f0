//! What the API says about the cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{DefaultWrites, Out};
use crate::model::{Answer, Parts, Resources, Version};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterFacts {
    pub nodes: BTreeMap<String, NodeFacts>,
    /// Nodes with no real kubelet behind them. They are not among `nodes`.
    pub virtual_nodes: BTreeMap<String, NodeFacts>,
    /// By `namespace/name`, those whose pods a drain moves. Jobs are not among them.
    pub workloads: BTreeMap<String, Workload>,
    /// What each control plane's own API server says, by host.
    pub api_servers: BTreeMap<String, Answer<ApiServer>>,
    /// The version in kubeadm's ClusterConfiguration.
    pub configured: Option<Version>,
    /// The address and port of its `controlPlaneEndpoint`.
    pub shared_endpoint: Option<(String, u16)>,
    pub external_etcd: bool,
    pub certificates_dir: String,
    /// The images of the addons that exist, by name: `kube-proxy`, `coredns`.
    pub addons: BTreeMap<String, String>,
    /// Addons that the ClusterConfiguration tells kubeadm to leave alone.
    pub disabled_addons: BTreeSet<String>,
    /// The addons that exist, and are not fully rolled out and available.
    pub unready_addons: BTreeSet<String>,
    /// The bundle's objects that applying would change.
    pub unapplied: Vec<Unapplied>,
    /// By operator, for those that have storage in this cluster.
    pub storage: BTreeMap<String, Storage>,
    /// The selectors under `[drain]` that no pod matches.
    pub idle_selectors: Vec<IdleSelector>,
    /// These two are asked for only around a trial, and are `None` too if no API server would say.
    pub default_writes: Option<DefaultWrites>,
    pub alpha_gates: Option<BTreeSet<String>>,
}

impl ClusterFacts {
    /// A DaemonSet cannot finish rolling out past a Node that is down.
    pub fn all_ready(&self) -> bool {
        self.nodes.values().chain(self.virtual_nodes.values()).all(|node| node.ready)
    }

    /// Whether the Node holds this operator's data. A Node that is drained may, since its pods no longer tell.
    pub fn holds_data(&self, node: &str, operator: &str) -> bool {
        self.nodes.get(node).is_some_and(|node| node.drained_by_us || node.data_of.contains(operator))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Workload {
    /// How many of its pods each Node has.
    pub nodes: BTreeMap<String, usize>,
    /// It is a bare pod, which nothing replaces.
    pub unmanaged: bool,
    /// It has one replica, whose replacement a drain starts first.
    pub surges: bool,
}

impl Workload {
    pub fn replicas(&self) -> usize {
        self.nodes.values().sum()
    }

    /// The chance, in percent, that two draws from its replicas are on the same Node.
    pub fn concentration(&self) -> usize {
        100 * self.nodes.values().map(|pods| pods * pods).sum::<usize>() / self.replicas().pow(2).max(1)
    }

    /// The Node that has all its replicas, if it has several.
    pub fn gathered_on(&self) -> Option<&String> {
        self.nodes.keys().next().filter(|_| self.nodes.len() == 1 && self.replicas() > 1)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IdleSelector {
    /// `leave` or `wait_for`.
    pub setting: String,
    pub text: String,
    /// It is a bare label key, and looks like the name of a pod or a workload.
    pub is_a_name: bool,
}

/// Why a drain gives a pod time to finish.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    Job,
    /// An annotation asks that it not be evicted.
    Marked,
    /// `drain.wait_for` selects it, so it is never evicted.
    WaitFor,
}

/// What one operator says of its storage.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Storage {
    pub faults: Vec<StorageFault>,
    pub hindrances: Vec<Hindrance>,
    /// When each status that is only written from time to time was written, by the subject that excuses a stale one.
    pub reported: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StorageFault {
    /// What `--allow storage=` calls it.
    pub subject: String,
    pub message: String,
    /// Taking another host down could make it worse, so it is never excused for having been there before.
    pub at_risk: bool,
}

/// Something healthy that may still hold up a drain.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hindrance {
    pub message: String,
    pub fix: String,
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
    /// The earlier minor release that it says it emulates.
    pub emulates: Option<Version>,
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
    /// It is cordoned, and has upkeel's mark that says so.
    pub cordoned_by_us: bool,
    /// The keys of the taints that keep pods away, other than a cordon's.
    pub taints: Vec<String>,
    /// It has a mark from a drain whose pods upkeel has not seen back.
    pub drained_by_us: bool,
    /// What `host out` left on it. Somebody may have uncordoned it since.
    pub out_mark: Option<Out>,
    /// The `namespace/name` of each DaemonSet whose pod here is not ready, or keeps crashing.
    pub unready_daemons: BTreeSet<String>,
    /// The mirror pods other than kubeadm's, as `namespace/name`, and whether each is ready and steady.
    pub static_pods: BTreeMap<String, bool>,
    /// The storage operators that have pods here which serve the Node's own data.
    pub data_of: BTreeSet<String>,
    /// Those of them with a ready pod that is made again on this same Node after a drain.
    pub returning: BTreeSet<String>,
    /// The mirror pods of the control plane, by component.
    pub components: BTreeMap<String, Component>,
    /// Pods that a drain may evict only with a `[drain]` setting.
    pub with_emptydir: Vec<String>,
    pub unmanaged: Vec<String>,
    /// The workload of each of those pods.
    pub workload_of: BTreeMap<String, String>,
    /// Pods that a drain gives time to finish.
    pub held: BTreeMap<String, Hold>,
    /// Pods that are their workload's only replica.
    pub singletons: Vec<String>,
    /// Pods that are so too, and whose replacements a drain starts first.
    pub surging: Vec<String>,
    /// Pods that are the only ready replica of a workload that has more.
    pub last_replicas: Vec<String>,
    pub labels: BTreeMap<String, String>,
    /// Those that the Node shows.
    pub parts: Parts,
    /// What the pods that a drain would evict request, and what no pod has requested.
    pub evictable: Resources,
    pub free: Resources,
    /// What those two leave out because it is no quantity, such as `shop/web-1 requests cpu "lots"`.
    pub unreadable_amounts: Vec<String>,
}

impl NodeFacts {
    pub fn out(&self) -> Option<&Out> {
        self.out_mark.as_ref().filter(|_| self.cordoned && !self.cordoned_by_us)
    }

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
