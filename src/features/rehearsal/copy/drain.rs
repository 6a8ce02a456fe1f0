//! Drains a Node of the copy, and reads what the real controllers and the real scheduler make of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use http::Method;
use k8s_openapi::api::core::v1::Event;
use kube::{ResourceExt, api::ListParams};
use serde_json::json;
use tokio::time::Instant;

use super::CopiedCluster;
use crate::{
    cluster::{
        Error, Pod,
        pods::{self, Fate},
        replicas::{self, workload_name},
        storage::operators,
    },
    model::text,
};

const PAUSE: Duration = Duration::from_millis(200);
/// The scheduler tries a pod again within this long of a change, so only then is its "no" final.
const SETTLING_TIME: Duration = Duration::from_secs(3);
/// After this long with no change, what has not happened will not.
const QUIET_TIME: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct RehearsedDrain {
    pub placed: Vec<Placed>,
    pub stuck: Vec<Stuck>,
    /// Each workload with a pod that may not be evicted, and why.
    pub refused: BTreeMap<String, String>,
    /// The workloads of which the copy cannot tell.
    pub untried: BTreeSet<String>,
}

/// One container of a pod that has replaced an evicted one.
pub struct Placed {
    pub workload: String,
    pub node: String,
    pub image: String,
    pub never_pulls: bool,
    pub has_pull_secrets: bool,
}

/// A workload whose evicted pod is not replaced.
pub struct Stuck {
    pub workload: String,
    pub why: String,
    /// It is not replaced when the Node is back either.
    pub for_good: bool,
}

struct Workload {
    /// One of its pods, from before the drain.
    pod: Pod,
    /// The UIDs of them all.
    before: BTreeSet<String>,
    /// The versions of its FailedCreate events.
    old_events: BTreeSet<String>,
}

enum State {
    Replaced(Vec<Pod>),
    /// With the pods that have no Node, if it got as far as making any.
    Stuck(String, Vec<Pod>),
    Open,
}

pub(super) fn nominated(pod: &Pod) -> Option<&str> {
    pod.status.as_ref()?.nominated_node_name.as_deref().filter(|name| !name.is_empty())
}

/// Whether all that replaces and places this pod runs in the copy. Operators, provisioners and other schedulers do not.
fn can_be_tried(pod: &Pod) -> bool {
    let (Some(spec), Some(owner)) = (pod.spec.as_ref(), pods::controller(pod)) else { return false };
    matches!((owner.api_version.as_str(), owner.kind.as_str()), ("apps/v1", "ReplicaSet" | "StatefulSet") | ("v1", _))
        && spec.scheduler_name.as_deref().is_none_or(|name| name == "default-scheduler")
        && spec.volumes.iter().flatten().all(|volume| volume.ephemeral.is_none())
        && spec.resource_claims.iter().flatten().next().is_none()
        && operators::of_data_pod(pod).is_none()
}

/// The scheduler's verdict. It does not say which labels no Node has, so the pod's own are added.
fn unschedulable(pod: &Pod) -> Option<String> {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let refusal = conditions.find(|condition| condition.reason.as_deref() == Some("Unschedulable"))?;
    let message = refusal.message.as_deref().filter(|_| nominated(pod).is_none())?;
    let verdict = message.split(" preemption:").next().unwrap_or(message).trim_end_matches('.');
    let spec = pod.spec.as_ref()?;
    let mut labels: Vec<String> =
        spec.node_selector.iter().flatten().map(|(key, value)| format!("{key}={value}")).collect();
    let affinity = spec.affinity.iter().filter_map(|affinity| affinity.node_affinity.as_ref());
    let required = affinity.filter_map(|node| node.required_during_scheduling_ignored_during_execution.as_ref());
    let terms = required.flat_map(|selector| &selector.node_selector_terms);
    labels.extend(terms.flat_map(|term| term.match_expressions.iter().flatten()).map(|rule| rule.key.clone()));
    if verdict.contains("node affinity/selector") && !labels.is_empty() {
        return Some(format!("{verdict}; it selects Nodes by {}", text::list(labels, 5)));
    }
    Some(verdict.into())
}

