//! The control plane's static pods, as their kubelets report them.

use std::collections::BTreeMap;

use futures::future::join_all;
use k8s_openapi::api::core::v1;
use kube::{ResourceExt, api::ListParams};
use serde_json::json;

use super::{Cluster, Endpoint, Error, SYSTEM, pods, trimmed::Pod};
use crate::facts::{Component, HttpProbe};

/// Longer than kubeadm's probes leave a new container alone.
const SETTLED_SECONDS: i64 = 20;

/// Mirror pods by Node and component.
pub type Components = BTreeMap<String, BTreeMap<String, Component>>;

impl Cluster {
    /// A kubelet that restarts calls its pods unready until it has probed them again, which takes it up to 20 s.
    /// Here such a pod is ready if it passes those same probes now.
    pub async fn components(&self) -> Result<Components, Error> {
        let judge = async |pod: Pod| {
            let ready = pods::is_ready(&pod) || (awaits_its_probes(&pod) && self.passes_its_probes(&pod).await);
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
        let is_its_host = |endpoint: &&Endpoint| endpoint.node.as_deref() == Some(pods::node_name(pod));
        let Some(endpoint) = self.endpoints.iter().find(is_its_host) else { return false };
        let Ok(Some(whole)) = self.get::<v1::Pod>(Some(SYSTEM), &pod.name_any()).await else { return false };
        let Some(probes) = HttpProbe::all_of(&json!(whole)) else { return false };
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

/// Whether the pod became unready while its one container ran on. Both times are from its kubelet's clock.
fn awaits_its_probes(pod: &Pod) -> bool {
    let ran_for = || {
        let status = pod.status.as_ref()?;
        let [container] = status.container_statuses.as_deref()? else { return None };
        let started = container.state.as_ref()?.running.as_ref()?.started_at.as_ref()?;
        let readiness = status.conditions.as_ref()?.iter().find(|condition| condition.type_ == "ContainersReady")?;
        let unready = readiness.last_transition_time.as_ref().filter(|_| readiness.status == "False")?;
        Some(unready.0.as_second() - started.0.as_second())
    };
    !pods::is_leaving(pod) && ran_for() >= Some(SETTLED_SECONDS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_container_that_has_run_on_is_probed_in_its_kubelets_place() {
        let at = |second: i64| jiff::Timestamp::from_second(second).unwrap();
        let awaits = |state, containers_ready: &str, since| {
            let condition =
                json!({"type": "ContainersReady", "status": containers_ready, "lastTransitionTime": at(since)});
            let status = json!({"conditions": [condition], "containerStatuses": [{"state": state}]});
            awaits_its_probes(&serde_json::from_value(json!({"status": status})).unwrap())
        };
        let running = || json!({"running": {"startedAt": at(100)}});
        assert!(awaits(running(), "False", 160));
        // It has just started, has restarted since, is between two crashes, or is on a Node that has gone silent.
        assert!(!awaits(running(), "False", 105));
        assert!(!awaits(running(), "False", 60));
        assert!(!awaits(json!({"waiting": {"reason": "CrashLoopBackOff"}}), "False", 160));
        assert!(!awaits(running(), "True", 160));
    }
}
