//! Starts a lone replica's replacement before the replica is evicted.
//!
//! The pod is released from its ReplicaSet, by taking away the one label that only the ReplicaSet selects it by. Its
//! Services and budgets still have it, and the ReplicaSet makes another. The Deployment is never written, so no
//! autoscaler or GitOps controller has anything to undo.

use std::collections::{BTreeMap, BTreeSet};

use http::Method;
use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::{Deployment, ReplicaSet},
    core::v1::{self, PersistentVolumeClaim},
};
use kube::{ResourceExt, api::ListParams};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Cluster, Error, Pending, absent_is_none, pods, replicas::workload, trimmed::Pod};
use crate::model::Json;

/// On a pod that has been released. Its value is a `Release`.
const RELEASED: &str = "upkeel/released";
const HASH: &str = "pod-template-hash";
/// A ReplicaSet that has made no pod by then is kept from it, as by a quota.
const CREATION_SECONDS: i64 = 30;
/// Where a Deployment's own rollouts do not wait for the new pod, that may need the old one to go, as for a lock.
const READINESS_SECONDS: i64 = 120;
/// The kinds of volume that two pods on two Nodes can have at once.
const SHARED_VOLUMES: [&str; 11] = [
    "name",
    "configMap",
    "secret",
    "projected",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "hostPath",
    "nfs",
    "csi",
];

#[derive(Deserialize, Serialize)]
struct Release {
    hash: String,
    /// In seconds since 1970.
    at: i64,
    /// The Deployment's own rollouts keep the old pod until the new one is ready.
    waits: bool,
    /// Its `minReadySeconds`.
    settles: i64,
}

fn release_of(pod: &Pod) -> Option<Release> {
    serde_json::from_str(pod.annotations().get(RELEASED)?).ok()
}

pub fn is_released(pod: &Pod) -> bool {
    release_of(pod).is_some()
}

pub fn template_hash(pod: &Pod) -> Option<String> {
    pod.labels().get(HASH).cloned().or_else(|| Some(release_of(pod)?.hash))
}

/// A count or a percentage of one replica, or the API's default of 25%.
fn share(deployment: &Value, setting: &str) -> i64 {
    match deployment.pointer(&format!("/spec/strategy/rollingUpdate/{setting}")) {
        Some(Value::String(percentage)) => percentage.trim_end_matches('%').parse().unwrap_or(0),
        Some(count) => count.as_i64().unwrap_or(0).saturating_mul(100),
        None => 25,
    }
}

/// Whether the Deployment has one replica that may move, and its own rollouts run two.
fn allows_a_second(deployment: &Value) -> bool {
    let has = |path: &str| deployment.pointer(&format!("/spec/template/spec/{path}")).is_some();
    let is_pinned = has("nodeName") || has("nodeSelector/kubernetes.io~1hostname");
    !is_pinned
        && deployment.pointer("/spec/replicas").and_then(Value::as_i64) == Some(1)
        && deployment.text("/spec/strategy/type") != Some("Recreate")
        && share(deployment, "maxSurge") > 0
}

/// The claims that a second pod of this spec would share with the first. `None` if something else forbids a second.
pub(super) fn shared_claims(spec: &Value) -> Option<Vec<String>> {
    let containers = spec.items("/containers").iter().chain(spec.items("/initContainers"));
    let has_host_port = containers.flat_map(|one| one.items("/ports")).any(|port| port.get("hostPort").is_some());
    let has_own_device = spec.items("/resourceClaims").iter().any(|claim| claim.get("resourceClaimName").is_some());
    if has_host_port || has_own_device || spec.get("hostNetwork") == Some(&Value::Bool(true)) {
        return None;
    }
    let mut claims = Vec::new();
    for volume in spec.items("/volumes") {
        match volume.text("/persistentVolumeClaim/claimName") {
            Some(claim) => claims.push(claim.to_owned()),
            None if volume.as_object()?.keys().all(|kind| SHARED_VOLUMES.contains(&kind.as_str())) => {}
            None => return None,
        }
    }
    Some(claims)
}

fn is_for_many(claim: &PersistentVolumeClaim) -> bool {
    let modes = claim.spec.iter().flat_map(|spec| spec.access_modes.iter().flatten());
    modes.map(|mode| mode.ends_with("Many")).reduce(|all, one| all && one) == Some(true)
}

fn owners_with(pod: &Pod, is_controlled: bool) -> Value {
    let mut owners = pod.owner_references().to_vec();
    for owner in owners.iter_mut().filter(|owner| owner.kind == "ReplicaSet") {
        owner.controller = Some(is_controlled);
    }
    json!(owners)
}

