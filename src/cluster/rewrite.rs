//! Reads and rewrites the objects that kubeadm keeps in the API.

use http::Method;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, PostParams},
};
use serde_json::{Value, json};

use super::{Cluster, Error, SYSTEM, WRITE_TIME, absent_is_none, as_upkeel, dynamic};
use crate::model::{Json, merge::Rewrite};

/// The pod that keeps an old kubeadm from the addons.
const PLACEHOLDER: &str = "upkeel-holds-the-addons";

const PODS: &str = "/api/v1/namespaces/kube-system/pods";

/// These are built-in kinds with regular plurals, so discovery is not needed.
fn resource(object: &Value) -> ApiResource {
    let api_version = object.text("/apiVersion").unwrap_or_default();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, object.text("/kind").unwrap_or_default()))
}

fn api(client: kube::Client, object: &Value) -> Api<DynamicObject> {
    // kubeadm gives a namespace to some objects that have none.
    let cluster_wide = object.text("/kind").is_some_and(|kind| kind.starts_with("Cluster"));
    dynamic(client, object.text("/metadata/namespace").filter(|_| !cluster_wide), &resource(object))
}

fn name(object: &Value) -> &str {
    object.text("/metadata/name").unwrap_or_default()
}

fn typed(object: &Value) -> Result<DynamicObject, Error> {
    serde_json::from_value(object.clone()).map_err(Error::lasting)
}

fn untyped(mut object: DynamicObject) -> Result<Value, Error> {
    object.metadata.managed_fields = None;
    serde_json::to_value(object).map_err(Error::lasting)
}

impl Cluster {
    /// The live object of this kind and name, or null.
    pub async fn object(&self, like: &Value) -> Result<Value, Error> {
        self.with_managers(like).await?.map_or(Ok(Value::Null), untyped)
    }

    pub(super) async fn with_managers(&self, like: &Value) -> Result<Option<DynamicObject>, Error> {
        self.read(|client| async move { api(client, like).get_opt(name(like)).await }).await
    }

    pub(super) async fn replace(&self, object: &Value) -> Result<(), Error> {
        let sent = &typed(object)?;
        let replace = |client| async move { api(client, object).replace(name(object), &as_upkeel(), sent).await };
        self.write(replace).await.map(drop)
    }

    /// The object as the API would store it in place of the live one. If that would be refused, it is left as it is.
    pub async fn with_defaults(&self, object: &Value) -> Result<Value, Error> {
        let sent = &typed(object)?;
        let tried = self.fail_over(None, WRITE_TIME, |client| async move {
            let dry_run = PostParams { dry_run: true, ..PostParams::default() };
            api(client, object).replace(name(object), &dry_run, sent).await
        });
        match tried.await {
            Ok(stored) => untyped(stored),
            Err(error) if error.passing => Err(error),
            Err(_) => Ok(object.clone()),
        }
    }

    /// Makes the change in the object as it is now. Says whether there was anything to change.
    pub async fn rewrite(&self, rewrite: &Rewrite) -> Result<bool, Error> {
        let like = rewrite.object();
        let live = self.object(like).await?;
        let next = rewrite.applied_to(&live);
        if next == live {
            return Ok(false);
        }
        let written = if next.is_null() {
            let delete = |client| async move { api(client, like).delete(name(like), &DeleteParams::default()).await };
            absent_is_none(self.write(delete).await).map(drop)
        } else if live.is_null() {
            let next = &typed(&next)?;
            self.write(|client| async move { api(client, like).create(&as_upkeel(), next).await }).await.map(drop)
        } else {
            self.replace(&next).await
        };
        // Somebody else got in between, so the merge must be made again.
        written.map(|()| true).map_err(Error::passing_on_conflict)
    }

    /// Until 1.31 kubeadm cannot be told to skip an addon, but it leaves them all alone while it sees an API server
    /// with another image. This pod looks like one. It is never scheduled, and nothing ever runs for it.
    pub async fn hold_addons(&self, pause: &str) -> Result<(), Error> {
        let pod = json!({
        "metadata": {"name": PLACEHOLDER, "labels": {"component": "kube-apiserver"}},
        "spec": {
            "schedulerName": "upkeel-never-schedules",
            "automountServiceAccountToken": false,
            "containers": [{"name": "kube-apiserver", "image": pause}],
        }});
        match self.send(Method::POST, PODS, &pod).await {
            Err(error) if error.code != Some(409) => return Err(error),
            _ => {}
        }
        // kubeadm waits for every pod with that label to be running.
        let running = json!({"status": {"phase": "Running"}});
        self.send(Method::PATCH, &format!("{PODS}/{PLACEHOLDER}/status"), &running).await.map(drop)
    }

    pub async fn release_addons(&self) -> Result<(), Error> {
        if self.get::<Pod>(Some(SYSTEM), PLACEHOLDER).await?.is_none() {
            return Ok(());
        }
        let delete = |client| async move {
            Api::<Pod>::namespaced(client, SYSTEM).delete(PLACEHOLDER, &DeleteParams::default().grace_period(0)).await
        };
        absent_is_none(self.write(delete).await).map(drop)
    }
}
