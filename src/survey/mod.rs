//! Takes one snapshot of the hosts and the cluster.

mod connect;
mod inspect;
mod past;
mod release;

use std::time::Duration;

pub use connect::{Reach, connect};
use futures::{StreamExt, stream};
pub use inspect::Inspector;
pub use past::past;
pub use release::release;
use serde_json::Value;

use crate::{
    cluster::Cluster,
    model::{
        ClusterFacts, HostFacts, Probe, Survey, Unreachable,
        clock::{self, Backoff},
    },
    node::{self, Node},
};

const HOSTS_AT_ONCE: usize = 64;
const FACTS_TIME: Duration = Duration::from_secs(300);
const ATTEMPTS: usize = 3;

/// The hosts' part of a survey. It changes nothing.
pub async fn hosts<'a>(nodes: impl Iterator<Item = &'a Node>) -> Survey {
    let ask = async |node: &Node| (node.name().to_owned(), facts(node).await.map_err(Unreachable::from));
    let hosts = stream::iter(nodes).map(&ask).buffer_unordered(HOSTS_AT_ONCE).collect().await;
    Survey { hosts, cluster: Err("it was not asked".into()), release: None, inspection: None, past: None }
}

async fn facts(node: &Node) -> Result<HostFacts, node::Error> {
    let attempts = async {
        let mut backoff = Backoff::default();
        for _ in 1..ATTEMPTS {
            match node.facts().await {
                Err(error) if error.is_worth_another_try() => backoff.pause().await,
                result => return result,
            }
        }
        node.facts().await
    };
    let stuck =
        || Err(node::Error::Host(format!("it did not finish describing itself in {}", clock::show(FACTS_TIME))));
    clock::within(FACTS_TIME, attempts).await.unwrap_or_else(stuck)
}

/// The cluster's part of a survey, asked for until `patience` runs out. `failures` is from `connect`.
pub async fn cluster(cluster: &Cluster, failures: Vec<(String, String)>, patience: Duration) -> Probe<ClusterFacts> {
    if !cluster.has_endpoints() {
        let reasons: String = failures.iter().map(|(host, why)| format!("; {host}: {why}")).collect();
        return Err(format!("no control plane leads to the API{reasons}"));
    }
    let (mut backoff, deadline) = (Backoff::default(), tokio::time::Instant::now() + patience);
    loop {
        match cluster.facts().await {
            Ok(mut facts) => {
                facts.api_servers.extend(failures.into_iter().map(|(host, why)| (host, Err(why))));
                return Ok(facts);
            }
            Err(error) if error.passing && tokio::time::Instant::now() < deadline => backoff.pause().await,
            Err(error) => return Err(error.message),
        }
    }
}

/// Notes which of the bundle's objects applying would change.
pub async fn manifests(cluster: &Cluster, objects: &[Value], facts: &mut ClusterFacts) {
    let tried: Vec<_> = stream::iter(objects).map(|object| cluster.unapplied(object)).buffered(8).collect().await;
    facts.unapplied = tried.into_iter().flatten().collect();
}
