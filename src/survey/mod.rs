//! Takes one snapshot of the hosts and the cluster.

mod inspect;
mod past;
mod release;

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, future::join_all, stream};
pub use inspect::Inspector;
pub use past::past;
pub use release::release;
use serde_json::Value;

use crate::{
    cluster::{Cluster, Endpoint},
    model::{
        ClusterFacts, EtcdClient, Host, HostFacts, Probe, Survey, Unreachable,
        clock::{self, Backoff},
    },
    node::{self, Fleet, Node},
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

/// Reaches the API through every control plane that answered and belongs to the same cluster as the first.
pub async fn connect(hosts: &[Host], fleet: &Fleet, survey: &Survey) -> (Arc<Cluster>, Vec<(String, String)>) {
    let control_planes = hosts.iter().filter(|host| host.is_control_plane());
    let known: Vec<(&Node, &HostFacts)> =
        control_planes.filter_map(|host| fleet.get(&host.name).zip(survey.host(&host.name))).collect();
    let open = async |node: &Node, facts: &HostFacts| -> Probe<Endpoint> {
        if known.first().is_some_and(|(_, first)| first.authorities.is_disjoint(&facts.authorities)) {
            return Err("it does not share the first control plane's CA".into());
        }
        let address = facts
            .manifests
            .get("kube-apiserver")
            .and_then(|pod| pod.endpoint.clone())
            .ok_or("it has no API server manifest")?;
        let credentials = node.credentials().await.map_err(|error| error.to_string())?;
        Endpoint::api_server_at(node.link.clone(), address, &credentials).await.map_err(|error| error.to_string())
    };
    let (mut endpoints, mut failures) = (Vec::new(), Vec::new());
    for ((node, _), opened) in known.iter().zip(join_all(known.iter().map(|(node, facts)| open(node, facts))).await) {
        match opened {
            Ok(endpoint) => endpoints.push(endpoint),
            Err(why) => failures.push((node.name().to_owned(), why)),
        }
    }
    let ours = || known.iter().filter(|(node, _)| endpoints.iter().any(|endpoint| endpoint.host == node.name()));
    let mut members: Vec<(String, &Node, &EtcdClient, &String)> = Vec::new();
    for (node, facts) in ours().filter(|(_, facts)| facts.manifests.contains_key("etcd")) {
        members.extend(
            facts.etcd_client().and_then(|client| Some((node.name().into(), *node, client, client.servers.first()?))),
        );
    }
    if let Some((node, client)) =
        ours().find_map(|(node, facts)| Some((node, facts.etcd_client()?))).filter(|_| members.is_empty())
    {
        members.extend(client.servers.iter().map(|server| (server.clone(), *node, client, server)));
    }
    let open = async |(place, node, client, server): (String, _, _, &String)| (place, etcd(node, client, server).await);
    let members = join_all(members.into_iter().map(open)).await;
    (Arc::new(Cluster::new(endpoints, members)), failures)
}

async fn etcd(node: &Node, client: &EtcdClient, server: &str) -> Probe<Endpoint> {
    let credentials = match server.starts_with("https:") {
        true => Some(node.secret_files(&client.files).await.map_err(|error| error.to_string())?),
        false => None,
    };
    Endpoint::etcd_at(node.link.clone(), server, credentials).await.map_err(|error| error.message)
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
