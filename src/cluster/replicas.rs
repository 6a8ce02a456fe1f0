//! A pod's siblings: how many there should be, and how many are ready.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{ResourceExt, api::ListParams};
use parking_lot::Mutex;
use serde_json::Value;

use super::{Cluster, Error, absent_is_none, pods, storage::operators, surge, trimmed::Pod};
use crate::model::Json;

/// `namespace/uid` of the pod's controller.
pub fn workload(pod: &Pod) -> Option<String> {
    Some(format!("{}/{}", pod.namespace()?, pods::controller(pod)?.uid))
}

/// A Deployment's name for its ReplicaSet's pod, and otherwise the controller's.
pub fn workload_name(pod: &Pod) -> String {
    let owner = pods::controller(pod).map_or_else(|| pod.name_any(), |owner| owner.name.clone());
    let hash = surge::template_hash(pod).map(|hash| format!("-{hash}")).unwrap_or_default();
    format!("{}/{}", pod.namespace().unwrap_or_default(), owner.strip_suffix(&hash).unwrap_or(&owner))
}

/// A Job's pods are work to be done, not copies of a service.
pub fn is_batch(pod: &Pod) -> bool {
    pods::controller(pod).is_some_and(|owner| owner.api_version.starts_with("batch/"))
}

#[derive(Default)]
pub struct Workloads(Mutex<HashMap<String, Arc<Workload>>>);

#[derive(Default)]
pub struct Workload {
    /// Held from counting the ready pods until one is evicted, so that two drains cannot each leave the other's.
    pub turn: tokio::sync::Mutex<()>,
    /// Saves listing its whole namespace.
    selector: Mutex<Option<String>>,
    /// What its controller wanted when last asked.
    pub wanted: Mutex<Option<i32>>,
}

impl Workloads {
    pub fn get(&self, key: &str) -> Arc<Workload> {
        self.0.lock().entry(key.into()).or_default().clone()
    }
}

fn replica_count(object: &Value, pointer: &str) -> Option<i32> {
    object.pointer(pointer)?.as_i64()?.try_into().ok()
}

impl Cluster {
    /// How many replicas the pod's controller wants, if it is of a kind that says so.
    pub async fn wanted_replicas(&self, pod: &Pod) -> Result<Option<i32>, Error> {
        let (Some(owner), Some(key)) = (pods::controller(pod), workload(pod)) else { return Ok(None) };
        let (api, kinds) = match (owner.api_version.as_str(), owner.kind.as_str()) {
            ("apps/v1", "ReplicaSet") => ("apis/apps/v1", "replicasets"),
            ("apps/v1", "StatefulSet") => ("apis/apps/v1", "statefulsets"),
            ("v1", "ReplicationController") => ("api/v1", "replicationcontrollers"),
            _ => return self.operators_replicas(&pod.namespace().unwrap_or_default(), owner).await,
        };
        let path = format!("/{api}/namespaces/{}/{kinds}/{}/scale", pod.namespace().unwrap_or_default(), owner.name);
        let Some(scale) = absent_is_none(self.json(&path).await)? else { return Ok(None) };
        let (known, wanted) = (self.workloads.get(&key), replica_count(&scale, "/spec/replicas").unwrap_or(0));
        *known.selector.lock() = scale.text("/status/selector").map(String::from);
        *known.wanted.lock() = Some(wanted);
        Ok(Some(wanted))
    }

    /// How many replicas the object wants, if it is a known operator's workload.
    pub(super) async fn operators_replicas(
        &self,
        namespace: &str,
        owner: &OwnerReference,
    ) -> Result<Option<i32>, Error> {
        let Some(known) = operators::workload(owner) else { return Ok(None) };
        let path = format!("{}/{}", known.resource.path(Some(namespace)), owner.name);
        let Some(object) = absent_is_none(self.json(&path).await)? else { return Ok(None) };
        Ok(replica_count(&object, &known.replicas))
    }

    /// Says so if an operator has yet to make an evicted pod again. `own` is the workload's pods.
    pub(super) async fn missing_replica(&self, own: &[Pod], before: usize) -> Result<Option<String>, Error> {
        let Some((pod, owner)) = own.first().and_then(|pod| Some((pod, pods::controller(pod)?))) else {
            return Ok(None);
        };
        let namespace = pod.namespace().unwrap_or_default();
        let wanted = self.operators_replicas(&namespace, owner).await?;
        let due = wanted.and_then(|wanted| usize::try_from(wanted).ok()).unwrap_or(0).min(before);
        Ok((own.len() < due).then(|| format!("pod of the {} {namespace}/{}", owner.kind, owner.name)))
    }

