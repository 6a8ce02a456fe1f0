//! An API server in memory: what a test puts into it, makes go wrong, and reads back.

use std::{sync::Arc, time::Duration};

use kube::client::Body;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;
use tower::BoxError;

use super::{
    Fence, examples,
    server::{Request, Server, Throttle},
};
use crate::cluster::{Cluster, Endpoint};

/// One store behind any number of API servers, each known by its host's name.
///
/// A Node goes by its name, and anything else by `namespace/name`. No controller runs: an evicted pod is gone at once,
/// and nothing replaces it.
#[derive(Clone)]
pub struct Api(Arc<Mutex<Server>>);

/// Ways in.
impl Api {
    /// It starts with kubeadm-config and the leaders' leases, and no Node.
    pub fn new() -> Self {
        let api = Self(Arc::new(Mutex::new(Server::new())));
        api.put(examples::kubeadm_config());
        api.put(examples::lease("kube-system/kube-controller-manager"));
        api.put(examples::lease("kube-system/kube-scheduler"));
        api
    }

    /// The cluster through one host's API server, with changes allowed and no etcd.
    pub fn cluster(&self, host: &str) -> Cluster {
        let cluster = Cluster::new(vec![self.endpoint(host)], vec![]);
        cluster.allow_changes(Arc::new(Fence::default()));
        cluster
    }

    /// For a `Cluster` with several servers, with etcd, or with a fence of its own.
    pub fn endpoint(&self, host: &str) -> Endpoint {
        let server = self.0.clone();
        let name = host.to_owned();
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let server = server.clone();
            let name = name.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = serde_json::from_slice(&body.collect_bytes().await?).unwrap_or(Value::Null);
                let response = server.lock().answer(&name, &head, &body);
                match response {
                    Some(response) => Ok::<_, BoxError>(response.map(|text| Body::from(text.into_bytes()))),
                    None => std::future::pending().await,
                }
            }
        });
        Endpoint::over(host, service)
    }
}

/// What it holds.
impl Api {
    /// Adds or replaces any object.
    pub fn put(&self, object: Value) -> &Self {
        self.0.lock().put(object);
        self
    }

    /// Changes an object by a merge patch, as somebody other than upkeel would.
    pub fn edit(&self, kind: &str, name: &str, patch: Value) -> &Self {
        let mut object = self.get(kind, name).expect("the object to edit");
        json_patch::merge(&mut object, &patch);
        self.put(object)
    }

    pub fn remove(&self, kind: &str, name: &str) -> &Self {
        self.0.lock().remove(kind, name);
        self
    }

    /// Adds or replaces the mirror pod `NAME-NODE`, of a static pod that is not kubeadm's.
    pub fn add_static_pod(&self, node: &str, name: &str, ready: bool) -> &Self {
        let mut pod = examples::pod(node, &format!("{name}-{node}"), None, ready);
        pod["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "hash"});
        self.put(pod)
    }

    /// A Ready worker, whose kubelet renews its lease.
    pub fn add_node(&self, name: &str) -> &Self {
        self.put(examples::node(name)).put(examples::lease(&format!("kube-node-lease/{name}")))
    }

    /// A Node with the label of a control plane, and its three mirror pods.
    pub fn add_control_plane(&self, name: &str) -> &Self {
        self.add_node(name);
        for component in ["kube-apiserver", "kube-controller-manager", "kube-scheduler"] {
            self.put(examples::mirror_pod(name, component));
        }
        self.edit("Node", name, json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}))
    }

    pub fn set_node_ready(&self, name: &str, ready: bool) -> &Self {
        self.edit("Node", name, json!({"status": {"conditions": examples::ready_condition(ready)}}))
    }

    /// A ready pod that is its ReplicaSet's only one.
    pub fn add_pod(&self, node: &str, name: &str) -> &Self {
        self.add_replica(node, name, &name.replace('/', "-"), true)
    }

    /// A pod of the ReplicaSet with this short name.
    pub fn add_replica(&self, node: &str, name: &str, replica_set: &str, ready: bool) -> &Self {
        self.put(examples::pod(node, name, Some(("ReplicaSet", replica_set)), ready))
    }

    /// Adds or replaces the pod `DAEMON_SET-NODE`, and the DaemonSet with a status that counts it.
    pub fn add_daemon_pod(&self, node: &str, daemon_set: &str, ready: bool) -> &Self {
        let (namespace, short) = daemon_set.split_once('/').expect("a name like namespace/name");
        self.put(examples::pod(node, &format!("{daemon_set}-{node}"), Some(("DaemonSet", short)), ready));
        let mut pods = self.0.lock().all("pods");
        pods.retain(|pod| {
            pod["metadata"]["namespace"] == namespace && pod["metadata"]["ownerReferences"][0]["name"] == short
        });
        let available = pods.iter().filter(|pod| pod["status"]["conditions"][0]["status"] == "True").count();
        self.put(examples::daemon_set(daemon_set, pods.len(), available))
    }

    /// Only the Deployment and its status, with no pods.
    pub fn add_deployment(&self, name: &str, wanted: usize, available: usize) -> &Self {
        self.put(examples::deployment(name, wanted, available))
    }
}

