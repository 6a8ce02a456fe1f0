//! Who has written which objects, and when, as their metadata tells.

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::Value;

use super::{Cluster, Error, discovery::name_of};
use crate::{
    facts::{DefaultWrites, Writes},
    model::Json,
};

const AT_ONCE: usize = 4;
/// These come and go by themselves.
const FLEETING: [&str; 9] = [
    "Pod",
    "Event",
    "Lease",
    "Endpoints",
    "EndpointSlice",
    "ReplicaSet",
    "ControllerRevision",
    "IPAddress",
    "CertificateSigningRequest",
];
const API_SERVER: &str = "kube-apiserver";

#[derive(Debug, PartialEq, Eq)]
enum Since {
    Untouched,
    Created,
    Changed,
    Routine,
}

fn time(value: &Value, path: &str) -> Option<Timestamp> {
    value.text(path)?.parse().ok()
}

/// Whether the field manager is one that an upgrade itself sets to work.
fn is_the_upgrades(entry: &Value) -> bool {
    let manager = entry.text("/manager").unwrap_or_default();
    [API_SERVER, "kubeadm"].contains(&manager) || manager.starts_with("api-priority-and-fairness")
}

/// An object's version is the revision of etcd that last wrote it, so `revision` tells exactly whether it is as the
/// snapshot has it. The times, which are in whole seconds, only tell what kind of write that was.
fn since(object: &Value, taken: Timestamp, revision: Option<u64>) -> Since {
    let entries = object.items("/metadata/managedFields");
    let is_recent = |entry: &&Value| time(entry, "/time").is_none_or(|time| time >= taken);
    let recent: Vec<&Value> = entries.iter().filter(is_recent).collect();
    let is_created = time(object, "/metadata/creationTimestamp").is_some_and(|time| time >= taken);
    let version = object.text("/metadata/resourceVersion").and_then(|version| version.parse::<u64>().ok());
    let is_written = match (version, revision) {
        (Some(version), Some(revision)) => version > revision,
        _ => is_created || !recent.is_empty(),
    };
    let is_routine = |entry: &&Value| {
        let is_upkeep = matches!(entry.text("/manager"), Some("kubelet" | "kube-controller-manager"))
            || entry.text("/subresource") == Some("status");
        is_the_upgrades(entry) || (is_upkeep && !is_created)
    };
    if !is_written {
        Since::Untouched
    } else if !recent.is_empty() && recent.iter().all(is_routine) {
        Since::Routine
    } else if is_created {
        Since::Created
    } else {
        Since::Changed
    }
}

impl Cluster {
    /// Compares every stored object with a snapshot that was begun at `taken`. Only metadata is read.
    pub async fn written_since(&self, taken: Timestamp, revision: Option<u64>) -> Result<Writes, Error> {
        let resources = self.discover(&self.aggregated_apis().await?).await?.resources;
        let definitions = self.headers("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", "").await?;
        let definitions: Vec<String> = definitions.iter().map(name_of).collect();
        let mut lists = Vec::new();
        for resource in &resources {
            let is_custom = definitions.contains(&resource.name);
            if is_custom || !FLEETING.contains(&resource.kind.as_str()) {
                lists.push(async move { (resource, is_custom, self.headers_of(resource, "").await) });
            }
        }
        let mut writes = Writes::default();
        let mut lists = stream::iter(lists).buffered(AT_ONCE);
        while let Some((resource, is_custom, listed)) = lists.next().await {
            let Ok(objects) = listed else {
                writes.unreadable.push(resource.label.clone());
                continue;
            };
            for object in &objects {
                let name = format!("{} {}", resource.label, name_of(object));
                match (since(object, taken, revision), is_custom) {
                    (Since::Untouched, _) => {}
                    (Since::Created, true) => writes.custom_created.push(name),
                    // An operator may keep in a status what it cannot work out again.
                    (Since::Changed | Since::Routine, true) => writes.custom_changed.push(name),
                    (Since::Created, false) => writes.created.push(name),
                    (Since::Changed, false) => writes.changed.push(name),
                    (Since::Routine, false) => writes.routine += 1,
                }
            }
        }
        Ok(writes)
    }

    pub async fn default_writes(&self) -> Result<DefaultWrites, Error> {
        let mut writes = DefaultWrites::new();
        for kind in ["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"] {
            let path = format!("/apis/rbac.authorization.k8s.io/v1/{}s", kind.to_lowercase());
            for object in self.headers(&path, "labelSelector=kubernetes.io/bootstrapping").await? {
                let entries = object.items("/metadata/managedFields").iter();
                let own = entries.filter(|entry| entry.text("/manager") == Some(API_SERVER));
                if let Some(last) = own.filter_map(|entry| time(entry, "/time")).max() {
                    writes.insert(format!("{kind} {}", name_of(&object)), last);
                }
            }
        }
        Ok(writes)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const BEFORE: &str = "2026-01-01T00:00:00Z";
    const AFTER: &str = "2026-01-03T00:00:00Z";

    fn judged(version: u64, created: &str, entries: Value) -> Since {
        let metadata =
            json!({"resourceVersion": version.to_string(), "creationTimestamp": created, "managedFields": entries});
        since(&json!({"metadata": metadata}), "2026-01-02T00:00:00Z".parse().unwrap(), Some(100))
    }

    #[test]
    fn a_write_is_told_by_its_revision_and_its_kind_by_its_managers() {
        let by = |manager: &str, time: &str| json!({"manager": manager, "time": time});
        let status = json!({"manager": "operator", "subresource": "status", "time": AFTER});
        assert_eq!(judged(100, AFTER, json!([by("kubectl", AFTER)])), Since::Untouched);
        assert_eq!(judged(101, AFTER, json!([by("kubelet", AFTER)])), Since::Created);
        assert_eq!(judged(101, AFTER, json!([by("kube-apiserver", AFTER)])), Since::Routine);
        assert_eq!(judged(101, BEFORE, json!([by("kubectl", BEFORE), status])), Since::Routine);
        assert_eq!(judged(101, BEFORE, json!([by("kubectl", AFTER), status])), Since::Changed);
        // A scale has no time, and the removal of a field may leave no entry at all.
        assert_eq!(
            judged(101, BEFORE, json!([{"manager": "kubectl", "subresource": "scale"}, status])),
            Since::Changed
        );
        assert_eq!(judged(101, BEFORE, json!([by("kubectl", BEFORE)])), Since::Changed);
    }
}
