//! The workloads that are clients of the API, and which of their pods may be restarted.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kube::api::ListParams;
use serde_json::Value;

use super::{
    Cluster, Error, Pod,
    drain::Rules,
    pods::{self, Fate},
    replicas::workload_name,
    surge,
};
use crate::model::{Answer, Json};

const PAGE: usize = 100;

/// A Deployment or a StatefulSet whose service account has been given a role.
pub struct Controller {
    /// As `namespace/name`.
    pub name: String,
    namespace: String,
    account: String,
    /// Labels that all its pods have, as a selector.
    labels: String,
    replicas: usize,
    /// Its pods have no volume or host port of their own.
    is_stateless: bool,
}

fn controller(workload: &Value) -> Option<Controller> {
    let (namespace, spec) = (workload.text("/metadata/namespace")?, workload.pointer("/spec/template/spec")?);
    let replicas = usize::try_from(workload.pointer("/spec/replicas")?.as_u64()?).ok().filter(|count| *count > 0)?;
    let labels = workload.pointer("/spec/selector/matchLabels").and_then(Value::as_object).into_iter().flatten();
    let labels: Vec<String> = labels.filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?))).collect();
    Some(Controller {
        name: format!("{namespace}/{}", workload.text("/metadata/name")?),
        namespace: namespace.into(),
        account: format!("{namespace}/{}", spec.text("/serviceAccountName").unwrap_or("default")),
        labels: labels.join(","),
        replicas,
        is_stateless: surge::shared_claims(spec).is_some_and(|claims| claims.is_empty())
            && workload.items("/spec/volumeClaimTemplates").is_empty(),
    })
}

/// The service accounts that a binding names, as `namespace/name`.
fn accounts(binding: &Value) -> Vec<String> {
    let named = |subject: &Value| {
        let namespace = subject.text("/namespace").or(binding.text("/metadata/namespace"))?;
        Some(format!("{namespace}/{}", subject.text("/name")?))
    };
    let subjects = binding.items("/subjects").iter();
    subjects.filter(|subject| subject.text("/kind") == Some("ServiceAccount")).filter_map(named).collect()
}

impl Cluster {
    pub async fn controllers(&self) -> Result<Vec<Controller>, Error> {
        let mut bound = BTreeSet::new();
        for kind in ["clusterrolebindings", "rolebindings"] {
            let path = format!("/apis/rbac.authorization.k8s.io/v1/{kind}");
            bound.extend(self.large_items(&path, "", PAGE, accounts).await?.concat());
        }
        let mut found = Vec::new();
        for kind in ["deployments", "statefulsets"] {
            let all = self.large_items(&format!("/apis/apps/v1/{kind}"), "", PAGE, controller).await?;
            found.extend(all.into_iter().flatten().filter(|controller| bound.contains(&controller.account)));
        }
        Ok(found)
    }

    pub async fn pods_of_controller(&self, controller: &Controller) -> Result<Vec<Pod>, Error> {
        let filter = ListParams::default().fields(&format!("metadata.namespace={}", controller.namespace));
        let mut all: Vec<Pod> = self.list(filter.labels(&controller.labels)).await?;
        all.retain(|pod| !pods::is_finished(pod) && workload_name(pod) == controller.name);
        Ok(all)
    }

    pub async fn take_back_pods_of(&self, controller: &Controller) -> Result<(), Error> {
        self.take_back(&self.pods_of_controller(controller).await?).await
    }

    /// One of its pods that a drain would evict at once, or why none is to be restarted.
    pub async fn replica_to_restart(
        &self,
        controller: &Controller,
        own: &[Pod],
        rules: &Rules,
    ) -> Result<Answer<Pod>, Error> {
        let Some(pod) = own.first().filter(|_| own.len() == controller.replicas && own.iter().all(pods::is_ready))
        else {
            return Ok(Err("not all its replicas are ready".into()));
        };
        self.wanted_replicas(pod).await?;
        let exemptions = self.exemptions().await?;
        Ok(match pods::fate(pod, &exemptions) {
            _ if !controller.is_stateless => Err("its pods have a volume or a host port of their own".into()),
            _ if pods::hold(pod, &exemptions, Timestamp::now()).is_some() => Err("its pods are marked to stay".into()),
            Fate::Stays => Err("drain.leave selects its pods".into()),
            Fate::Goes { emptydir: true, .. } if !rules.delete_emptydir_data.covers(&controller.name) => {
                Err("its pods have an emptyDir, which needs drain.delete_emptydir_data".into())
            }
            Fate::Goes { .. } => Ok(pod.clone()),
        })
    }

    pub async fn is_a_webhooks_only_pod(&self, pod: &Pod) -> Result<bool, Error> {
        for webhook in self.webhooks().await?.iter().filter(|webhook| webhook.fails_closed()) {
            if self.sole_pod(webhook).await?.is_some_and(|sole| sole.name == pods::full_name(pod)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_binding_names_its_own_namespaces_account_unless_it_says_otherwise() {
        let subjects = json!([
            {"kind": "ServiceAccount", "name": "a"},
            {"kind": "ServiceAccount", "name": "b", "namespace": "other"},
            {"kind": "Group", "name": "system:serviceaccounts"},
        ]);
        assert_eq!(accounts(&json!({"metadata": {"namespace": "own"}, "subjects": subjects})), ["own/a", "other/b"]);
    }

    #[test]
    fn a_workload_with_a_claim_is_not_stateless() {
        let is_stateless = |claims: Value| {
            let spec = json!({"replicas": 1, "template": {"spec": {}}, "volumeClaimTemplates": claims});
            controller(&json!({"metadata": {"namespace": "n", "name": "db"}, "spec": spec})).unwrap().is_stateless
        };
        assert!(is_stateless(json!([])) && !is_stateless(json!([{}])));
    }
}
