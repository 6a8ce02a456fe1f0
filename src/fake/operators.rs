//! The objects of Longhorn, Rook and CloudNativePG. No controller runs, so a test changes them itself.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::{Api, examples};

fn owner(api_version: &str, kind: &str, name: &str) -> Value {
    json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": format!("uid-of-{name}"), "controller": true}])
}

impl Api {
    /// Adds or replaces Longhorn's volume `lh/NAME`.
    pub fn set_volume(&self, name: &str, state: &str, robustness: &str) -> &Self {
        self.put(json!({
            "apiVersion": "longhorn.io/v1beta2",
            "kind": "Volume",
            "metadata": examples::metadata(&format!("lh/{name}")),
            "spec": {"numberOfReplicas": 2},
            "status": {"state": state, "robustness": robustness},
        }))
    }

    /// The ready pod `lh/instance-manager-NODE`.
    pub fn add_instance_manager(&self, node: &str) -> &Self {
        let mut pod = examples::pod(node, &format!("lh/instance-manager-{node}"), None, true);
        pod["metadata"]["labels"] = json!({"longhorn.io/component": "instance-manager"});
        pod["metadata"]["ownerReferences"] = owner("longhorn.io/v1beta2", "InstanceManager", node);
        self.put(pod)
    }

    /// Adds or replaces the CephCluster `rook/ceph`, with a status that has just been written.
    pub fn set_ceph(&self, health: &str, checks: &[&str]) -> &Self {
        let details: Map<_, _> = checks.iter().map(|name| (name.to_string(), json!({"message": "why"}))).collect();
        self.put(json!({
            "apiVersion": "ceph.rook.io/v1",
            "kind": "CephCluster",
            "metadata": examples::metadata("rook/ceph"),
            "status": {"ceph": {"health": health, "details": details, "lastChecked": Timestamp::now()}},
        }))
    }

    /// The ready pod `rook/osd-NODE`.
    pub fn add_osd(&self, node: &str) -> &Self {
        let name = format!("rook/osd-{node}");
        self.add_pod(node, &name).edit("Pod", &name, json!({"metadata": {"labels": {"app": "rook-ceph-osd"}}}))
    }

    /// CloudNativePG's Cluster `pg/db`, with no pod.
    pub fn set_database(&self, instances: usize) -> &Self {
        let metadata = examples::metadata("pg/db");
        let spec = json!({"instances": instances});
        self.put(json!({"apiVersion": "postgresql.cnpg.io/v1", "kind": "Cluster", "metadata": metadata, "spec": spec}))
    }

    /// The ready pod `pg/db-NODE` of that Cluster, with these emptyDir volumes.
    pub fn add_instance(&self, node: &str, volumes: &[&str]) -> &Self {
        let mut pod = examples::pod(node, &format!("pg/db-{node}"), None, true);
        pod["metadata"]["ownerReferences"] = owner("postgresql.cnpg.io/v1", "Cluster", "db");
        pod["spec"]["volumes"] = volumes.iter().map(|name| json!({"name": name, "emptyDir": {}})).collect();
        self.put(pod)
    }

    /// A budget that allows nothing. `owned_by` is its owner's API version, kind and name.
    pub fn add_budget(&self, name: &str, selects: Value, owned_by: Option<[&str; 3]>) -> &Self {
        let mut metadata = examples::metadata(name);
        metadata["ownerReferences"] = json!(owned_by.map(|[api_version, kind, name]| owner(api_version, kind, name)));
        self.put(json!({
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": metadata,
            "spec": {"selector": {"matchLabels": selects}},
            "status": {"disruptionsAllowed": 0, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1},
        }))
    }
}
