//! The objects that kubeadm rewrites: recording them, and returning to the record.

use futures::future::join_all;
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    core::v1::ConfigMap,
};
use kube::api::{ApiResource, DynamicObject, PostParams};
use serde_json::{Value, json};

use super::{Cluster, Error, SYSTEM, describe, dynamic};
use crate::model::Json;

fn resource(object: &Value) -> ApiResource {
    match object.get("kind").and_then(Value::as_str) {
        Some("DaemonSet") => ApiResource::erase::<DaemonSet>(&()),
        Some("Deployment") => ApiResource::erase::<Deployment>(&()),
        _ => ApiResource::erase::<ConfigMap>(&()),
    }
}

/// The part of an object that a rollback returns. How many replicas it has is the admin's, or an autoscaler's.
fn part(object: &Value) -> &'static str {
    if object.get("spec").is_some() { "/spec/template" } else { "/data" }
}

impl Cluster {
    async fn own(&self, resource: &ApiResource, name: &str) -> Result<Option<DynamicObject>, Error> {
        self.read(|client| async move { dynamic(client, Some(SYSTEM), resource).get_opt(name).await }).await
    }

    /// kubeadm's ConfigMaps and addons, as a JSON list.
    pub async fn kubeadm_objects(&self) -> Result<String, Error> {
        let maps = ["kubeadm-config", "kubelet-config", "kube-proxy", "coredns"].map(|name| ("ConfigMap", name));
        let mut items = Vec::new();
        for (kind, name) in maps.into_iter().chain([("DaemonSet", "kube-proxy"), ("Deployment", "coredns")]) {
            items.extend(self.own(&resource(&json!({"kind": kind})), name).await?);
        }
        for object in &mut items {
            object.metadata.managed_fields = None;
        }
        Ok(format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": items})))
    }

    /// The live object with the recorded part in it. `None` if it has that already, or has been deleted.
    async fn reverted(&self, recorded: &Value) -> Result<Option<DynamicObject>, Error> {
        let name = recorded.text("/metadata/name").unwrap_or_default();
        let Some(mut live) = self.own(&resource(recorded), name).await? else { return Ok(None) };
        match live.data.pointer_mut(part(recorded)).zip(recorded.pointer(part(recorded))) {
            Some((now, then)) if now != then => now.clone_from(then),
            _ => return Ok(None),
        }
        Ok(Some(live))
    }

    /// Says whether there was anything to change.
    pub async fn revert(&self, recorded: &Value) -> Result<bool, Error> {
        let Some(object) = &self.reverted(recorded).await? else { return Ok(false) };
        let resource = &resource(recorded);
        let name = object.metadata.name.as_deref().unwrap_or_default();
        let replace = |client| async move {
            dynamic(client, Some(SYSTEM), resource).replace(name, &PostParams::default(), object).await
        };
        let result = self.write(replace).await;
        result.map(|_| true).map_err(|error| Error { passing: error.passing || error.code == Some(409), ..error })
    }

    /// Those of the objects that `revert` would change.
    pub async fn altered(&self, recorded: &[Value]) -> Vec<String> {
        let answers = join_all(recorded.iter().map(|object| self.reverted(object))).await;
        recorded
            .iter()
            .zip(answers)
            .filter(|(_, answer)| !matches!(answer, Ok(None)))
            .map(|(object, _)| describe(object))
            .collect()
    }
}
