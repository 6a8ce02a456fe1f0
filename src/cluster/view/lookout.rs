//! What one wait about one Node sees of the view, and when it should look again.

use std::{collections::BTreeSet, time::Duration};

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Node;
use kube::{Resource, ResourceExt};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout_at};

use crate::cluster::{Cluster, Error, drain, pods, trimmed::Pod};

/// While no watch keeps the view.
const POLL: Duration = Duration::from_millis(500);
/// The API is asked this often whatever the view says. A webhook's change of mind is no event, and a server may lag.
const ASK_EVERY: Duration = Duration::from_secs(5);
/// Changes that come this close together are looked at together.
const GATHERING: Duration = Duration::from_millis(50);

/// A Node, and the pods that its drain and its return depend on.
pub struct NodeAndPods {
    pub node: Node,
    pub pods: Vec<Pod>,
    /// For each workload that its drain disturbed: how many pods were ready before, and its unfinished pods now.
    pub disturbed: Vec<(usize, Vec<Pod>)>,
}

pub struct Lookout<'a> {
    pub(in crate::cluster) cluster: &'a Cluster,
    node: &'a str,
    /// When the API is next asked, whatever the view says.
    due: Mutex<Instant>,
    /// The objects' versions at the last glance.
    seen: Mutex<Option<Vec<String>>>,
}

impl Cluster {
    pub fn lookout<'a>(&'a self, node: &'a str) -> Lookout<'a> {
        self.view.wanted.notify_one();
        Lookout { cluster: self, node, due: Mutex::new(Instant::now()), seen: Mutex::default() }
    }
}

impl Lookout<'_> {
    /// What the view shows, which may lag. `None` means that the API must be asked. Each round of a wait begins with this.
    pub(in crate::cluster) fn glance(&self) -> Option<NodeAndPods> {
        *self.seen.lock() = self.versions();
        let mut due = self.due.lock();
        if Instant::now() >= *due {
            *due = Instant::now() + ASK_EVERY;
            return None;
        }
        let all = self.cluster.view.pods.followed()?;
        let node = self.cluster.view.nodes.followed()?.under(self.node).next()?.clone();
        let unfinished = |key: &str| all.under(key).filter(|pod| !pods::is_finished(pod)).cloned().collect();
        let disturbed = drain::evicted_from(&node).iter().map(|(key, before)| (*before, unfinished(key))).collect();
        Some(NodeAndPods { node, pods: all.under(self.node).cloned().collect(), disturbed })
    }

    /// The same from the API.
    pub(in crate::cluster) async fn ask(&self) -> Result<NodeAndPods, Error> {
        let cluster = self.cluster;
        let (node, pods) = tokio::try_join!(cluster.node(self.node), cluster.pods_on(self.node))?;
        let workloads = drain::evicted_from(&node);
        let own = try_join_all(workloads.keys().map(|key| cluster.pods_with_leaving(key))).await?;
        Ok(NodeAndPods { node, pods, disturbed: workloads.into_values().zip(own).collect() })
    }

    /// Returns once something around the Node has changed since the last glance, or it is time to ask the API.
    pub async fn news(&self) {
        let due = *self.due.lock();
        loop {
            sleep(GATHERING).await;
            let change = self.cluster.view.news.notified();
            let Some(versions) = self.versions() else { return sleep(POLL - GATHERING).await };
            if self.seen.lock().as_ref() != Some(&versions) || Instant::now() >= due {
                return;
            }
            // Either way, the next turn decides.
            let _ = timeout_at(due, change).await;
        }
    }

    /// Of all that `NodeAndPods` holds, and of the budgets that may hold the Node's pods back.
    fn versions(&self) -> Option<Vec<String>> {
        let view = &self.cluster.view;
        let (nodes, pods, budgets) = (view.nodes.followed()?, view.pods.followed()?, view.budgets.followed()?);
        let node = nodes.under(self.node).next()?;
        let mut versions = vec![version(node)];
        versions.extend(pods.under(self.node).map(version));
        for key in drain::evicted_from(node).keys() {
            versions.extend(pods.under(key).map(version));
        }
        for namespace in pods.under(self.node).filter_map(ResourceExt::namespace).collect::<BTreeSet<_>>() {
            versions.extend(budgets.in_namespace(&namespace).map(version));
        }
        Some(versions)
    }
}

fn version(object: &impl Resource) -> String {
    object.meta().resource_version.clone().unwrap_or_default()
}
