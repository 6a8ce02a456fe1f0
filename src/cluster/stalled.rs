//! Takes a DaemonSet's rollout past the Nodes that hold it up.

use k8s_openapi::api::apps::v1::DaemonSet;
use parking_lot::Mutex;

use super::{Cluster, Error, Pending, SYSTEM, pods, trimmed::Pod};
use crate::model::text;

/// A rollout counts a Node that is down as unavailable, and so never comes to the other Nodes' pods.
/// This replaces those one at a time, as the rollout would.
pub struct StalledRollout<'a> {
    name: &'a str,
    /// The Node whose pod was ready until it was evicted.
    awaited: Mutex<Option<String>>,
}

impl<'a> StalledRollout<'a> {
    /// Of one of kube-system's DaemonSets.
    pub fn of(name: &'a str) -> Self {
        Self { name, awaited: Mutex::default() }
    }

    pub async fn advance(&self, cluster: &Cluster) -> Result<Pending, Error> {
        let name = self.name;
        let Some(spec) = cluster.get::<DaemonSet>(Some(SYSTEM), name).await?.and_then(|set| set.spec) else {
            return Ok(None);
        };
        // The admin has chosen to replace its pods by hand.
        if spec.update_strategy.and_then(|strategy| strategy.type_).as_deref() == Some("OnDelete") {
            return Ok(None);
        }
        let image = spec.template.spec.and_then(|spec| spec.containers.into_iter().next()?.image).unwrap_or_default();
        let (mut own, ready_nodes) = tokio::try_join!(cluster.pods_in(SYSTEM), cluster.ready_nodes())?;
        own.retain(|pod| pods::daemon_set(pod) == Some(format!("{SYSTEM}/{name}")));
        let (own, of_the_down): (Vec<Pod>, Vec<Pod>) =
            own.into_iter().partition(|pod| ready_nodes.contains(pods::node_name(pod)));
        let awaited = self.awaited.lock().clone();
        if let Some(node) = awaited.filter(|node| ready_nodes.contains(node))
            && !own.iter().any(|pod| pods::node_name(pod) == node && pods::image(pod) == image && pods::is_ready(pod))
        {
            return Ok(Some(format!("waiting for the new {name} on {node} to be ready")));
        }
        let Some(old) = own.iter().find(|pod| pods::image(pod) != image) else { return Ok(None) };
        let node = pods::node_name(old);
        let mut why = format!("replacing {name} on {node}, where it is old");
        if !of_the_down.is_empty() {
            why.push_str(&format!(", held up by {}", text::list(of_the_down.iter().map(pods::node_name), 5)));
        }
        if !pods::is_leaving(old) {
            if let Some(refusal) = cluster.evict(old).await? {
                return Ok(Some(format!("{why}: {refusal}")));
            }
            *self.awaited.lock() = pods::is_ready(old).then(|| node.to_owned());
        }
        Ok(Some(why))
    }
}
