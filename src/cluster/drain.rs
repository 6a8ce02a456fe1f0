//! Cordons, evictions, and undoing only what upkeel did.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use http::Method;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Taint};
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    Cluster, Error, Lookout, Pending,
    pods::{self, Exemptions, Fate},
    replicas::{is_batch, workload, workload_name},
    storage::operators,
    surge,
    trimmed::Pod,
};
use crate::{
    facts::Hold,
    model::{consent::Consent, text},
};

/// On a Node that upkeel cordoned. Its value is the run.
pub const CORDONED: &str = "upkeel/cordoned-by";
/// On a Node that upkeel drained, until its pods are back: how many each of their controllers had ready.
pub const EVICTED: &str = "upkeel/evicted";
/// A soft taint on the Nodes that have yet to be drained, so that evicted pods prefer the others.
const PENDING: &str = "upkeel/pending";
/// Load balancers such as MetalLB send nothing to a Node with this label. A cordon does not stop them.
pub(super) const NO_TRAFFIC: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// On a Node that has that label from upkeel.
pub(super) const LABELLED: &str = "upkeel/excluded-from-load-balancers";
const AT_ONCE: usize = 8;

/// Ready pods by `namespace/uid` of their controller.
pub(super) type Workloads = BTreeMap<String, usize>;

#[derive(Clone, Default)]
pub struct Rules {
    pub delete_emptydir_data: Consent,
    pub evict_unmanaged: Consent,
    /// Whether a Job's pod, or one that is marked to stay, is evicted before it has finished.
    pub ends_running_work: bool,
    /// Whether a replicated workload's last ready pod waits for another.
    pub keep_a_replica: bool,
}

/// The Node's `spec.taints`, with or without ours. `None` if they are so already.
fn taints(node: &Node, pending: bool) -> Option<Value> {
    let mut taints = node.spec.as_ref().and_then(|spec| spec.taints.clone()).unwrap_or_default();
    if taints.iter().any(|taint| taint.key == PENDING) == pending {
        return None;
    }
    if pending {
        taints.push(Taint { key: PENDING.into(), effect: "PreferNoSchedule".into(), ..Taint::default() });
    } else {
        taints.retain(|taint| taint.key != PENDING);
    }
    Some(json!(taints))
}

