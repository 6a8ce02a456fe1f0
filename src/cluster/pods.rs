//! What kind of pod a pod is. The rules for a drain are kubectl's.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::{
    api::{
        apps::v1::DaemonSet,
        core::v1::{Node, PodCondition},
    },
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{ResourceExt, api::ListParams};

use super::{
    Cluster, Error,
    storage::operators,
    surge,
    trimmed::{ContainerStatus, Pod},
    view::Store,
};
use crate::{
    facts::{COMPONENTS, Hold},
    model::labels::PodRules,
};

const JUST_RESTARTED_SECONDS: i64 = 90;
/// The kubelet forgets a container's crashes once it has run this long. One that a reboot ended is no crash loop.
const STEADY_SECONDS: i64 = 600;

/// What a drain does with a pod.
#[derive(Debug, PartialEq, Eq)]
pub enum Fate {
    Stays,
    /// It is evicted, if the `[drain]` settings that it needs are on.
    Goes {
        emptydir: bool,
        unmanaged: bool,
    },
}

/// What a pod's fate depends on, beside the pod.
#[derive(Default)]
pub struct Exemptions {
    /// The `namespace/name` of every DaemonSet.
    daemon_sets: BTreeSet<String>,
    rules: PodRules,
}

pub fn fate(pod: &Pod, exemptions: &Exemptions) -> Fate {
    if is_mirror(pod) || exemptions.rules.leave.matches(pod.labels()) {
        return Fate::Stays;
    }
    if is_finished(pod) {
        return Fate::Goes { emptydir: false, unmanaged: false };
    }
    let daemon_set = daemon_set(pod);
    if daemon_set.as_ref().is_some_and(|name| exemptions.daemon_sets.contains(name)) {
        return Fate::Stays;
    }
    // It goes only once it has finished.
    if exemptions.rules.wait_for.matches(pod.labels()) {
        return Fate::Goes { emptydir: false, unmanaged: false };
    }
    let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    Fate::Goes {
        emptydir: volumes.any(|volume| volume.empty_dir.is_some() && !operators::is_scratch(pod, &volume.name)),
        unmanaged: daemon_set.is_some() || controller(pod).is_none(),
    }
}

/// Why a drain gives the pod time to finish, if it does.
pub fn hold(pod: &Pod, exemptions: &Exemptions, now: Timestamp) -> Option<Hold> {
    if is_finished(pod) || is_leaving(pod) || fate(pod, exemptions) == Fate::Stays {
        None
    } else if exemptions.rules.wait_for.matches(pod.labels()) {
        Some(Hold::WaitFor)
    } else if is_marked_to_stay(pod, now) {
        Some(Hold::Marked)
    } else {
        // Evicting a pod that has yet to start counts against the Job's backoffLimit too.
        super::replicas::is_batch(pod).then_some(Hold::Job)
    }
}

/// The cluster autoscaler's and Karpenter's annotations. Karpenter's may give a time from the pod's start.
fn is_marked_to_stay(pod: &Pod, now: Timestamp) -> bool {
    let annotation = |key: &str| pod.annotations().get(key).map_or("", String::as_str);
    let started = pod.status.as_ref().and_then(|status| status.start_time.as_ref());
    let age = started.map_or(0, |time| now.as_second().abs_diff(time.0.as_second()));
    let disruption = annotation("karpenter.sh/do-not-disrupt");
    annotation("cluster-autoscaler.kubernetes.io/safe-to-evict") == "false"
        || annotation("karpenter.sh/do-not-evict") == "true"
        || disruption == "true"
        || humantime::parse_duration(disruption).is_ok_and(|time| age < time.as_secs())
}

pub fn full_name(object: &impl ResourceExt) -> String {
    format!("{}/{}", object.namespace().unwrap_or_default(), object.name_any())
}

/// A pod that a drain has released from its ReplicaSet still counts as that ReplicaSet's.
pub fn controller(pod: &Pod) -> Option<&OwnerReference> {
    let owners = || pod.owner_references().iter();
    let released_from = || owners().find(|owner| owner.kind == "ReplicaSet" && surge::is_released(pod));
    owners().find(|owner| owner.controller == Some(true)).or_else(released_from)
}

pub fn daemon_set(pod: &Pod) -> Option<String> {
    let owner = controller(pod).filter(|owner| owner.kind == "DaemonSet" && owner.api_version == "apps/v1")?;
    Some(format!("{}/{}", pod.namespace().unwrap_or_default(), owner.name))
}