fn containers(pod: &Pod) -> Vec<Placed> {
    let Some(spec) = &pod.spec else { return vec![] };
    let all = spec.containers.iter().chain(spec.init_containers.iter().flatten());
    all.map(|container| Placed {
        workload: workload_name(pod),
        node: pods::node_name(pod).into(),
        image: container.image.clone().unwrap_or_default(),
        never_pulls: container.image_pull_policy.as_deref() == Some("Never"),
        has_pull_secrets: spec.image_pull_secrets.iter().flatten().next().is_some(),
    })
    .collect()
}

impl CopiedCluster {
    /// Drains the Node and brings it back. `keep_a_replica` is as for a real drain.
    pub async fn try_drain(&self, node: &str, keep_a_replica: bool) -> Result<RehearsedDrain, Error> {
        let mut drain = RehearsedDrain::default();
        let exemptions = self.api.exemptions().await?;
        let mut going = self.api.pods_on(node).await?;
        going.retain(|pod| {
            let is_evicted = pods::fate(pod, &exemptions) != Fate::Stays
                && pods::hold(pod, &exemptions, jiff::Timestamp::now()) != Some(crate::facts::Hold::WaitFor);
            pods::is_running(pod) && is_evicted && !replicas::is_batch(pod)
        });
        drain.untried.extend(going.extract_if(.., |pod| !can_be_tried(pod)).map(|pod| workload_name(&pod)));
        if going.is_empty() {
            return Ok(drain);
        }
        let mut workloads = BTreeMap::new();
        for pod in &going {
            if let Some(key) = replicas::workload(pod).filter(|key| !workloads.contains_key(key)) {
                workloads.insert(key.clone(), self.note_workload(&key, pod).await?);
            }
        }
        let was_cordoned = pods::node_is_cordoned(&self.api.node(node).await?);
        self.set_cordon(node, true).await?;
        let while_drained = self.settle(going, keep_a_replica, &workloads, &mut drain.refused).await?;
        self.api.take_back_released(node).await?;
        self.set_cordon(node, false).await?;

        let mut stuck = BTreeMap::new();
        let mut reasons = BTreeMap::new();
        for ((key, workload), state) in workloads.into_iter().zip(while_drained) {
            match state {
                State::Replaced(new) => drain.placed.extend(new.iter().flat_map(containers)),
                State::Open => {
                    drain.untried.insert(workload_name(&workload.pod));
                }
                State::Stuck(why, pending) => {
                    // A pod's verdict does not say when it was given, so only a new pod's is sure to count the Node in.
                    for pod in &pending {
                        self.remove(pod).await?;
                    }
                    reasons.insert(key.clone(), why);
                    stuck.insert(key, workload);
                }
            }
        }
        if !stuck.is_empty() {
            let afterwards = self.settle(vec![], false, &stuck, &mut BTreeMap::new()).await?;
            for ((workload, why), state) in stuck.values().zip(reasons.into_values()).zip(afterwards) {
                let workload = workload_name(&workload.pod);
                drain.stuck.push(match state {
                    State::Stuck(why, _) => Stuck { workload, why, for_good: true },
                    State::Replaced(_) | State::Open => Stuck { workload, why, for_good: false },
                });
            }
        }
        if was_cordoned {
            self.set_cordon(node, true).await?;
        }
        Ok(drain)
    }

    /// As a real drain does, with the pod as it is now.
    async fn evict(&self, listed: &Pod, keep_a_replica: bool) -> Result<Option<String>, Error> {
        let now: Option<Pod> = self.api.get(listed.namespace().as_deref(), &listed.name_any()).await?;
        let pod = now.as_ref().filter(|pod| pod.uid() == listed.uid()).unwrap_or(listed);
        match self.api.surge(pod).await? {
            Some(awaited) => Ok(Some(awaited)),
            None if keep_a_replica => self.api.evict_sparing(pod).await,
            None => self.api.evict(pod).await,
        }
    }

