//! What is done to the Node of a host that leaves service for long, or for good.

use std::collections::BTreeMap;

use http::Method;
use k8s_openapi::api::core::v1::{self, Node, Taint};
use kube::{ResourceExt, api::ListParams};
use serde_json::{Value, json};

use super::{
    Cluster, Error, absent_is_none,
    drain::{CORDONED, EVICTED, LABELLED, NO_TRAFFIC},
    pods::{self, Fate},
    replicas::workload_name,
};
use crate::{
    facts::{Out, Stranded, Traits},
    model::flags::canonical,
};

/// Holds an `Out`, as JSON.
pub const OUT: &str = "upkeel/out";
/// Kubernetes deletes the pods of a Node with this taint, and detaches their volumes, without asking its kubelet.
const POWERED_OFF: &str = "node.kubernetes.io/out-of-service";
/// A kubelet or a controller gives each Node its own.
const OWN_LABELS: [&str; 5] = [
    "kubernetes.io/hostname",
    "kubernetes.io/arch",
    "kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/os",
];
const PASSING_TAINTS: [&str; 3] = ["node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "upkeel/"];

/// One that cannot be read has the format 0.
pub(super) fn out_mark(node: &Node) -> Option<Out> {
    node.annotations().get(OUT).map(|text| serde_json::from_str(text).unwrap_or_default())
}

fn taints(node: &Node) -> Vec<Taint> {
    node.spec.as_ref().and_then(|spec| spec.taints.clone()).unwrap_or_default()
}

impl Cluster {
    /// Cordons the Node if no drain has, and turns a drain's marks into `out`, which no other command undoes.
    pub async fn take_out(&self, name: &str, out: &Out, is_powered_off: bool) -> Result<(), Error> {
        let node = self.node(name).await?;
        let earlier = out_mark(&node).unwrap_or_default();
        let is_marked = |key: &str| node.annotations().contains_key(key);
        let mut taints = taints(&node);
        let needs_taint = is_powered_off && taints.iter().all(|taint| taint.key != POWERED_OFF);
        if needs_taint {
            if pods::node_is_ready(&node) {
                return Err(Error::lasting(format!("the Node {name} is Ready again, so it is not powered off")));
            }
            let value = Some("nodeshutdown".into());
            taints.push(Taint { key: POWERED_OFF.into(), value, effect: "NoExecute".into(), time_added: None });
        }
        let out = Out {
            cordoned: earlier.cordoned || is_marked(CORDONED) || !pods::node_is_cordoned(&node),
            labelled: earlier.labelled || is_marked(LABELLED),
            tainted: earlier.tainted || needs_taint,
            ..out.clone()
        };
        let annotations = json!({OUT: json!(out).to_string(), CORDONED: null, EVICTED: null, LABELLED: null});
        self.patch_node(&node, json!({"annotations": annotations}), json!({"unschedulable": true, "taints": taints}))
            .await
    }

    /// Undoes `take_out`. Returns whether the Node now takes pods.
    pub async fn bring_in(&self, name: &str) -> Result<bool, Error> {
        let node = self.node(name).await?;
        let Some(out) = out_mark(&node) else { return Ok(!pods::node_is_cordoned(&node)) };
        let mut taints = taints(&node);
        taints.retain(|taint| !(out.tainted && taint.key == POWERED_OFF));
        let stays_cordoned = pods::node_is_cordoned(&node) && !out.cordoned;
        let labels = if out.labelled { json!({NO_TRAFFIC: null}) } else { json!({}) };
        let metadata = json!({"annotations": {OUT: null}, "labels": labels});
        let spec = json!({"unschedulable": stays_cordoned.then_some(true), "taints": taints});
        self.patch_node(&node, metadata, spec).await.map(|()| !stays_cordoned)
    }

    /// What is down with each of these Nodes.
    pub async fn stranded(&self, nodes: &[&str]) -> Result<BTreeMap<String, Stranded>, Error> {
        let (all, exemptions) = tokio::try_join!(self.view.pods.current(self), self.exemptions())?;
        let budgets = self.budgets().await?;
        let mut found = BTreeMap::new();
        for name in nodes {
            let mut stranded = Stranded::default();
            for pod in all.under(name).filter(|pod| !pods::is_finished(pod)) {
                if pods::fate(pod, &exemptions) != Fate::Stays {
                    stranded.pods.insert(pods::full_name(pod));
                }
                if pods::controller(pod).is_some_and(|owner| ["DaemonSet", "StatefulSet"].contains(&&*owner.kind)) {
                    stranded.rollouts.insert(workload_name(pod));
                }
            }
            let held = budgets.iter().filter(|budget| budget.allowed == 0);
            let held = held.filter(|budget| budget.pods.iter().any(|(_, node)| node == name));
            stranded.budgets.extend(held.map(|budget| budget.name.clone()));
            found.insert((*name).to_owned(), stranded);
        }
        Ok(found)
    }

    /// `None` if there is no such Node.
    pub async fn traits(&self, name: &str) -> Result<Option<Traits>, Error> {
        let Some(node) = self.get::<Node>(None, name).await? else { return Ok(None) };
        let is_labelled = node.annotations().contains_key(LABELLED) || out_mark(&node).is_some_and(|out| out.labelled);
        let mut traits = Traits { labels: node.labels().clone(), ..Traits::default() };
        traits.labels.retain(|key, _| !(OWN_LABELS.contains(&key.as_str()) || is_labelled && key == NO_TRAFFIC));
        for taint in taints(&node) {
            if !PASSING_TAINTS.iter().any(|prefix| taint.key.starts_with(prefix)) {
                traits.taints.push(json!(Taint { time_added: None, ..taint }));
            }
        }
        let filter = ListParams::default().fields(&format!("spec.nodeName={name}")).labels("tier=control-plane");
        let mirrors = self.list::<v1::Pod>(filter).await?.into_iter().filter_map(|pod| pod.spec);
        for container in mirrors.flat_map(|spec| spec.containers) {
            let words = canonical(container.command.iter().chain(&container.args).flatten().map(String::as_str));
            let flags = words.iter().filter(|word| word.starts_with("--")).filter_map(|word| word.split_once('='));
            traits.flags.extend(flags.map(|(flag, _)| format!("{} {flag}", container.name)));
        }
        Ok(Some(traits))
    }

    /// Deletes the Node, and then its pods, which the controller manager would leave for a minute.
    pub async fn delete_node(&self, name: &str) -> Result<(), Error> {
        absent_is_none(self.send(Method::DELETE, &format!("/api/v1/nodes/{name}"), &Value::Null).await)?;
        for pod in self.pods_on(name).await? {
            let path = format!("/api/v1/namespaces/{}/pods/{}", pod.namespace().unwrap_or_default(), pod.name_any());
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
            match self.send(Method::DELETE, &path, &options).await {
                Err(error) if !matches!(error.code, Some(404 | 409)) => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}