/// What goes wrong.
impl Api {
    /// Refuses the pod's eviction in the name of this disruption budget.
    pub fn block_eviction(&self, pod: &str, budget: &str) -> &Self {
        self.0.lock().budgets.insert(pod.into(), budget.into());
        self
    }

    /// Fails the pod's eviction as the API does when two budgets cover it.
    pub fn cover_twice(&self, pod: &str) -> &Self {
        self.0.lock().covered_twice.insert(pod.into());
        self
    }

    pub fn allow_eviction(&self, pod: &str) -> &Self {
        self.0.lock().covered_twice.remove(pod);
        self.0.lock().budgets.remove(pod);
        self
    }

    /// For `time` from now, answers every request with 429 and this `Retry-After`, as a priority level that rejects.
    pub fn throttle(&self, time: Duration, retry_after: u64) -> &Self {
        self.throttle_only("", time, retry_after)
    }

    /// As `throttle`, for the requests whose `HOST METHOD PATH` contains `part`, such as `PATCH` or `/eviction`.
    pub fn throttle_only(&self, part: &str, time: Duration, retry_after: u64) -> &Self {
        self.0.lock().throttle = Some(Throttle { part: part.into(), until: Instant::now() + time, retry_after });
        self
    }

    /// Lets `count` more patches of Nodes through. An admission webhook denies the rest, which is a lasting error.
    pub fn refuse_node_patches_after(&self, count: usize) -> &Self {
        self.0.lock().node_patches_left = count;
        self
    }

    pub fn accept_node_patches(&self) -> &Self {
        self.refuse_node_patches_after(usize::MAX)
    }

    /// As after a restart of the servers: no watch can go on from before now.
    pub fn expire_versions(&self) -> &Self {
        self.0.lock().expire_versions();
        self
    }

    /// From now on this host's server takes requests and never answers them.
    pub fn freeze(&self, host: &str) -> &Self {
        self.0.lock().frozen.insert(host.into());
        self
    }
}

/// What a test reads back.
impl Api {
    pub fn get(&self, kind: &str, name: &str) -> Option<Value> {
        self.0.lock().get(kind, name)
    }

    pub fn node(&self, name: &str) -> Value {
        self.get("Node", name).expect("the Node")
    }

    pub fn is_cordoned(&self, node: &str) -> bool {
        self.node(node)["spec"]["unschedulable"] == true
    }

    /// The keys of upkeel's annotations on the Node.
    pub fn marks(&self, node: &str) -> Vec<String> {
        let annotations = self.node(node)["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        let mut keys: Vec<String> = annotations.keys().filter(|key| key.starts_with("upkeel/")).cloned().collect();
        keys.sort();
        keys
    }

    /// The requests so far whose `HOST METHOD PATH` contains `part`, answered or not.
    pub fn requests(&self, part: &str) -> Vec<Request> {
        self.0.lock().requests.iter().filter(|request| request.line.contains(part)).cloned().collect()
    }
}
