//! Whether a Node is back in service.

use std::collections::BTreeSet;

use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Event, NodeStatus},
};
use kube::{ResourceExt, api::ListParams};

use super::{
    Cluster, Error, Lookout, Pending, pods, replicas, requests, storage::operators, trimmed::Pod, view::NodeAndPods,
};
use crate::model::{Expected, Parts, Unready, Version, text};

/// What tells a Node's present status from one posted before its kubelet restarted.
pub struct Fresh<'a> {
    /// When the kubelet started, by its own host's clock, which also stamps its heartbeats.
    pub since: i64,
    pub boot: &'a str,
    pub version: Option<Version>,
}

/// What shows that a Node's pods are back.
pub struct Return<'a> {
    /// When its host booted.
    pub booted: i64,
    pub excused: &'a Unready,
    pub expected: &'a Expected,
    /// Whether the replacements of the pods that were evicted from it count.
    pub was_drained: bool,
}

impl Return<'_> {
    pub async fn is_complete(&self, lookout: &Lookout<'_>) -> Result<Pending, Error> {
        if let Some(pending) = lookout.glance().and_then(|seen| self.pending(&seen)) {
            return Ok(Some(pending));
        }
        let seen = lookout.ask().await?;
        if let Some(pending) = self.pending(&seen) {
            return Ok(Some(pending));
        }
        if self.was_drained { none_is_missing(lookout, &seen).await } else { Ok(None) }
    }

    /// The same for a Node that stays out of service: only the replacements of its pods count.
    pub async fn of_the_evicted(lookout: &Lookout<'_>) -> Result<Pending, Error> {
        if let Some(pending) = lookout.glance().and_then(|seen| replacements_ready(&seen)) {
            return Ok(Some(pending));
        }
        let seen = lookout.ask().await?;
        match replacements_ready(&seen) {
            Some(pending) => Ok(Some(pending)),
            None => none_is_missing(lookout, &seen).await,
        }
    }

    fn pending(&self, seen: &NodeAndPods) -> Pending {
        pods_reported(&seen.pods, self.booted)
            .or_else(|| daemon_pods_ready(&seen.pods, &self.excused.daemons))
            .or_else(|| static_pods_ready(&seen.pods, &self.excused.static_pods, &self.expected.static_pods))
            .or_else(|| Parts::joined(&Parts::default(), &self.expected.parts).awaited(&requests::parts(&seen.node)))
            .or_else(|| data_pods_ready(seen, &self.expected.operators))
            .or_else(|| replacements_ready(seen).filter(|_| self.was_drained))
    }
}

/// Waits until the kubelet has reported on its pods since its host `booted`. Until then, those still show as ready.
fn pods_reported(all: &[Pod], booted: i64) -> Pending {
    let is_stale = |pod: &&Pod| {
        let containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
        let mut starts = containers.filter_map(|one| one.state.as_ref()?.running.as_ref()?.started_at.as_ref());
        pods::is_ready(pod) && starts.any(|start| start.0.as_second() < booted)
    };
    let stale: Vec<String> = all.iter().filter(is_stale).map(pods::full_name).collect();
    (!stale.is_empty()).then(|| format!("waiting for {} to start after the reboot", text::list(stale, 3)))
}

fn daemon_pods_ready(all: &[Pod], excused: &BTreeSet<String>) -> Pending {
    let mut unready = Vec::new();
    for pod in all {
        let counts = pods::daemon_set(pod).is_some_and(|name| !excused.contains(&name));
        if counts && !pods::is_finished(pod) && !pods::is_ready(pod) {
            unready.push(pods::trouble(pod));
        }
    }
    (!unready.is_empty()).then(|| format!("waiting for {}", text::list(unready, 3)))
}

/// Waits for the static pods other than kubeadm's and the `excused`, and for each `expected` one to exist.
fn static_pods_ready(all: &[Pod], excused: &BTreeSet<String>, expected: &BTreeSet<String>) -> Pending {
    let mut missing = expected - excused;
    let mut unready = Vec::new();
    for pod in all.iter().filter(|pod| pods::is_other_static(pod)) {
        let name = pods::full_name(pod);
        missing.remove(&name);
        if !excused.contains(&name) && !pods::is_finished(pod) && !pods::is_ready(pod) {
            unready.push(pods::trouble(pod));
        }
    }
    unready.extend(missing.iter().map(|name| format!("{name} (its mirror pod is gone)")));
    (!unready.is_empty()).then(|| format!("waiting for the static pod {}", text::list(unready, 3)))
}

