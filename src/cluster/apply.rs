//! Server-side apply, and waiting for what was applied.

use kube::{
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
    discovery::{self, Scope},
};
use serde_json::Value;

use super::{Cluster, Error, MANAGER, Pending, absent_is_none, dynamic};
use crate::{facts::Unapplied, model::Json};

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.text(pointer).unwrap_or_default()
}

/// `Deployment kube-system/coredns`.
pub fn describe(object: &Value) -> String {
    let kind = text(object, "/kind");
    let name = text(object, "/metadata/name");
    match text(object, "/metadata/namespace") {
        "" => format!("{kind} {name}"),
        namespace => format!("{kind} {namespace}/{name}"),
    }
}

/// Where an object lives in the API.
struct Address<'a> {
    resource: ApiResource,
    namespace: Option<&'a str>,
    name: &'a str,
}

impl Cluster {
    async fn address<'a>(&self, object: &'a Value) -> Result<Address<'a>, Error> {
        let api_version = text(object, "/apiVersion");
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let kind = &GroupVersionKind::gvk(group, version, text(object, "/kind"));
        let found = self.read(|client| async move {
            match discovery::pinned_kind(&client, kind).await {
                Err(kube::Error::Discovery(_)) => Ok(None),
                found => found.map(Some),
            }
        });
        // Its definition may have been applied a moment ago.
        let unserved = || Error::passing(format!("the API does not serve {} in {api_version}", kind.kind));
        let (resource, capabilities) = absent_is_none(found.await)?.flatten().ok_or_else(unserved)?;
        let namespace = Some(text(object, "/metadata/namespace")).filter(|name| !name.is_empty()).unwrap_or("default");
        Ok(Address {
            resource,
            namespace: (capabilities.scope == Scope::Namespaced).then_some(namespace),
            name: text(object, "/metadata/name"),
        })
    }

    async fn live(&self, at: &Address<'_>) -> Result<Option<DynamicObject>, Error> {
        self.read(|client| async move { dynamic(client, at.namespace, &at.resource).get_opt(at.name).await }).await
    }

    /// Applies an object. Returns the conflict, if fields had to be taken over from somebody else.
    pub async fn apply(&self, object: &Value) -> Result<Option<String>, Error> {
        let at = &self.address(object).await?;
        let send = |force: bool| {
            self.write(move |client| async move {
                let parameters = PatchParams { force, ..PatchParams::apply(MANAGER) };
                dynamic(client, at.namespace, &at.resource).patch(at.name, &parameters, &Patch::Apply(object)).await
            })
        };
        match send(false).await {
            Err(error) if error.code == Some(409) => send(true).await.map(|_| Some(error.message)),
            result => result.map(|_| None),
        }
    }

    /// Finds out by a dry run whether applying would change anything. An object that cannot be tried counts as changing.
    pub async fn unapplied(&self, object: &Value) -> Option<Unapplied> {
        let differs = async {
            let at = &self.address(object).await?;
            let Some(live) = self.live(at).await? else { return Ok(true) };
            let tried = self.read(|client| async move {
                let parameters = PatchParams::apply(MANAGER).dry_run();
                dynamic(client, at.namespace, &at.resource).patch(at.name, &parameters, &Patch::Apply(object)).await
            });
            let essence = |mut object: DynamicObject| {
                if let Some(fields) = object.data.as_object_mut() {
                    fields.remove("status");
                }
                (object.metadata.labels, object.metadata.annotations, object.data)
            };
            Ok::<_, Error>(essence(tried.await?) != essence(live))
        };
        let conflict = match differs.await {
            Ok(false) => return None,
            Ok(true) => None,
            Err(error) => (error.code == Some(409)).then_some(error.message),
        };
        Some(Unapplied { object: describe(object), conflict })
    }

    /// Waits for a workload to roll out, as `kubectl rollout status` does. Other kinds have nothing to wait for.
    pub async fn rolled_out(&self, object: &Value) -> Result<Pending, Error> {
        let kind = text(object, "/kind");
        if text(object, "/apiVersion") != "apps/v1" || !matches!(kind, "Deployment" | "DaemonSet" | "StatefulSet") {
            return Ok(None);
        }
        let pending = match self.live(&self.address(object).await?).await? {
            Some(live) => rollout(kind, live.metadata.generation.unwrap_or(0), &live.data),
            None => Some("it does not exist".into()),
        };
        Ok(pending.map(|why| format!("waiting for {}: {why}", describe(object))))
    }
}

pub(super) fn rollout(kind: &str, generation: i64, live: &Value) -> Pending {
    let number = |pointer: &str| live.pointer(pointer).and_then(Value::as_i64).unwrap_or(0);
    if number("/status/observedGeneration") < generation {
        return Some("its controller has not seen the change".into());
    }
    let is_daemon_set = kind == "DaemonSet";
    let wanted = number(if is_daemon_set { "/status/desiredNumberScheduled" } else { "/spec/replicas" });
    let updated = number(if is_daemon_set { "/status/updatedNumberScheduled" } else { "/status/updatedReplicas" });
    let available = number(if is_daemon_set { "/status/numberAvailable" } else { "/status/availableReplicas" });
    let has_old_pods = !is_daemon_set && number("/status/replicas") > wanted;
    let to_update = match text(live, "/spec/updateStrategy/type") {
        "OnDelete" => 0,
        _ => wanted - number("/spec/updateStrategy/rollingUpdate/partition"),
    };
    (updated < to_update || available < wanted || has_old_pods)
        .then(|| format!("{updated} of {wanted} pods are updated and {available} available"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rollout_is_over_only_when_the_old_pods_are_gone() {
        let status = |replicas| {
            json!({"spec": {"replicas": 2},
                   "status": {"observedGeneration": 5, "replicas": replicas, "updatedReplicas": 2, "availableReplicas": 2}})
        };
        assert_eq!(rollout("Deployment", 5, &status(2)), None);
        assert!(rollout("Deployment", 5, &status(3)).is_some());
        assert!(rollout("Deployment", 6, &status(2)).is_some());
    }
}
