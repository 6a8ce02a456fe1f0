//! One shared copy of the cluster's pods, Nodes, budgets and DaemonSets.
//!
//! The survey fills it. While steps wait, watches keep it. It may then say that a wait must go on, but only the API itself
//! ends a wait or lets a pod be evicted, so a copy that lags costs time and never safety.

mod lookout;
mod mirror;
mod store;

use std::convert::Infallible;

use k8s_openapi::api::{apps::v1::DaemonSet, core::v1::Node, policy::v1::PodDisruptionBudget};
use kube::ResourceExt;
pub use lookout::{Lookout, NodeAndPods};
use tokio::sync::Notify;

pub use self::store::Store;
use self::{mirror::Mirror, store::Kind};
use super::{Cluster, pods, replicas, trimmed::Pod};

#[derive(Default)]
pub struct View {
    pub pods: Mirror<Pod>,
    pub nodes: Mirror<Node>,
    pub budgets: Mirror<PodDisruptionBudget>,
    pub daemon_sets: Mirror<DaemonSet>,
    /// A step has begun to wait.
    wanted: Notify,
    news: Notify,
}

impl Cluster {
    /// Keeps the view, from the first wait that needs it for as long as this is awaited. Without it, waits poll the API.
    pub async fn follow(&self) -> Infallible {
        let View { pods, nodes, budgets, wanted, news, .. } = &self.view;
        wanted.notified().await;
        tokio::select! {
            never = pods.follow(self, news) => never,
            never = nodes.follow(self, news) => never,
            never = budgets.follow(self, news) => never,
        }
    }
}

impl Kind for Pod {
    /// Its Node, and its workload's key. Only the key has a slash, so the two cannot clash.
    fn headings(&self) -> Vec<String> {
        let mut headings = vec![pods::node_name(self).to_owned()];
        headings.extend(replicas::workload(self));
        headings
    }
}

impl Kind for Node {
    fn trim(&mut self) {
        self.metadata.managed_fields = None;
        if let Some(status) = &mut self.status {
            status.images = None;
        }
    }

    fn headings(&self) -> Vec<String> {
        vec![self.name_any()]
    }
}

impl Kind for PodDisruptionBudget {}

impl Kind for DaemonSet {
    fn trim(&mut self) {
        self.metadata.managed_fields = None;
        self.spec = None;
    }
}