pub(super) fn evicted_from(node: &Node) -> Workloads {
    node.annotations().get(EVICTED).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

fn held(all: &[Pod], exemptions: &Exemptions) -> BTreeMap<String, Hold> {
    let held = |pod: &Pod| Some((pods::full_name(pod), pods::hold(pod, exemptions, Timestamp::now())?));
    all.iter().filter_map(held).collect()
}

impl Cluster {
    /// Fails if the Node has changed since it was read, so a decision made before a sleep is never acted on after it.
    pub(super) async fn patch_node(&self, node: &Node, mut metadata: Value, spec: Value) -> Result<(), Error> {
        json_patch::merge(&mut metadata, &json!({"resourceVersion": node.resource_version()}));
        let patch = json!({"metadata": metadata, "spec": spec});
        let sent = self.send(Method::PATCH, &format!("/api/v1/nodes/{}", node.name_any()), &patch).await;
        sent.map(drop).map_err(Error::passing_on_conflict)
    }

    /// The pods that must go. If the rules protect any of them, that is an error.
    async fn to_evict(&self, node: &str, rules: &Rules) -> Result<(Vec<Pod>, Exemptions), Error> {
        let (all, exemptions) = tokio::try_join!(self.pods_on(node), self.exemptions())?;
        let mut going = Vec::new();
        let mut protected = Vec::new();
        for pod in all {
            let Fate::Goes { emptydir, unmanaged } = pods::fate(&pod, &exemptions) else { continue };
            let workload = workload_name(&pod);
            if emptydir && !rules.delete_emptydir_data.covers(&workload) && !pods::is_leaving(&pod) {
                protected.push(format!("{} has an emptyDir, which needs delete_emptydir_data", pods::full_name(&pod)));
            }
            if unmanaged && !rules.evict_unmanaged.covers(&workload) && !pods::is_leaving(&pod) {
                protected.push(format!("{} has no controller, which needs evict_unmanaged", pods::full_name(&pod)));
            }
            going.push(pod);
        }
        if protected.is_empty() {
            Ok((going, exemptions))
        } else {
            Err(Error::lasting(format!("{} under [drain]", text::list(protected, 5))))
        }
    }

    /// Cordons the Node unless somebody else has, and notes the workloads that its drain will disturb.
    ///
    /// If the drain is `resumed`, the counts that the Node has already are kept, since they are from before the first
    /// eviction. Otherwise they were left behind by a run that ended, and are replaced.
    pub async fn cordon(&self, name: &str, run: &str, rules: &Rules, resumed: bool) -> Result<(), Error> {
        let (going, _) = self.to_evict(name, rules).await?;
        let disturbed: BTreeMap<String, &Pod> =
            going.iter().filter(|pod| pods::is_ready(pod)).filter_map(|pod| Some((workload(pod)?, pod))).collect();
        let count = async |(key, pod): (String, &Pod)| {
            self.wanted_replicas(pod).await?;
            let ready = self.pods_of(&key).await?.into_iter().filter(pods::is_ready).count();
            Ok::<_, Error>((key, ready))
        };
        let (counts, node) = tokio::try_join!(try_join_all(disturbed.into_iter().map(count)), self.node(name))?;
        let mut workloads: Workloads = counts.into_iter().collect();
        if resumed {
            workloads.extend(evicted_from(&node));
        }
        let mut metadata = json!({"annotations": {EVICTED: json!(workloads).to_string()}});
        if !node.labels().contains_key(NO_TRAFFIC) && self.another_takes_traffic(name).await? {
            json_patch::merge(&mut metadata, &json!({"labels": {NO_TRAFFIC: ""}, "annotations": {LABELLED: run}}));
        }
        if pods::node_is_cordoned(&node) && !node.annotations().contains_key(CORDONED) {
            return self.patch_node(&node, metadata, json!({})).await;
        }
        json_patch::merge(&mut metadata, &json!({"annotations": {CORDONED: run}}));
        self.patch_node(&node, metadata, json!({"unschedulable": true})).await
    }

    /// A load balancer that has no Node left drops everything, while a drained Node would still pass it on.
    async fn another_takes_traffic(&self, name: &str) -> Result<bool, Error> {
        let takes_traffic = |node: &Node| pods::node_is_ready(node) && !node.labels().contains_key(NO_TRAFFIC);
        Ok(self.view.nodes.current(self).await?.all().any(|node| node.name_any() != name && takes_traffic(node)))
    }

    /// The pods that are to be evicted from a cordoned Node.
    pub async fn begin_drain(&self, node: &str, rules: &Rules) -> Result<Drain, Error> {
        let (pods, exemptions) = self.to_evict(node, rules).await?;
        Ok(Drain { node: node.to_owned(), pods, rules: rules.clone(), exemptions, evicted: Mutex::default() })
    }

    /// The Node's pods that a drain gives time to finish. Unlike `begin_drain`, this objects to no pod.
    pub async fn held_pods(&self, node: &str) -> Result<BTreeMap<String, Hold>, Error> {
        let (all, exemptions) = tokio::try_join!(self.pods_on(node), self.exemptions())?;
        Ok(held(&all, &exemptions))
    }

    /// Undoes our own cordon, label and releases of pods. Returns whether the Node now takes pods.
    pub async fn uncordon(&self, name: &str) -> Result<bool, Error> {
        let ((), node) = tokio::try_join!(self.take_back_released(name), self.node(name))?;
        let is_labelled = node.annotations().contains_key(LABELLED);
        let ours = node.annotations().contains_key(CORDONED);
        let mut spec = serde_json::Map::new();
        if let Some(taints) = taints(&node, false) {
            spec.insert("taints".into(), taints);
        }
        if ours {
            spec.insert("unschedulable".into(), Value::Null);
        }
        if is_labelled || !spec.is_empty() {
            let labels = if is_labelled { json!({NO_TRAFFIC: null}) } else { json!({}) };
            let metadata = json!({"annotations": {CORDONED: null, LABELLED: null}, "labels": labels});
            self.patch_node(&node, metadata, spec.into()).await?;
        }
        Ok(ours || !pods::node_is_cordoned(&node))
    }

    /// Leaves our taint on exactly the Nodes that are `pending`.
    pub async fn steer(&self, pending: &(dyn Fn(&str) -> bool + Sync)) -> Result<(), Error> {
        let nodes = self.view.nodes.current(self).await?;
        let change = |node: &Node| Some((node.clone(), taints(node, pending(&node.name_any()))?));
        let changes: Vec<_> = nodes.all().filter_map(change).collect();
        let patch = |(node, taints): (Node, Value)| async move {
            self.patch_node(&node, json!({}), json!({"taints": taints})).await
        };
        let results: Vec<_> = stream::iter(changes).map(patch).buffer_unordered(AT_ONCE).collect().await;
        results.into_iter().collect()
    }

    pub async fn forget_evictions(&self, name: &str) -> Result<(), Error> {
        let node = self.node(name).await?;
        if node.annotations().contains_key(EVICTED) {
            self.patch_node(&node, json!({"annotations": {EVICTED: null}}), json!({})).await?;
        }
        Ok(())
    }

    /// As `evict`, but never the last ready pod of a workload that has more than one, with a budget or without.
    pub async fn evict_sparing(&self, pod: &Pod) -> Result<Option<String>, Error> {
        let Some(key) = workload(pod).filter(|_| pods::is_ready(pod) && !is_batch(pod)) else {
            return self.evict(pod).await;
        };
        let workload = self.workloads.get(&key);
        let _turn = workload.turn.lock().await;
        let wanted = self.wanted_replicas(pod).await?;
        let all = self.pods_of(&key).await?;
        let replicated = wanted.map_or(all.len() > 1, |wanted| wanted > 1);
        if replicated && !all.iter().any(|other| other.uid() != pod.uid() && pods::is_ready(other)) {
            return Ok(Some("it is its workload's last ready replica".into()));
        }
        self.evict(pod).await
    }

    /// Asks to evict this very pod. `Some` is why that is refused for now.
    pub async fn evict(&self, pod: &Pod) -> Result<Option<String>, Error> {
        let name = &pod.name_any();
        let namespace = &pod.namespace().unwrap_or_default();
        let eviction = &json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name, "namespace": namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid()}},
        });
        match self.send(Method::POST, &format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction"), eviction).await {
            Ok(_) => Ok(None),
            Err(error) => match error.code {
                Some(404 | 409) => Ok(None),
                // A budget's or a webhook's. A server that is only busy has been waited for already.
                Some(429) => Ok(Some(error.message)),
                Some(403) if error.message.contains("being terminated") => Ok(Some(error.message)),
                // A webhook that fails may recover, and Rook makes its new budgets before it removes the old.
                Some(500) if error.passing || operators::of_data_pod(pod).is_some() => Ok(Some(error.message)),
                _ => Err(Error { message: format!("cannot evict {}: {error}", pods::full_name(pod)), ..error }),
            },
        }
    }
}

