//! Admission webhooks and aggregated APIs: what the API server calls on.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Namespace, Service};
use kube::{
    ResourceExt,
    api::ListParams,
    core::{Selector, SelectorExt},
};
use rustls::pki_types::UnixTime;
use serde_json::Value;

use super::{Cluster, Endpoint, Error, pods, trimmed::Pod, webhook_trust};
use crate::model::{Answer, Json};

const CALL_TIME: Duration = Duration::from_secs(5);
const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

#[derive(Clone, Debug, serde::Serialize)]
pub struct Webhook {
    /// The path of the configuration that holds it.
    pub holder: String,
    pub name: String,
    spec: Value,
}

/// The one pod behind a webhook.
pub struct SolePod {
    pub name: String,
    pub node: String,
    /// The webhook is asked about that pod's own creation.
    pub is_guarded: bool,
}

impl Webhook {
    pub fn fails_closed(&self) -> bool {
        self.spec.text("/failurePolicy") != Some("Ignore")
    }

    /// The namespace and the name of its Service, unless it is called by URL.
    fn service(&self) -> Option<(&str, &str)> {
        self.spec.text("/clientConfig/service/namespace").zip(self.spec.text("/clientConfig/service/name"))
    }

    pub fn changes_pods(&self) -> bool {
        self.holder.contains("/mutatingwebhookconfigurations/") && self.sees_new_pods()
    }

    fn sees_new_pods(&self) -> bool {
        let has = |rule: &Value, list: &str, wanted: &[&str]| {
            rule.items(list).iter().filter_map(Value::as_str).any(|entry| entry == "*" || wanted.contains(&entry))
        };
        self.spec.items("/rules").iter().any(|rule| {
            has(rule, "/apiGroups", &[""])
                && has(rule, "/resources", &["pods", "*/*"])
                && has(rule, "/operations", &["CREATE"])
        })
    }

    /// A webhook with conditions may leave the pod out, so it does not count.
    fn judges(&self, pod: &Pod, namespace: &Namespace) -> bool {
        let selects = |field: &str, labels| {
            let written = serde_json::from_value(self.spec[field].clone()).unwrap_or_default();
            let written: k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector = written;
            Selector::try_from(written).is_ok_and(|selector| selector.matches(labels))
        };
        self.sees_new_pods()
            && self.spec.items("/matchConditions").is_empty()
            && selects("namespaceSelector", namespace.labels())
            && selects("objectSelector", pod.labels())
    }
}

impl Cluster {
    pub async fn webhooks(&self) -> Result<Vec<Webhook>, Error> {
        let mut webhooks = Vec::new();
        for kind in ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"] {
            for holder in self.items(&format!("{ADMISSION}/{kind}"), "").await? {
                for spec in holder.items("/webhooks") {
                    webhooks.push(Webhook {
                        holder: format!("{ADMISSION}/{kind}/{}", holder.text("/metadata/name").unwrap_or_default()),
                        name: spec.text("/name").unwrap_or_default().to_owned(),
                        spec: spec.clone(),
                    });
                }
            }
        }
        Ok(webhooks)
    }

    /// The versions of groups that another server provides, as `group/version`.
    pub async fn aggregated_apis(&self) -> Result<Vec<String>, Error> {
        let all = self.items("/apis/apiregistration.k8s.io/v1/apiservices", "").await?;
        let remote = all.iter().filter(|service| service.text("/spec/service/name").is_some());
        Ok(remote
            .filter_map(|api| Some(format!("{}/{}", api.text("/spec/group")?, api.text("/spec/version")?)))
            .collect())
    }

    /// Whether some API server reaches the webhook.
    pub async fn reaches(&self, webhook: &Webhook) -> bool {
        for endpoint in &self.endpoints {
            if endpoint.reach_webhook(webhook).await.is_ok() {
                return true;
            }
        }
        false
    }

    pub async fn sole_pod(&self, webhook: &Webhook) -> Result<Option<SolePod>, Error> {
        let Some((namespace, name)) = webhook.service() else { return Ok(None) };
        let service = self.get::<Service>(Some(namespace), name).await?;
        let Some(labels) = service.and_then(|service| service.spec?.selector) else { return Ok(None) };
        let filter = ListParams::default().labels_from(&Selector::from_iter(labels));
        let mut behind: Vec<Pod> = self.list(filter.fields(&format!("metadata.namespace={namespace}"))).await?;
        behind.retain(pods::is_ready);
        let [pod] = behind.as_slice() else { return Ok(None) };
        if pods::is_mirror(pod) || pods::daemon_set(pod).is_some() {
            return Ok(None);
        }
        let namespace = self.get::<Namespace>(None, namespace).await?.unwrap_or_default();
        let is_guarded = webhook.judges(pod, &namespace);
        Ok(Some(SolePod { name: pods::full_name(pod), node: pods::node_name(pod).into(), is_guarded }))
    }
}

