//! What is read or done in a rehearsal's copy of the cluster, and must never be done in the real one.

mod catalogue;
mod drain;

use std::{collections::BTreeSet, sync::Arc};

pub use catalogue::Catalogue;
pub use drain::{Placed, RehearsedDrain, Stuck};
use http::Method;
use kube::{ResourceExt, api::ListParams};
use serde_json::{Value, json};

use super::sandbox::Sandbox;
use crate::{
    cluster::{Cluster, Endpoint, Error, Pod, SYSTEM, Webhook, absent_is_none, pods, replicas},
    model::{Json, Unfenced, Version},
};

/// The copy's API. It can only be made from a sandbox.
pub struct CopiedCluster {
    pub api: Cluster,
    /// The UIDs of the pods that were pending in the real cluster. They are left as they are.
    pending_before: BTreeSet<String>,
}

fn pod_path(pod: &Pod) -> String {
    format!("/api/v1/namespaces/{}/pods/{}", pod.namespace().unwrap_or_default(), pod.name_any())
}

impl CopiedCluster {
    pub async fn open(sandbox: &Sandbox, address: (String, u16)) -> Result<Self, Error> {
        let credentials = sandbox.inside.credentials().await.map_err(Error::lasting)?;
        let endpoint = Endpoint::api_server_at(sandbox.inside.clone(), address, &credentials).await?;
        let api = Cluster::new(vec![endpoint], vec![]);
        api.allow_changes(Arc::new(Unfenced));
        Ok(Self { api, pending_before: BTreeSet::new() })
    }

    /// Makes the copy a cluster with one control plane, and takes out the webhooks that are `left_out`.
    pub async fn isolate(&mut self, node: &str, left_out: &[Webhook]) -> Result<(), Error> {
        for holder in left_out.iter().map(|webhook| &webhook.holder).collect::<BTreeSet<_>>() {
            let Some(object) = absent_is_none(self.api.json(holder).await)? else { continue };
            let stays = |spec: &&Value| {
                !left_out.iter().any(|webhook| webhook.holder == *holder && spec.text("/name") == Some(&webhook.name))
            };
            let staying: Vec<&Value> = object.items("/webhooks").iter().filter(stays).collect();
            self.api.send(Method::PATCH, holder, &json!({"webhooks": staying})).await?;
        }
        for pod in self.api.pods_in(SYSTEM).await? {
            if pods::is_mirror(&pod) && !pods::is_other_static(&pod) && pods::node_name(&pod) != node {
                self.remove(&pod).await?;
            }
        }
        self.pending_before = self.pending().await?.iter().filter_map(ResourceExt::uid).collect();
        Ok(())
    }

    /// Says that a new container of a static pod runs, which is what kubeadm waits for.
    pub async fn mirror(&self, component: &str, node: &str, image: &str, hash: &str) -> Result<(), Error> {
        let path = format!("/api/v1/namespaces/{SYSTEM}/pods/{component}-{node}");
        let mut containers = self.api.json(&path).await?.items("/spec/containers").to_vec();
        if let Some(container) = containers.first_mut() {
            json_patch::merge(container, &json!({"image": image}));
        }
        let metadata = json!({"annotations": {"kubernetes.io/config.hash": hash}});
        self.api
            .send(Method::PATCH, &path, &json!({"metadata": metadata, "spec": {"containers": containers}}))
            .await
            .map(drop)
    }

    /// A later hop's kubeadm refuses kubelets that are too far behind.
    pub async fn report_kubelet(&self, node: &str, version: Version) -> Result<(), Error> {
        let status = json!({"status": {"nodeInfo": {"kubeletVersion": version.to_string()}}});
        self.api.send(Method::PATCH, &format!("/api/v1/nodes/{node}/status"), &status).await.map(drop)
    }

    async fn pending(&self) -> Result<Vec<Pod>, Error> {
        let mut pending: Vec<Pod> = self.api.list(ListParams::default().fields("status.phase=Pending")).await?;
        pending.retain(|pod| pod.uid().is_some_and(|uid| !self.pending_before.contains(&uid)));
        Ok(pending)
    }

    /// Does the kubelets' part: a pod that has been placed becomes ready, and one that is leaving goes. Says whether
    /// there was any.
    pub async fn play_kubelets(&self) -> Result<bool, Error> {
        let mut leaving = self.api.pods_in(SYSTEM).await?;
        let mut acted = false;
        for pod in self.pending().await? {
            if let Some(node) = drain::nominated(&pod) {
                leaving.extend(self.api.pods_on(node).await?);
            }
            if pods::is_leaving(&pod) {
                leaving.push(pod);
            } else if !pods::node_name(&pod).is_empty() {
                self.start(&pod).await?;
                acted = true;
            }
        }
        for pod in
            leaving.iter().filter(|pod| pod.metadata.deletion_grace_period_seconds.is_some_and(|grace| grace > 0))
        {
            self.remove(pod).await?;
            acted = true;
        }
        Ok(acted)
    }

    async fn start(&self, pod: &Pod) -> Result<(), Error> {
        // From long ago, so that no minReadySeconds is waited out.
        let holds = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        let status = match replicas::is_batch(pod) {
            true => json!({"phase": "Succeeded"}),
            false => json!({"phase": "Running", "conditions": [holds("PodScheduled"), holds("Ready")]}),
        };
        let path = format!("{}/status", pod_path(pod));
        absent_is_none(self.api.send(Method::PATCH, &path, &json!({"status": status})).await).map(drop)
    }

    async fn remove(&self, pod: &Pod) -> Result<(), Error> {
        let at_once = json!({"kind": "DeleteOptions", "apiVersion": "v1", "gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
        match self.api.send(Method::DELETE, &pod_path(pod), &at_once).await {
            Err(error) if !matches!(error.code, Some(404 | 409)) => Err(error),
            _ => Ok(()),
        }
    }

    /// Whether a client with this name and these groups may use the kubelets' API, as logs and exec need.
    pub async fn may_reach_kubelets(&self, user: &str, groups: &[String]) -> Result<bool, Error> {
        let groups = [groups, &["system:authenticated".into()]].concat();
        let wanted = json!({"verb": "get", "resource": "nodes", "subresource": "proxy"});
        let review = json!({"spec": {"user": user, "groups": groups, "resourceAttributes": wanted}});
        let answer = self.api.send(Method::POST, "/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).await?;
        Ok(answer.pointer("/status/allowed") == Some(&Value::Bool(true)))
    }
}
