//! Kubernetes objects, with just the fields that upkeel reads. `name` is `namespace/name` for all but a Node.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{BOOT, VERSION};

pub fn metadata(name: &str) -> Value {
    let (namespace, short) = name.split_once('/').expect("a name like namespace/name");
    json!({"namespace": namespace, "name": short, "uid": format!("uid-of-{short}"), "generation": 1})
}

pub fn ready_condition(ready: bool) -> Value {
    json!([{"type": "Ready", "status": if ready { "True" } else { "False" }, "lastHeartbeatTime": Timestamp::now()}])
}

pub fn node(name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "annotations": {}},
        "spec": {},
        "status": {
            "conditions": ready_condition(true),
            "allocatable": {"cpu": "4", "memory": "8Gi", "pods": "110"},
            "nodeInfo": {"kubeletVersion": VERSION, "bootID": BOOT},
        },
    })
}

/// `owner` is the controller's kind and short name.
pub fn pod(node: &str, name: &str, owner: Option<(&str, &str)>, ready: bool) -> Value {
    let mut metadata = metadata(name);
    if let Some((kind, owner)) = owner {
        let uid = format!("uid-of-{kind}-{owner}");
        metadata["ownerReferences"] =
            json!([{"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": uid, "controller": true}]);
    }
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"nodeName": node, "containers": [{"name": "main", "image": "example/main:1"}]},
        "status": {"phase": "Running", "conditions": ready_condition(ready)},
    })
}

pub fn mirror_pod(node: &str, component: &str) -> Value {
    let mut pod = pod(node, &format!("kube-system/{component}-{node}"), None, true);
    pod["metadata"]["labels"] = json!({"tier": "control-plane", "component": component});
    pod["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "hash"});
    pod["spec"]["containers"][0]["image"] = json!(format!("registry.k8s.io/{component}:{VERSION}"));
    pod
}

fn template(image: &str) -> Value {
    json!({"spec": {"containers": [{"name": "main", "image": image}]}})
}

pub fn daemon_set(name: &str, wanted: usize, available: usize) -> Value {
    json!({
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": metadata(name),
        "spec": {"selector": {}, "template": template(&format!("example/daemon:{VERSION}"))},
        "status": {
            "observedGeneration": 1,
            "desiredNumberScheduled": wanted,
            "updatedNumberScheduled": wanted,
            "numberAvailable": available,
        },
    })
}

pub fn deployment(name: &str, wanted: usize, available: usize) -> Value {
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": metadata(name),
        "spec": {"replicas": wanted, "selector": {}, "template": template("example/main:1")},
        "status": {"observedGeneration": 1, "replicas": wanted, "updatedReplicas": wanted, "availableReplicas": available},
    })
}

pub fn lease(name: &str) -> Value {
    json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata(name), "spec": {}})
}

pub fn kubeadm_config() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": metadata("kube-system/kubeadm-config"),
        "data": {"ClusterConfiguration": format!("kubernetesVersion: {VERSION}\n")},
    })
}