impl Cluster {
    fn surges(&self) -> bool {
        self.pod_rules.get().is_none_or(|rules| !rules.no_surge)
    }

    /// The `namespace/name` of each Deployment whose one pod a drain would replace first, as far as its template tells.
    pub(super) async fn surging_deployments(&self) -> Result<BTreeSet<String>, Error> {
        let mut found = BTreeMap::new();
        if self.surges() {
            let note = |deployment: Deployment| {
                let whole = json!(deployment);
                let spec = whole.pointer("/spec/template/spec").filter(|_| allows_a_second(&whole));
                let namespace = deployment.namespace().unwrap_or_default();
                if let Some(claims) = spec.and_then(shared_claims) {
                    let claims: BTreeSet<String> = claims.iter().map(|name| format!("{namespace}/{name}")).collect();
                    found.insert(pods::full_name(&deployment), claims);
                }
            };
            self.pages(ListParams::default(), note).await?;
        }
        let mut for_many = BTreeSet::new();
        if found.values().any(|claims| !claims.is_empty()) {
            let note =
                |claim: PersistentVolumeClaim| for_many.extend(is_for_many(&claim).then(|| pods::full_name(&claim)));
            self.pages(ListParams::default(), note).await?;
        }
        Ok(found.into_iter().filter(|(_, claims)| claims.is_subset(&for_many)).map(|(name, _)| name).collect())
    }