    /// The workload's pods that have not finished and are not leaving.
    pub async fn pods_of(&self, key: &str) -> Result<Vec<Pod>, Error> {
        Ok(self.pods_with_leaving(key).await?.into_iter().filter(|pod| !pods::is_leaving(pod)).collect())
    }

    /// The other pods of this one's workload.
    pub async fn siblings(&self, pod: &Pod) -> Result<Vec<Pod>, Error> {
        let Some(key) = workload(pod) else { return Ok(vec![]) };
        Ok(self.pods_of(&key).await?.into_iter().filter(|other| other.uid() != pod.uid()).collect())
    }

    pub(super) async fn pods_with_leaving(&self, key: &str) -> Result<Vec<Pod>, Error> {
        let namespace = key.split('/').next().unwrap_or_default();
        let mut filter = ListParams::default().fields(&format!("metadata.namespace={namespace}"));
        filter.label_selector = self.workloads.get(key).selector.lock().clone();
        let mut own = Vec::new();
        let keep = |pod: Pod| {
            if workload(&pod).as_deref() == Some(key) && !pods::is_finished(&pod) {
                own.push(pod);
            }
        };
        self.pages(filter, keep).await?;
        Ok(own)
    }
}

/// The unready pods that a drained Node waits for, given how many were ready before its drain.
///
/// A ReplicaSet replaces a pod as it is evicted. So while another Node's pod is still stopping, one that has been
/// created since is that Node's to wait for.
pub(super) fn awaited<'a>(all: &'a [Pod], node: &str, before: usize) -> Vec<&'a Pod> {
    let (leaving, staying): (Vec<_>, Vec<_>) = all.iter().partition(|pod| pods::is_leaving(pod));
    let (ready, mut unready): (Vec<_>, Vec<_>) = staying.into_iter().partition(|pod| pods::is_ready(pod));
    let created = |pod: &Pod| pod.metadata.creation_timestamp.as_ref().map(|time| time.0.as_second());
    let evicted = |pod: &Pod| {
        pods::controller(pod).filter(|owner| owner.kind == "ReplicaSet" && pods::node_name(pod) != node)?;
        let deadline = pod.metadata.deletion_timestamp.as_ref()?.0.as_second();
        deadline.checked_sub(pod.metadata.deletion_grace_period_seconds?)
    };
    let mut evictions: Vec<i64> = leaving.into_iter().filter_map(evicted).collect();
    evictions.sort();
    unready.sort_by_key(|pod| created(pod));
    let mut theirs = 0;
    for time in evictions.into_iter().rev() {
        if unready.pop_if(|pod| created(pod) >= Some(time)).is_some() {
            theirs += 1;
        }
    }
    if ready.len() + theirs >= before { vec![] } else { unready }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each pod is its Node, when it was created, and whether it is ready or else when it was evicted.
    fn waits_for(kind: &str, pods: &[(&str, i64, Result<bool, i64>)]) -> Vec<String> {
        let time = |second: i64| jiff::Timestamp::from_second(second).unwrap();
        let pod = |(node, created, state): &(&str, i64, Result<bool, i64>)| {
            let metadata = json!({
                "name": format!("{node}{created}"),
                "creationTimestamp": time(*created),
                "deletionTimestamp": state.err().map(|evicted| time(evicted + 30)),
                "deletionGracePeriodSeconds": state.err().map(|_| 30),
                "ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": "w", "uid": "w", "controller": true}],
            });
            let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": if *state == Ok(true) { "True" } else { "False" }}]});
            serde_json::from_value(
                json!({"metadata": metadata, "spec": {"nodeName": node, "containers": []}, "status": status}),
            )
            .unwrap()
        };
        let all: Vec<Pod> = pods.iter().map(pod).collect();
        awaited(&all, "own", 3).into_iter().filter_map(|pod| pod.metadata.name.clone()).collect()
    }

    #[test]
    fn a_node_waits_for_its_own_replacements_and_not_for_a_later_drains() {
        let with =
            |own, theirs| [("a", 0, Ok(true)), ("b", 100, Ok(own)), ("other", 0, Err(120)), ("c", 120, Ok(theirs))];
        assert_eq!(waits_for("ReplicaSet", &with(true, false)), [""; 0]);
        assert_eq!(waits_for("ReplicaSet", &with(false, false)), ["b100"]);
        assert_eq!(waits_for("ReplicaSet", &with(false, true)), ["b100"]);
        assert_eq!(waits_for("StatefulSet", &with(true, false)), ["c120"]);
    }
}