pub fn is_mirror(pod: &Pod) -> bool {
    pod.annotations().contains_key("kubernetes.io/config.mirror")
}

/// The mirror of a static pod that is not kubeadm's, such as kube-vip or a local proxy.
pub fn is_other_static(pod: &Pod) -> bool {
    let component = pod.labels().get("component").map(String::as_str);
    is_mirror(pod) && !component.is_some_and(|name| name == "etcd" || COMPONENTS.contains(&name))
}

pub fn is_finished(pod: &Pod) -> bool {
    matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
}

pub fn is_running(pod: &Pod) -> bool {
    !is_leaving(pod) && pod.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Running")
}

pub fn is_leaving(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_some()
}

fn readiness(pod: &Pod) -> Option<&PodCondition> {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.find(|condition| condition.type_ == "Ready" && condition.status == "True")
}

pub fn is_ready(pod: &Pod) -> bool {
    !is_leaving(pod) && readiness(pod).is_some()
}

pub fn ready_since(pod: &Pod) -> Option<Timestamp> {
    Timestamp::from_second(readiness(pod)?.last_transition_time.as_ref()?.0.as_second()).ok()
}

pub fn is_unschedulable(pod: &Pod) -> bool {
    let Some(status) = pod.status.as_ref().filter(|status| status.nominated_node_name.is_none()) else { return false };
    status.conditions.iter().flatten().any(|condition| condition.reason.as_deref() == Some("Unschedulable"))
}

/// Whether a container keeps dying. Such a pod is Ready for a moment after each restart.
pub fn is_crash_looping(pod: &Pod, now: Timestamp) -> bool {
    containers(pod).any(|container| {
        let running = container.state.as_ref().and_then(|state| state.running.as_ref());
        let Some(restarted) = running.and_then(|running| running.started_at.as_ref()) else { return false };
        let last_run = container.last_state.as_ref().and_then(|state| state.terminated.as_ref());
        let lasted = last_run
            .and_then(|run| Some(run.finished_at.as_ref()?.0.as_second() - run.started_at.as_ref()?.0.as_second()));
        container.restart_count >= 2
            && now.as_second() - restarted.0.as_second() <= JUST_RESTARTED_SECONDS
            && lasted.is_none_or(|seconds| seconds < STEADY_SECONDS)
    })
}

/// The pod's name, with the likeliest reason that it is not ready.
pub fn trouble(pod: &Pod) -> String {
    let status = pod.status.clone().unwrap_or_default();
    let waiting = containers(pod).find_map(|container| container.state.as_ref()?.waiting.as_ref()?.reason.clone());
    let unscheduled = status.conditions.iter().flatten().find(|c| c.type_ == "PodScheduled" && c.status == "False");
    match waiting.or_else(|| unscheduled?.message.clone()) {
        Some(reason) => format!("{} ({reason})", full_name(pod)),
        None => full_name(pod),
    }
}

/// The state of each container, with the init containers first.
pub fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status
        .iter()
        .flat_map(|status| status.init_container_statuses.iter().chain(&status.container_statuses))
        .flatten()
}

pub fn node_name(pod: &Pod) -> &str {
    pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).unwrap_or_default()
}

pub fn image(pod: &Pod) -> &str {
    pod.spec.as_ref().and_then(|spec| spec.containers.first()?.image.as_deref()).unwrap_or_default()
}

pub fn node_is_ready(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

pub fn node_is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().and_then(|spec| spec.unschedulable) == Some(true)
}

impl Cluster {
    pub async fn pods_on(&self, node: &str) -> Result<Vec<Pod>, Error> {
        self.list(ListParams::default().fields(&format!("spec.nodeName={node}"))).await
    }

    pub async fn pods_in(&self, namespace: &str) -> Result<Vec<Pod>, Error> {
        self.list(ListParams::default().fields(&format!("metadata.namespace={namespace}"))).await
    }

    /// As of now.
    pub async fn exemptions(&self) -> Result<Exemptions, Error> {
        Ok(self.exemptions_among(&*self.view.daemon_sets.current(self).await?))
    }

    pub(super) fn exemptions_among(&self, daemon_sets: &Store<DaemonSet>) -> Exemptions {
        let daemon_sets = daemon_sets.all().map(full_name).collect();
        Exemptions { daemon_sets, rules: self.pod_rules.get().cloned().unwrap_or_default() }
    }

