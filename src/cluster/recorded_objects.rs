//! The objects that kubeadm rewrites: recording them, and returning to the record.

use futures::future::join_all;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Cluster, Error, SYSTEM, describe,
    reverting::{self, Reverted},
};

impl Cluster {
    /// kubeadm's ConfigMaps and addons, as a JSON list.
    pub async fn kubeadm_objects(&self) -> Result<String, Error> {
        let maps = ["kubeadm-config", "kubelet-config", "kube-proxy", "coredns"].map(|name| ("ConfigMap", name));
        let mut items = Vec::new();
        for (kind, name) in maps.into_iter().chain([("DaemonSet", "kube-proxy"), ("Deployment", "coredns")]) {
            let version = if kind == "ConfigMap" { "v1" } else { "apps/v1" };
            let like = json!({"apiVersion": version, "kind": kind, "metadata": {"namespace": SYSTEM, "name": name}});
            items.push(self.object(&like).await?);
        }
        items.retain(|object| !object.is_null());
        Ok(format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": items})))
    }

    /// The object as it is, and as a rollback would have it. `None` if it has been deleted.
    async fn reverted(&self, recorded: &Value, taken: Timestamp) -> Result<Option<(Value, Reverted)>, Error> {
        let live = self.with_managers(recorded).await?.map(|live| json!(live));
        Ok(live.map(|live| (live.clone(), reverting::revert(recorded, taken, &live))))
    }

    /// `taken` is when it was recorded. Says whether there was anything to change.
    pub async fn revert(&self, recorded: &Value, taken: Timestamp) -> Result<bool, Error> {
        let Some((_, reverted)) = self.reverted(recorded, taken).await?.filter(|(live, next)| *live != next.object)
        else {
            return Ok(false);
        };
        self.replace(&reverted.object).await.map(|()| true).map_err(Error::passing_on_conflict)
    }

    /// Those of the objects that somebody has edited since they were recorded.
    pub async fn edited_since(&self, recorded: &[Value], taken: Timestamp) -> Vec<String> {
        let answers = join_all(recorded.iter().map(|object| self.reverted(object, taken))).await;
        let edited =
            recorded.iter().zip(answers).filter(|(_, answer)| matches!(answer, Ok(Some((_, next))) if next.is_edited));
        edited.map(|(object, _)| describe(object)).collect()
    }
}
