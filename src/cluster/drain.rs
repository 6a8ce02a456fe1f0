//! Cordons, evictions, and undoing only what upkeel did.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

use super::{
    Cluster, Error, Pending,
    pods::{self, Fate},
};
use crate::model::text;

/// On a Node that upkeel cordoned. Its value is the run.
pub const CORDONED: &str = "upkeel/cordoned-by";
/// On a Node that upkeel drained, until its pods are back: how many each of their controllers had ready.
pub const EVICTED: &str = "upkeel/evicted";

/// Ready pods by `namespace/uid` of their controller.
pub(super) type Workloads = BTreeMap<String, usize>;

#[derive(Clone, Copy)]
pub struct Rules {
    pub delete_emptydir_data: bool,
    pub evict_unmanaged: bool,
}

pub(super) fn workload(pod: &Pod) -> Option<String> {
    Some(format!("{}/{}", pod.namespace()?, pods::controller(pod)?.uid))
}

pub(super) fn evicted_from(node: &Node) -> Workloads {
    node.annotations().get(EVICTED).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

impl Cluster {
    /// Fails if the Node has changed since it was read, so a decision made before a sleep is never acted on after it.
    async fn patch_node(&self, node: &Node, annotations: Value, spec: Value) -> Result<(), Error> {
        let metadata = json!({"resourceVersion": node.resource_version(), "annotations": annotations});
        let (name, patch) = (&node.name_any(), &Patch::Merge(json!({"metadata": metadata, "spec": spec})));
        match self
            .write(|client| async move { Api::<Node>::all(client).patch(name, &PatchParams::default(), patch).await })
            .await
        {
            Err(error) if error.code == Some(409) => Err(Error { passing: true, ..error }),
            result => result.map(drop),
        }
    }

    /// The pods that must go. If the rules protect any of them, that is an error.
    async fn to_evict(&self, node: &str, rules: Rules) -> Result<Vec<Pod>, Error> {
        let (all, daemon_sets) = (self.pods_on(node).await?, self.daemon_sets().await?);
        let (mut going, mut protected) = (Vec::new(), Vec::new());
        for pod in all {
            let Fate::Goes { emptydir, unmanaged } = pods::fate(&pod, &daemon_sets) else { continue };
            if emptydir && !rules.delete_emptydir_data && !pods::is_leaving(&pod) {
                protected.push(format!("{} has an emptyDir, which needs delete_emptydir_data", pods::full_name(&pod)));
            }
            if unmanaged && !rules.evict_unmanaged && !pods::is_leaving(&pod) {
                protected.push(format!("{} has no controller, which needs evict_unmanaged", pods::full_name(&pod)));
            }
            going.push(pod);
        }
        if protected.is_empty() {
            Ok(going)
        } else {
            Err(Error::lasting(format!("{} under [drain]", text::list(protected, 5))))
        }
    }

    /// Cordons the Node unless somebody else has, and notes the workloads that its drain will disturb.
    pub async fn cordon(&self, name: &str, run: &str, rules: Rules) -> Result<(), Error> {
        let going = self.to_evict(name, rules).await?;
        let mut workloads: Workloads =
            going.iter().filter(|pod| pods::is_ready(pod)).filter_map(workload).map(|key| (key, 0)).collect();
        for namespace in going.iter().filter_map(ResourceExt::namespace).collect::<std::collections::BTreeSet<_>>() {
            for key in self.pods_in(&namespace).await?.iter().filter(|pod| pods::is_ready(pod)).filter_map(workload) {
                workloads.entry(key).and_modify(|ready| *ready += 1);
            }
        }
        let node = self.node(name).await?;
        workloads.extend(evicted_from(&node));
        let evicted = json!(workloads).to_string();
        if pods::node_is_cordoned(&node) && !node.annotations().contains_key(CORDONED) {
            return self.patch_node(&node, json!({EVICTED: evicted}), json!({})).await;
        }
        self.patch_node(&node, json!({EVICTED: evicted, CORDONED: run}), json!({"unschedulable": true})).await
    }

    /// The pods that are to be evicted from a cordoned Node. As with kubectl, they are listed once.
    pub async fn begin_drain(&self, node: &str, rules: Rules) -> Result<Drain, Error> {
        Ok(Drain { node: node.to_owned(), pods: self.to_evict(node, rules).await? })
    }

    /// Undoes our own cordon. Returns whether the Node now takes pods.
    pub async fn uncordon(&self, name: &str) -> Result<bool, Error> {
        let node = self.node(name).await?;
        if !node.annotations().contains_key(CORDONED) {
            return Ok(!pods::node_is_cordoned(&node));
        }
        self.patch_node(&node, json!({CORDONED: null}), json!({"unschedulable": null})).await.map(|()| true)
    }

    pub async fn forget_evictions(&self, name: &str) -> Result<(), Error> {
        let node = self.node(name).await?;
        if node.annotations().contains_key(EVICTED) {
            self.patch_node(&node, json!({EVICTED: null}), json!({})).await?;
        }
        Ok(())
    }

    /// Asks to evict this very pod. `Some` is why that is refused for now.
    async fn evict(&self, pod: &Pod) -> Result<Option<String>, Error> {
        let (name, namespace) = (&pod.name_any(), &pod.namespace().unwrap_or_default());
        let eviction = &json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name, "namespace": namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid()}},
        });
        let result = self.write(|client| async move {
            Api::<Pod>::namespaced(client, namespace)
                .create_subresource::<_, Value>("eviction", name, &PostParams::default(), eviction)
                .await
        });
        match result.await {
            Ok(_) => Ok(None),
            Err(error) => match error.code {
                Some(404 | 409) => Ok(None),
                Some(429) => Ok(Some(error.message)),
                Some(403) if error.message.contains("being terminated") => Ok(Some(error.message)),
                _ => Err(Error { message: format!("cannot evict {}: {error}", pods::full_name(pod)), ..error }),
            },
        }
    }
}

pub struct Drain {
    node: String,
    pods: Vec<Pod>,
}

impl Drain {
    pub fn pods(&self) -> Vec<String> {
        self.pods.iter().map(pods::full_name).collect()
    }

    /// One round: asks again for every pod that is still there and not yet leaving.
    pub async fn advance(&self, cluster: &Cluster) -> Result<Pending, Error> {
        let mut present = cluster.pods_on(&self.node).await?;
        present.retain(|pod| self.pods.iter().any(|listed| listed.uid() == pod.uid()));
        let mut refused = Vec::new();
        for pod in present.iter().filter(|pod| !pods::is_leaving(pod)) {
            refused.extend(cluster.evict(pod).await?.map(|why| format!("{} ({why})", pods::full_name(pod))));
        }
        Ok(if !refused.is_empty() {
            Some(format!("waiting to evict {}", text::list(refused, 3)))
        } else if !present.is_empty() {
            Some(format!("waiting for {} to stop", text::list(present.iter().map(pods::full_name), 3)))
        } else {
            None
        })
    }
}