    /// The Nodes that are not Ready now.
    pub async fn nodes_down(&self) -> Result<BTreeSet<String>, Error> {
        let nodes = self.view.nodes.current(self).await?;
        Ok(nodes.all().filter(|node| !node_is_ready(node)).map(ResourceExt::name_any).collect())
    }

    pub async fn ready_nodes(&self) -> Result<BTreeSet<String>, Error> {
        let nodes = self.view.nodes.current(self).await?;
        Ok(nodes.all().filter(|node| node_is_ready(node)).map(ResourceExt::name_any).collect())
    }

    pub async fn node(&self, name: &str) -> Result<Node, Error> {
        self.get(None, name).await?.ok_or_else(|| Error::lasting(format!("the Node {name} no longer exists")))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::labels::{self, Selectors};

    fn fate_of(owner: Option<(&str, &str)>, more: Value) -> Fate {
        let owners = owner.map(|(kind, name)| json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "u", "controller": true}]));
        let mut pod =
            json!({"metadata": {"namespace": "n", "ownerReferences": owners, "annotations": more["annotations"]}});
        pod["spec"] = json!({"containers": [], "volumes": more["volumes"]});
        pod["status"] = json!({"phase": more["phase"]});
        fate(
            &serde_json::from_value(pod).unwrap(),
            &Exemptions { daemon_sets: ["n/agent".to_owned()].into(), ..Exemptions::default() },
        )
    }

    #[test]
    fn work_in_progress_is_held_and_the_inventory_comes_first() {
        let select = |text| Selectors(vec![labels::parse(text).unwrap()]);
        let rules = PodRules { leave: select("app=agent"), wait_for: select("app=nightly"), no_surge: false };
        let exemptions = Exemptions { rules, ..Exemptions::default() };
        let hold_of = |api: &str, app: &str, annotations: Value, phase: &str| {
            let owners = json!([{"apiVersion": api, "kind": "K", "name": "o", "uid": "u", "controller": true}]);
            let metadata = json!({"ownerReferences": owners, "labels": {"app": app}, "annotations": annotations});
            let pod = json!({"metadata": metadata, "status": {"phase": phase, "startTime": Timestamp::UNIX_EPOCH}});
            hold(&serde_json::from_value(pod).unwrap(), &exemptions, Timestamp::from_second(600).unwrap())
        };
        let of_job = |app, phase| hold_of("batch/v1", app, json!({}), phase);
        assert_eq!([of_job("a", "Running"), of_job("a", "Succeeded")], [Some(Hold::Job), None]);
        assert_eq!([of_job("nightly", "Running"), of_job("agent", "Running")], [Some(Hold::WaitFor), None]);
        let is_held = |key: &str, value| hold_of("apps/v1", "a", json!({key: value}), "Running") == Some(Hold::Marked);
        let autoscaler = |value| is_held("cluster-autoscaler.kubernetes.io/safe-to-evict", value);
        assert_eq!(["false", "true"].map(autoscaler), [true, false]);
        let karpenter = |value| is_held("karpenter.sh/do-not-disrupt", value);
        assert_eq!(["true", "false", "1h", "5m"].map(karpenter), [true, false, true, false]);
    }

    #[test]
    fn the_rules_are_kubectls() {
        let goes = |emptydir, unmanaged| Fate::Goes { emptydir, unmanaged };
        let scratch = json!({"volumes": [{"name": "v", "emptyDir": {}}]});
        assert_eq!(fate_of(Some(("ReplicaSet", "web")), json!({})), goes(false, false));
        assert_eq!(fate_of(Some(("ReplicaSet", "web")), scratch.clone()), goes(true, false));
        assert_eq!(fate_of(Some(("DaemonSet", "agent")), scratch.clone()), Fate::Stays);
        assert_eq!(fate_of(Some(("DaemonSet", "deleted")), json!({})), goes(false, true));
        assert_eq!(fate_of(None, scratch.clone()), goes(true, true));
        assert_eq!(fate_of(None, json!({"phase": "Succeeded", "volumes": scratch["volumes"]})), goes(false, false));
        assert_eq!(fate_of(None, json!({"annotations": {"kubernetes.io/config.mirror": "x"}})), Fate::Stays);
    }
}
