//! The control plane's static pods, as their kubelets report them.

use std::collections::BTreeMap;

use futures::future::join_all;
use k8s_openapi::api::core::v1;
use kube::{ResourceExt, api::ListParams};
use serde_json::json;

use super::{Cluster, Endpoint, Error, SYSTEM, pods, trimmed::Pod};
use crate::facts::{Component, HttpProbe};

/// Mirror pods by Node and component.
pub type Components = BTreeMap<String, BTreeMap<String, Component>>;

impl Cluster {
    /// A kubelet probes only every ten seconds, and calls a pod unready meanwhile, after its start or the kubelet's own.
    /// Here such a pod is ready if the kubelet would find it so by probing now.
    pub async fn components(&self) -> Result<Components, Error> {
        let judge = async |pod: Pod| {
            let ready = pods::is_ready(&pod) || self.passes_its_probes(&pod).await;
            (pod, ready)
        };
        Ok(by_node(join_all(self.mirror_pods().await?.into_iter().map(judge)).await))
    }

    /// As `kubectl get pods` shows them.
    pub async fn components_as_reported(&self) -> Result<Components, Error> {
        let judge = |pod: Pod| {
            let ready = pods::is_ready(&pod);
            (pod, ready)
        };
        Ok(by_node(self.mirror_pods().await?.into_iter().map(judge).collect()))
    }

    async fn mirror_pods(&self) -> Result<Vec<Pod>, Error> {
        let filter = ListParams::default().labels("tier=control-plane").fields(&format!("metadata.namespace={SYSTEM}"));
        let mut all = self.list::<Pod>(filter).await?;
        all.retain(pods::is_mirror);
        Ok(all)
    }

    /// Any doubt leaves the judgement to the kubelet.
    async fn passes_its_probes(&self, pod: &Pod) -> bool {
        let Some(started) = awaiting_probes_since(pod) else { return false };
        let is_its_host = |endpoint: &&Endpoint| endpoint.node.as_deref() == Some(pods::node_name(pod));
        let Some(endpoint) = self.endpoints.iter().find(is_its_host) else { return false };
        let name = pod.name_any();
        let (Ok(Some(whole)), Ok(now)) = tokio::join!(self.get::<v1::Pod>(Some(SYSTEM), &name), endpoint.now()) else {
            return false;
        };
        let Some(probes) = HttpProbe::enough_at(&json!(whole), now.saturating_sub(started)) else { return false };
        join_all(probes.iter().map(|probe| endpoint.probe_beside(probe))).await.iter().all(Result::is_ok)
    }
}

fn by_node(judged: Vec<(Pod, bool)>) -> Components {
    let mut components = Components::new();
    for (pod, ready) in judged {
        let Some(name) = pod.labels().get("component") else { continue };
        let component = Component { image: pods::image(&pod).into(), ready };
        components.entry(pods::node_name(&pod).into()).or_default().insert(name.clone(), component);
    }
    components
}

/// When its one container started, by its host's clock, if that is running and its kubelet does not call it ready.
fn awaiting_probes_since(pod: &Pod) -> Option<i64> {
    let status = pod.status.as_ref().filter(|_| !pods::is_leaving(pod))?;
    let [container] = status.container_statuses.as_deref()? else { return None };
    let started = container.state.as_ref()?.running.as_ref()?.started_at.as_ref()?;
    let readiness = status.conditions.as_ref()?.iter().find(|condition| condition.type_ == "ContainersReady")?;
    (readiness.status == "False").then(|| started.0.as_second())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_running_container_is_probed_in_its_kubelets_place() {
        let since = |state, containers_ready: &str| {
            let condition = json!({"type": "ContainersReady", "status": containers_ready});
            let status = json!({"conditions": [condition], "containerStatuses": [{"state": state}]});
            awaiting_probes_since(&serde_json::from_value(json!({"status": status})).unwrap())
        };
        let running = || json!({"running": {"startedAt": "1970-01-01T00:01:40Z"}});
        assert_eq!(since(running(), "False"), Some(100));
        // It is between two crashes, or on a Node that has gone silent.
        assert_eq!(since(json!({"waiting": {"reason": "CrashLoopBackOff"}}), "False"), None);
        assert_eq!(since(running(), "True"), None);
    }
}