    async fn set_cordon(&self, node: &str, cordoned: bool) -> Result<(), Error> {
        let patch = json!({"spec": {"unschedulable": cordoned}});
        self.api.send(Method::PATCH, &format!("/api/v1/nodes/{node}"), &patch).await.map(drop)
    }

    async fn note_workload(&self, key: &str, pod: &Pod) -> Result<Workload, Error> {
        self.api.wanted_replicas(pod).await?;
        let before = self.api.pods_of(key).await?.iter().filter_map(ResourceExt::uid).collect();
        let old_events = self.failed_creations(key).await?.iter().filter_map(ResourceExt::resource_version).collect();
        Ok(Workload { pod: pod.clone(), before, old_events })
    }

    async fn failed_creations(&self, key: &str) -> Result<Vec<Event>, Error> {
        let (namespace, uid) = key.split_once('/').unwrap_or_default();
        let fields = format!("metadata.namespace={namespace},involvedObject.uid={uid},reason=FailedCreate");
        self.api.list(ListParams::default().fields(&fields)).await
    }

    /// Evicts the pods as they are let go, until nothing more happens. Gives each workload's state, in order.
    async fn settle(
        &self,
        mut going: Vec<Pod>,
        keep_a_replica: bool,
        workloads: &BTreeMap<String, Workload>,
        refused: &mut BTreeMap<String, String>,
    ) -> Result<Vec<State>, Error> {
        let mut last_change = Instant::now();
        let mut stuck_before = 0;
        loop {
            let count = going.len();
            refused.clear();
            for pod in std::mem::take(&mut going) {
                let answer = self.evict(&pod, keep_a_replica).await;
                match answer.unwrap_or_else(|error| Some(error.message)) {
                    None => self.remove(&pod).await?,
                    Some(why) => {
                        refused.insert(workload_name(&pod), why);
                        going.push(pod);
                    }
                }
            }
            let acted = self.play_kubelets().await?;
            let mut states = Vec::new();
            let mut stuck = 0;
            let mut is_waiting = false;
            for (key, workload) in workloads {
                let state = self.state(key, workload).await?;
                match state {
                    State::Stuck(..) => stuck += 1,
                    State::Replaced(_) => is_waiting |= refused.contains_key(&workload_name(&workload.pod)),
                    State::Open => is_waiting = true,
                }
                states.push(state);
            }
            if acted || going.len() < count || stuck != std::mem::replace(&mut stuck_before, stuck) {
                last_change = Instant::now();
            }
            let patience = match (is_waiting, stuck) {
                (true, _) => QUIET_TIME,
                (false, 0) => Duration::ZERO,
                (false, _) => SETTLING_TIME,
            };
            if last_change.elapsed() >= patience {
                return Ok(states);
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn state(&self, key: &str, workload: &Workload) -> Result<State, Error> {
        let mut new = self.api.pods_of(key).await?;
        let count = new.len();
        new.retain(|pod| pod.uid().is_some_and(|uid| !workload.before.contains(&uid)));
        if let Some(why) = new.iter().find_map(unschedulable) {
            new.retain(|pod| pods::node_name(pod).is_empty());
            return Ok(State::Stuck(why, new));
        }
        // A rollout may be scaling it down meanwhile.
        if count < workload.before.len() {
            let wanted = self.api.wanted_replicas(&workload.pod).await?.and_then(|wanted| usize::try_from(wanted).ok());
            if count < wanted.unwrap_or(0) {
                let mut events = self.failed_creations(key).await?;
                events.retain(|event| {
                    event.resource_version().is_some_and(|version| !workload.old_events.contains(&version))
                });
                return Ok(events
                    .pop()
                    .and_then(|event| event.message)
                    .map_or(State::Open, |why| State::Stuck(why, vec![])));
            }
        }
        Ok(if new.iter().all(pods::is_running) { State::Replaced(new) } else { State::Open })
    }
}
