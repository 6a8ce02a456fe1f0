//! A pod's siblings: how many there should be, and how many are ready.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use k8s_openapi::api::{autoscaling::v1::Scale, core::v1::Pod};
use kube::{ResourceExt, api::ListParams};

use super::{Cluster, Error, absent_is_none, pods};

/// `namespace/uid` of the pod's controller.
pub fn workload(pod: &Pod) -> Option<String> {
    Some(format!("{}/{}", pod.namespace()?, pods::controller(pod)?.uid))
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
}

impl Workloads {
    pub fn get(&self, key: &str) -> Arc<Workload> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key.into()).or_default().clone()
    }
}

impl Cluster {
    /// How many replicas the pod's controller wants, if it is of a kind that says so.
    pub(super) async fn wanted_replicas(&self, pod: &Pod) -> Result<Option<i32>, Error> {
        let Some((owner, key)) = pods::controller(pod).zip(workload(pod)) else { return Ok(None) };
        let (api, kinds) = match (owner.api_version.as_str(), owner.kind.as_str()) {
            ("apps/v1", "ReplicaSet") => ("apis/apps/v1", "replicasets"),
            ("apps/v1", "StatefulSet") => ("apis/apps/v1", "statefulsets"),
            ("v1", "ReplicationController") => ("api/v1", "replicationcontrollers"),
            _ => return Ok(None),
        };
        let requests =
            &kube::core::Request::new(format!("/{api}/namespaces/{}/{kinds}", pod.namespace().unwrap_or_default()));
        let scale = self.read(|client| async move {
            client
                .request::<Scale>(requests.get_subresource("scale", &owner.name).map_err(kube::Error::BuildRequest)?)
                .await
        });
        let Some(scale) = absent_is_none(scale.await)? else { return Ok(None) };
        *self.workloads.get(&key).selector.lock().unwrap_or_else(PoisonError::into_inner) =
            scale.status.and_then(|status| status.selector);
        Ok(Some(scale.spec.and_then(|spec| spec.replicas).unwrap_or(0)))
    }

    /// The workload's pods that have not finished and are not leaving.
    pub(super) async fn pods_of(&self, key: &str) -> Result<Vec<Pod>, Error> {
        let namespace = key.split('/').next().unwrap_or_default();
        let mut filter = ListParams::default().fields(&format!("metadata.namespace={namespace}"));
        filter.label_selector = self.workloads.get(key).selector.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let mut own = Vec::new();
        let live =
            |pod: &Pod| workload(pod).as_deref() == Some(key) && !pods::is_finished(pod) && !pods::is_leaving(pod);
        self.each(filter, |pod| own.extend(Some(pod).filter(live))).await.map(|()| own)
    }
}