pub struct Drain {
    node: String,
    pods: Vec<Pod>,
    rules: Rules,
    exemptions: Exemptions,
    /// By the pod's name.
    evicted: Mutex<BTreeMap<String, Eviction>>,
}

/// A pod that was evicted before it had finished.
#[derive(Clone)]
pub struct Eviction {
    pub pod: String,
    pub workload: String,
    /// The key of its controller, if the pod was a ready replica.
    pub replica_of: Option<String>,
    pub loss: Loss,
    pub time: Timestamp,
}

/// What an eviction took from its workload, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    /// Its replacement was ready already.
    Nothing,
    OneReplica,
    /// No other replica was ready.
    Service,
}

impl Drain {
    async fn loss(&self, cluster: &Cluster, pod: &Pod, key: &str) -> Loss {
        let is_spared = self.rules.keep_a_replica && *cluster.workloads.get(key).wanted.lock() > Some(1);
        // Each of those is its controller's only pod, and its data has copies elsewhere.
        if is_spared || operators::of_data_pod(pod).is_some() {
            return Loss::OneReplica;
        }
        // In a rollout, another ReplicaSet may have the Deployment's other pods.
        let (namespace, name) = (pod.namespace().unwrap_or_default(), workload_name(pod));
        let serves = |other: &Pod| other.uid() != pod.uid() && pods::is_ready(other) && workload_name(other) == name;
        let is_served = cluster.siblings(pod).await.unwrap_or_default().iter().any(serves)
            || cluster.view.pods.known(cluster).await.is_ok_and(|all| {
                all.in_namespace(&namespace).any(|other| serves(other) && workload(other).as_deref() != Some(key))
            });
        match is_served {
            true if surge::is_released(pod) => Loss::Nothing,
            true => Loss::OneReplica,
            false => Loss::Service,
        }
    }

