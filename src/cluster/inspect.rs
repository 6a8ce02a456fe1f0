//! Reads what the checks need to know about the cluster. Its dry runs change nothing.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{ConfigMap, Pod},
};
use kube::api::{ApiResource, DynamicObject, PostParams};
use serde_json::{Value, json};

use super::{Cluster, Error, SYSTEM, WRITE_TIME, dynamic, metrics};
use crate::{
    facts::{DeprecatedApi, KubeadmConfigMaps},
    model::{Answer, Version},
};

impl Cluster {
    pub async fn settings(&self) -> Result<KubeadmConfigMaps, Error> {
        let map = |name| self.get::<ConfigMap>(Some(SYSTEM), name);
        let (cluster, kubelet, proxy, dns) =
            tokio::try_join!(self.configuration(), map("kubelet-config"), map("kube-proxy"), map("coredns"))?;
        let mut settings = KubeadmConfigMaps { cluster, ..KubeadmConfigMaps::default() };
        let parse =
            |map: &ConfigMap, key: &str| -> Option<Value> { serde_saphyr::from_str(map.data.as_ref()?.get(key)?).ok() };
        let kubelet = kubelet.and_then(|map| parse(&map, "kubelet"));
        settings.kubelet =
            kubelet.ok_or_else(|| Error::lasting("the kubelet-config ConfigMap is missing or is not YAML"))?;
        for (addon, map) in [("kube-proxy", proxy), ("coredns", dns)] {
            let Some(map) = map else { continue };
            settings.addon_configmaps.insert(addon.into());
            settings.proxy = parse(&map, "config.conf").unwrap_or(settings.proxy);
        }
        Ok(settings)
    }

    /// Each API server counts only the requests that it has seen since it started.
    pub async fn deprecated_apis(&self) -> BTreeMap<String, Answer<Vec<DeprecatedApi>>> {
        let ask = self.endpoints.iter().map(|endpoint| async {
            let metrics = endpoint.text("/metrics", WRITE_TIME).await;
            (endpoint.host.clone(), metrics.map(|text| deprecated(&text)).map_err(|error| error.message))
        });
        join_all(ask).await.into_iter().collect()
    }

    /// The feature gates that the first API server to answer calls alpha.
    pub async fn alpha_gates(&self) -> Option<BTreeSet<String>> {
        for endpoint in &self.endpoints {
            if let Ok(text) = endpoint.text("/metrics", WRITE_TIME).await {
                let gates = metrics::samples(&text, "kubernetes_feature_enabled");
                let alpha = gates.filter(|gate| gate.label("stage") == Some("ALPHA"));
                return Some(alpha.filter_map(|gate| gate.label("name")).map(String::from).collect());
            }
        }
        None
    }

    /// Dry-runs a Job like kubeadm's health check, and its pod. `Some` is why one is refused.
    pub async fn admission(&self, pause: &str) -> Result<Option<String>, Error> {
        let metadata = json!({"generateName": "upgrade-health-check-", "namespace": SYSTEM});
        let spec = json!({
            "restartPolicy": "Never",
            "securityContext": {"runAsUser": 999, "runAsGroup": 999, "runAsNonRoot": true},
            "tolerations": [{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}],
            "containers": [{"name": "upgrade-health-check", "image": pause, "args": ["-v"]}],
        });
        let objects = [
            (ApiResource::erase::<Job>(&()), json!({"backoffLimit": 0, "template": {"spec": spec}})),
            (ApiResource::erase::<Pod>(&()), spec),
        ];
        for (resource, spec) in &objects {
            let object =
                json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, "spec": spec});
            let object: &DynamicObject = &serde_json::from_value(object).map_err(Error::lasting)?;
            let tried = self.fail_over(None, WRITE_TIME, |client| async move {
                let dry_run = PostParams { dry_run: true, ..PostParams::default() };
                match dynamic(client, Some(SYSTEM), resource).create(&dry_run, object).await {
                    // Another server would call the same webhook.
                    Err(kube::Error::Api(status)) if status.message.contains("webhook") => Ok(Some(status.message)),
                    result => result.map(|_| None),
                }
            });
            match tried.await {
                Ok(None) => {}
                Err(error) if error.passing => return Err(error),
                Ok(Some(message)) | Err(Error { message, .. }) => return Ok(Some(message)),
            }
        }
        Ok(None)
    }
}

fn deprecated(text: &str) -> Vec<DeprecatedApi> {
    let to_be_removed = |sample: metrics::Sample| {
        let removed_in = Version::of_minor(sample.label("removed_release")?)?;
        let api = format!("{}/{} {}", sample.label("group")?, sample.label("version")?, sample.label("resource")?);
        Some(DeprecatedApi { api: api.trim_start_matches('/').into(), removed_in })
    };
    metrics::samples(text, "apiserver_requested_deprecated_apis").filter_map(to_be_removed).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_metric_of_deprecated_apis() {
        let line = |release| {
            format!(
                r#"apiserver_requested_deprecated_apis{{group="a.io",removed_release="{release}",resource="things",subresource="",version="v1beta3"}} 1"#
            )
        };
        let found = deprecated(&line("1.32")).remove(0);
        assert_eq!((found.api.as_str(), found.removed_in), ("a.io/v1beta3 things", Version::new(1, 32, 0)));
        assert!(deprecated(&line("")).is_empty());
    }
}