/// Waits for each of these operators to have a ready pod on the Node again. None makes one on a cordoned Node.
fn data_pods_ready(seen: &NodeAndPods, expected: &BTreeSet<String>) -> Pending {
    if pods::node_is_cordoned(&seen.node) {
        return None;
    }
    let mut missing = expected.clone();
    for pod in seen.pods.iter().filter(|pod| pods::is_ready(pod)) {
        if let Some((operator, _)) = operators::of_data_pod(pod) {
            missing.remove(&operator.name);
        }
    }
    missing.first().map(|operator| format!("waiting for {operator} to run its pod on the Node again"))
}

/// Waits for each workload that the drain disturbed to have as many pods ready as before, or all that it now has.
fn replacements_ready(seen: &NodeAndPods) -> Pending {
    let mut awaited = Vec::new();
    for (before, own) in &seen.disturbed {
        awaited.extend(replicas::awaited(own, &seen.node.name_any(), *before).into_iter().map(pods::trouble));
    }
    replacements(awaited)
}

/// Waits for the replacements that no controller has made yet.
async fn none_is_missing(lookout: &Lookout<'_>, seen: &NodeAndPods) -> Result<Pending, Error> {
    let mut missing = Vec::new();
    for (before, own) in &seen.disturbed {
        missing.extend(lookout.cluster.missing_replica(own, *before).await?);
    }
    Ok(replacements(missing))
}

fn replacements(awaited: Vec<String>) -> Pending {
    (!awaited.is_empty()).then(|| format!("waiting for the replacement {}", text::list(awaited, 3)))
}

/// What a kubelet has last told the API.
pub struct NodeReport {
    status: NodeStatus,
    /// When it renewed its lease.
    renewed: Option<i64>,
}

impl NodeReport {
    pub fn shows_ready(self, fresh: &Fresh<'_>) -> Pending {
        let info = self.status.node_info.unwrap_or_default();
        if let Some(version) = fresh.version.filter(|version| Version::find(&info.kubelet_version) != Some(*version)) {
            return Some(format!("waiting for the Node to report {version}, not {}", info.kubelet_version));
        }
        let mut conditions = self.status.conditions.into_iter().flatten();
        let ready = conditions.find(|condition| condition.type_ == "Ready").unwrap_or_default();
        let posted = ready.last_heartbeat_time.map(|time| time.0.as_second());
        if info.boot_id != fresh.boot || self.renewed.min(posted).is_none_or(|time| time < fresh.since) {
            return Some("waiting for a heartbeat from the restarted kubelet".into());
        }
        (ready.status != "True")
            .then(|| format!("waiting for the Node to be Ready: {}", ready.message.unwrap_or_default()))
    }
}

impl Cluster {
    pub async fn node_report(&self, name: &str) -> Result<NodeReport, Error> {
        let (node, lease) = tokio::try_join!(self.node(name), self.get::<Lease>(Some("kube-node-lease"), name))?;
        let renewed = lease.and_then(|lease| lease.spec?.renew_time).map(|time| time.0.as_second());
        Ok(NodeReport { status: node.status.unwrap_or_default(), renewed })
    }

    /// Waits for the Node's DaemonSet pods, other than those of the `excused` DaemonSets, given as `namespace/name`.
    pub async fn daemon_pods_ready(&self, node: &str, excused: &BTreeSet<String>) -> Result<Pending, Error> {
        Ok(daemon_pods_ready(&self.pods_on(node).await?, excused))
    }

    /// Whether the Node is down, or is cordoned after a drain of upkeel's.
    pub async fn is_out_of_service(&self, name: &str, drained: bool) -> Result<bool, Error> {
        let node = self.node(name).await?;
        Ok(!pods::node_is_ready(&node) || (drained && pods::node_is_cordoned(&node)))
    }

    /// When the last of a workload's ready pods became so.
    pub async fn last_readied(&self, key: &str) -> Result<Option<jiff::Timestamp>, Error> {
        Ok(self.pods_of(key).await?.iter().filter_map(pods::ready_since).max())
    }

    /// The Node and its events, as names and JSON.
    pub async fn node_evidence(&self, name: &str) -> Result<Vec<(String, String)>, Error> {
        let mut node = self.node(name).await?;
        node.metadata.managed_fields = None;
        let filter = ListParams::default().fields(&format!("involvedObject.kind=Node,involvedObject.name={name}"));
        let line = |event: Event| {
            let time =
                event.last_timestamp.map(|time| time.0.to_string()).or(event.event_time.map(|time| time.0.to_string()));
            format!("{}\n", [time, event.type_, event.reason, event.message].map(Option::unwrap_or_default).join(" "))
        };
        let events = self.list(filter).await?.into_iter().map(line).collect();
        Ok(vec![
            ("node.json".into(), serde_json::to_string_pretty(&node).unwrap_or_default()),
            ("events.txt".into(), events),
        ])
    }
}