    pub fn evictions(&self) -> Vec<Eviction> {
        self.evicted.lock().values().cloned().collect()
    }

    async fn evict(&self, cluster: &Cluster, pod: &Pod) -> Result<Option<String>, Error> {
        match pods::hold(pod, &self.exemptions, Timestamp::now()) {
            Some(Hold::WaitFor) => return Ok(Some("drain.wait_for selects it".into())),
            Some(_) if !self.rules.ends_running_work => return Ok(Some("it has not finished".into())),
            _ => {}
        }
        if let Some(awaited) = cluster.surge(pod).await? {
            return Ok(Some(awaited));
        }
        let refusal =
            if self.rules.keep_a_replica { cluster.evict_sparing(pod).await? } else { cluster.evict(pod).await? };
        if refusal.is_none() && !pods::is_finished(pod) {
            let (time, replica_of) =
                (Timestamp::now(), workload(pod).filter(|_| pods::is_ready(pod) && !is_batch(pod)));
            let loss = match &replica_of {
                Some(key) => self.loss(cluster, pod, key).await,
                None => Loss::OneReplica,
            };
            let eviction = Eviction { pod: pods::full_name(pod), workload: workload_name(pod), replica_of, loss, time };
            self.evicted.lock().entry(eviction.pod.clone()).or_insert(eviction);
        }
        Ok(refusal)
    }

    /// The keys of the workloads that it evicts from.
    pub fn workloads(&self) -> impl Iterator<Item = String> {
        self.pods.iter().filter_map(workload)
    }

    /// Leaves alone the pods that have finished, and gives up on the pods of these workloads, whose names it returns.
    /// Those have been evicted once, and have come back because they tolerate the cordon.
    pub fn leave_returners(&mut self, evicted: &BTreeSet<String>) -> Vec<String> {
        self.pods.retain(|pod| !pods::is_finished(pod));
        let has_returned = |pod: &mut Pod| workload(pod).is_some_and(|key| evicted.contains(&key));
        self.pods.extract_if(.., has_returned).map(|pod| pods::full_name(&pod)).collect()
    }

    pub fn pods(&self) -> Vec<String> {
        self.pods.iter().map(pods::full_name).collect()
    }

    /// Those of its pods that are to be given time to finish, with their status as it was listed.
    pub fn held_pods(&self) -> BTreeMap<String, Hold> {
        held(&self.pods, &self.exemptions)
    }

    /// One round: asks again for every pod that is still there and not yet leaving.
    pub async fn advance(&self, lookout: &Lookout<'_>) -> Result<Pending, Error> {
        if self.pods.is_empty() {
            return Ok(None);
        }
        if let Some(seen) = lookout.glance() {
            let present = self.among(seen.pods);
            if !present.is_empty() && present.iter().all(pods::is_leaving) {
                return Ok(stopping(&present));
            }
        }
        let cluster = lookout.cluster;
        let present = self.among(cluster.pods_on(&self.node).await?);
        let ask = |pod: Pod| async move {
            let refusal = self.evict(cluster, &pod).await;
            refusal.map(|why| why.map(|why| format!("{} ({why})", pods::full_name(&pod))))
        };
        let staying: Vec<Pod> = present.iter().filter(|pod| !pods::is_leaving(pod)).cloned().collect();
        let answers: Vec<Option<String>> = stream::iter(staying).map(ask).buffered(AT_ONCE).try_collect().await?;
        let refused: Vec<String> = answers.into_iter().flatten().collect();
        if refused.is_empty() {
            Ok(stopping(&present))
        } else {
            Ok(Some(format!("waiting to evict {}", text::list(refused, 3))))
        }
    }

    /// Those of the pods that are this drain's.
    fn among(&self, mut pods: Vec<Pod>) -> Vec<Pod> {
        pods.retain(|pod| self.pods.iter().any(|listed| listed.metadata.uid == pod.metadata.uid));
        pods
    }
}

fn stopping(pods: &[Pod]) -> Pending {
    (!pods.is_empty()).then(|| format!("waiting for {} to stop", text::list(pods.iter().map(pods::full_name), 3)))
}