    /// Has the replacement of a lone replica started, if it may have one, and says what its eviction still waits for.
    pub async fn surge(&self, pod: &Pod) -> Result<Pending, Error> {
        if !pods::is_ready(pod) {
            return Ok(None);
        }
        if let Some(release) = release_of(pod) {
            return Ok(awaited(&release, &self.siblings(pod).await?, Timestamp::now().as_second()));
        }
        let Some(release) = self.release_for(pod).await? else { return Ok(None) };
        let note = serde_json::to_string(&release).map_err(Error::lasting)?;
        match self.relabel(pod, None, Some(note)).await {
            Ok(()) => Ok(Some("starting its replacement".into())),
            // A policy forbids it, so the pod goes as any other does.
            Err(error) if !error.passing => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// `None` if the pod is not the only one of a Deployment that may run two.
    async fn release_for(&self, pod: &Pod) -> Result<Option<Release>, Error> {
        let is_lone = workload(pod).is_some_and(|key| *self.workloads.get(&key).wanted.lock() == Some(1));
        let owner = pods::controller(pod).filter(|owner| owner.kind == "ReplicaSet" && is_lone && self.surges());
        let (Some(owner), Some(hash), Some(namespace)) = (owner, pod.labels().get(HASH), pod.namespace()) else {
            return Ok(None);
        };
        let Some(set) = self.get::<ReplicaSet>(Some(&namespace), &owner.name).await? else { return Ok(None) };
        let selects_by_hash = json!(set.spec).pointer(&format!("/selector/matchLabels/{HASH}")).is_some();
        let mut owners = set.owner_references().iter();
        let Some(owner) = owners.find(|owner| owner.kind == "Deployment" && selects_by_hash) else { return Ok(None) };
        let name = pod.name_any();
        let (deployment, whole) = tokio::try_join!(
            self.get::<Deployment>(Some(&namespace), &owner.name),
            self.get::<v1::Pod>(Some(&namespace), &name)
        )?;
        let deployment = json!(deployment);
        // In a rollout it has its two pods already.
        let has_two = deployment.pointer("/status/replicas").and_then(Value::as_i64) > Some(1);
        let claims = whole.and_then(|whole| shared_claims(&json!(whole.spec)));
        let Some(claims) = claims.filter(|_| allows_a_second(&deployment) && !has_two) else { return Ok(None) };
        for claim in claims {
            if !self.get(Some(&namespace), &claim).await?.is_some_and(|claim| is_for_many(&claim)) {
                return Ok(None);
            }
        }
        Ok(Some(Release {
            hash: hash.clone(),
            at: Timestamp::now().as_second(),
            waits: share(&deployment, "maxUnavailable") < 100,
            settles: deployment.pointer("/spec/minReadySeconds").and_then(Value::as_i64).unwrap_or(0),
        }))
    }

    /// Gives the Node's released pods back to their ReplicaSets. Each of those then drops its newer pod.
    pub async fn take_back_released(&self, node: &str) -> Result<(), Error> {
        self.take_back(&self.pods_on(node).await?).await
    }

    pub(super) async fn take_back(&self, all: &[Pod]) -> Result<(), Error> {
        for pod in all.iter().filter(|pod| !pods::is_leaving(pod)) {
            if let Some(release) = release_of(pod) {
                self.relabel(pod, Some(release.hash), None).await?;
            }
        }
        Ok(())
    }

    /// The ReplicaSet stays an owner, so that the pod goes if its Deployment is deleted.
    async fn relabel(&self, pod: &Pod, hash: Option<String>, note: Option<String>) -> Result<(), Error> {
        let metadata = json!({
            "resourceVersion": pod.resource_version(),
            "ownerReferences": owners_with(pod, hash.is_some()),
            "labels": {HASH: hash},
            "annotations": {RELEASED: note},
        });
        let path = format!("/api/v1/namespaces/{}/pods/{}", pod.namespace().unwrap_or_default(), pod.name_any());
        let sent = self.send(Method::PATCH, &path, &json!({"metadata": metadata})).await;
        absent_is_none(sent).map(drop).map_err(Error::passing_on_conflict)
    }
}

/// A replacement that cannot be made or placed beside the old pod is not waited for.
fn awaited(release: &Release, replacements: &[Pod], now: i64) -> Pending {
    let waited = now.saturating_sub(release.at);
    let Some(replacement) = replacements.iter().max_by_key(|pod| pods::is_ready(pod)) else {
        return (waited < CREATION_SECONDS).then(|| "starting its replacement".into());
    };
    let ready_for = pods::ready_since(replacement).map(|since| now.saturating_sub(since.as_second()));
    let has_settled = pods::is_ready(replacement) && (release.settles == 0 || ready_for >= Some(release.settles));
    let is_worth_it = !pods::is_unschedulable(replacement) && (release.waits || waited < READINESS_SECONDS);
    (!has_settled && is_worth_it)
        .then(|| format!("it stays until its replacement is ready: {}", pods::trouble(replacement)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_deployment_whose_own_rollouts_run_two_gets_a_second_pod() {
        let allows = |replicas: u32, strategy: Value| {
            allows_a_second(&json!({"spec": {"replicas": replicas, "strategy": strategy}}))
        };
        let surge = |most: Value| json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": most}});
        assert!(allows(1, json!({})) && allows(1, surge(json!(1))) && allows(1, surge(json!("1%"))));
        assert!(!allows(1, json!({"type": "Recreate"})) && !allows(2, json!({})));
        assert!(!allows_a_second(&json!({"spec": {"replicas": 1, "template": {"spec": {"nodeName": "w1"}}}})));
        assert!(!allows(1, surge(json!(0))) && !allows(1, surge(json!("0%"))));
    }

    #[test]
    fn a_host_port_or_a_volume_for_one_forbids_a_second_pod() {
        let with_volume = |volume: Value| shared_claims(&json!({"volumes": [volume]}));
        assert_eq!(with_volume(json!({"name": "v", "configMap": {}})), Some(vec![]));
        assert_eq!(
            with_volume(json!({"name": "v", "persistentVolumeClaim": {"claimName": "c"}})),
            Some(vec!["c".into()])
        );
        assert_eq!(with_volume(json!({"name": "v", "iscsi": {}})), None);
        assert_eq!(shared_claims(&json!({"containers": [{"ports": [{"hostPort": 80}]}]})), None);
        let for_many =
            |modes: Value| is_for_many(&serde_json::from_value(json!({"spec": {"accessModes": modes}})).unwrap());
        assert!(
            for_many(json!(["ReadWriteMany"]))
                && !for_many(json!(["ReadWriteOnce", "ReadOnlyMany"]))
                && !for_many(json!([]))
        );
    }

    #[test]
    fn the_old_pod_waits_only_for_a_replacement_that_can_come() {
        let pod = |kind: &str, status: &str, reason: &str| -> Pod {
            let condition =
                json!({"type": kind, "status": status, "reason": reason, "lastTransitionTime": Timestamp::UNIX_EPOCH});
            serde_json::from_value(json!({"status": {"conditions": [condition]}})).unwrap()
        };
        let stays = |waits, settles, others: &[Pod], now| {
            awaited(&Release { hash: String::new(), at: 0, waits, settles }, others, now).is_some()
        };
        let (ready, unready) = ([pod("Ready", "True", "")], [pod("Ready", "False", "")]);
        assert!(stays(true, 0, &[], 5) && !stays(true, 0, &[], 60));
        assert!(stays(true, 0, &unready, 500) && stays(false, 0, &unready, 60) && !stays(false, 0, &unready, 500));
        assert!(!stays(true, 0, &ready, 0) && stays(true, 10, &ready, 5) && !stays(true, 10, &ready, 10));
        assert!(!stays(true, 0, &[pod("PodScheduled", "False", "Unschedulable")], 1));
    }
}
