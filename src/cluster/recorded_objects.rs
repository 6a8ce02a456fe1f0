//! The objects that kubeadm rewrites: recording them, and returning to the record.

use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    core::v1::ConfigMap,
};
use kube::api::{ApiResource, DynamicObject};
use serde_json::{Value, json};

use super::{
    Cluster, Error, SYSTEM, as_upkeel, describe, dynamic,
    reverting::{self, Reverted},
};
use crate::model::Json;

fn resource(object: &Value) -> ApiResource {
    match object.get("kind").and_then(Value::as_str) {
        Some("DaemonSet") => ApiResource::erase::<DaemonSet>(&()),
        Some("Deployment") => ApiResource::erase::<Deployment>(&()),
        _ => ApiResource::erase::<ConfigMap>(&()),
    }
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

    /// The object as it is, and as a rollback would have it. `None` if it has been deleted.
    async fn reverted(&self, recorded: &Value, taken: Timestamp) -> Result<Option<(Value, Reverted)>, Error> {
        let name = recorded.text("/metadata/name").unwrap_or_default();
        let live = self.own(&resource(recorded), name).await?.map(|live| json!(live));
        Ok(live.map(|live| (live.clone(), reverting::revert(recorded, taken, &live))))
    }

    /// `taken` is when it was recorded. Says whether there was anything to change.
    pub async fn revert(&self, recorded: &Value, taken: Timestamp) -> Result<bool, Error> {
        let Some((_, reverted)) = self.reverted(recorded, taken).await?.filter(|(live, next)| *live != next.object)
        else {
            return Ok(false);
        };
        let object: &DynamicObject = &serde_json::from_value(reverted.object).map_err(Error::lasting)?;
        let resource = &resource(recorded);
        let name = object.metadata.name.as_deref().unwrap_or_default();
        let replace =
            |client| async move { dynamic(client, Some(SYSTEM), resource).replace(name, &as_upkeel(), object).await };
        let result = self.write(replace).await;
        result.map(|_| true).map_err(|error| Error { passing: error.passing || error.code == Some(409), ..error })
    }

    /// Those of the objects that somebody has edited since they were recorded.
    pub async fn edited_since(&self, recorded: &[Value], taken: Timestamp) -> Vec<String> {
        let answers = join_all(recorded.iter().map(|object| self.reverted(object, taken))).await;
        let edited =
            recorded.iter().zip(answers).filter(|(_, answer)| matches!(answer, Ok(Some((_, next))) if next.is_edited));
        edited.map(|(object, _)| describe(object)).collect()
    }
}