impl Endpoint {
    /// Does from the control plane what its API server does to call the webhook, short of asking it anything.
    pub async fn reach_webhook(&self, webhook: &Webhook) -> Answer<()> {
        let (address, port, certified) = match webhook.service() {
            Some((namespace, name)) => {
                let port = webhook.spec.pointer("/clientConfig/service/port").and_then(Value::as_u64);
                let port = port.and_then(|port| port.try_into().ok()).unwrap_or(443);
                (self.reach_service(namespace, name, port).await?, port, format!("{name}.{namespace}.svc"))
            }
            None => {
                let url: http::Uri =
                    webhook.spec.text("/clientConfig/url").unwrap_or_default().parse().unwrap_or_default();
                let address = url.host().unwrap_or_default().trim_matches(['[', ']']);
                (address.to_owned(), url.port_u16().unwrap_or(443), address.to_owned())
            }
        };
        match self.certificates_at(&address, port, &certified).await {
            Ok(chain) => webhook_trust::judge(
                &chain,
                webhook.spec.text("/clientConfig/caBundle").unwrap_or_default(),
                &certified,
                UnixTime::now(),
            ),
            Err(_) if self.has_own_routing && webhook.service().is_some() => Ok(()),
            Err(why) => Err(why),
        }
    }

    /// Has this API server ask a pod behind the Service for `/`, and gives the Service's own address. Any answer of
    /// the pod's will do. The server proxies only to pods, and verifies no certificate there.
    async fn reach_service(&self, namespace: &str, name: &str, port: u16) -> Answer<String> {
        let services = format!("/api/v1/namespaces/{namespace}/services");
        let text = self.text(&format!("{services}/{name}"), CALL_TIME).await.map_err(|error| error.message)?;
        let spec = serde_json::from_str::<Service>(&text).ok().and_then(|service| service.spec).unwrap_or_default();
        if spec.selector.is_some()
            && let Err(error) = self.text(&format!("{services}/https:{name}:{port}/proxy/"), CALL_TIME).await
            && matches!(error.code, None | Some(502..=504))
        {
            return Err(error.message);
        }
        Ok(spec.external_name.or(spec.cluster_ip).unwrap_or_default())
    }

    pub async fn reach_api(&self, group_version: &str) -> Answer<()> {
        self.text(&format!("/apis/{group_version}"), CALL_TIME).await.map(drop).map_err(|error| error.message)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_webhook_judges_a_pod_that_its_rules_and_selectors_all_take_in() {
        let judges = |more: Value| {
            let mut spec = json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "operations": ["*"]}]});
            json_patch::merge(&mut spec, &more);
            let pod = serde_json::from_value(json!({"metadata": {"labels": {"app": "guard"}}})).unwrap();
            let namespace = serde_json::from_value(json!({"metadata": {"labels": {"team": "a"}}})).unwrap();
            Webhook { holder: String::new(), name: String::new(), spec }.judges(&pod, &namespace)
        };
        assert!(judges(json!({})));
        assert!(judges(json!({"namespaceSelector": {"matchLabels": {"team": "a"}}})));
        let unless = |key, value| json!({"matchExpressions": [{"key": key, "operator": "NotIn", "values": [value]}]});
        assert!(!judges(json!({"namespaceSelector": unless("team", "a")})));
        assert!(!judges(json!({"objectSelector": unless("app", "guard")})));
        assert!(!judges(json!({"rules": [{"apiGroups": ["apps"], "resources": ["*"], "operations": ["*"]}]})));
        assert!(!judges(json!({"matchConditions": [{"name": "a", "expression": "false"}]})));
    }
}
