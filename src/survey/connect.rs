//! Opens the ways to the API servers and to etcd.

use std::sync::Arc;

use futures::future::join_all;

use crate::{
    cluster::{Cluster, Endpoint},
    facts::{EtcdClient, HostFacts, Survey},
    host::{Fleet, Remote},
    model::{Answer, Host},
};

/// Which credentials a command takes from the control planes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Api,
    ApiAndEtcd,
}

/// Reaches the API through every control plane that answered and belongs to the same cluster as the first.
pub async fn connect(
    hosts: &[Host],
    fleet: &Fleet,
    survey: &Survey,
    reach: Reach,
) -> (Arc<Cluster>, Vec<(String, String)>) {
    let control_planes = hosts.iter().filter(|host| host.is_control_plane() && survey.removal(&host.name).is_none());
    let known: Vec<(&Remote, &HostFacts)> =
        control_planes.filter_map(|host| fleet.get(&host.name).zip(survey.host(&host.name))).collect();
    // A machine that has yet to join trusts no CA.
    let first = known.iter().map(|(_, facts)| &facts.authorities).find(|authorities| !authorities.is_empty());
    let open = async |remote: &Remote, facts: &HostFacts| -> Answer<Endpoint> {
        if first.is_some_and(|first| first.is_disjoint(&facts.authorities)) {
            return Err("it does not share the first control plane's CA".into());
        }
        let address = facts
            .manifests
            .get("kube-apiserver")
            .and_then(|pod| pod.endpoint.clone())
            .ok_or("it has no API server manifest")?;
        let credentials = remote.credentials().await.map_err(|error| error.to_string())?;
        let endpoint = Endpoint::api_server_at(remote.clone(), address, &credentials).await;
        let mut endpoint = endpoint.map_err(|error| error.to_string())?;
        endpoint.node.clone_from(&facts.node_name);
        endpoint.has_own_routing = facts.manifests.values().any(|pod| pod.has_own_routing);
        Ok(endpoint)
    };
    let opened = join_all(known.iter().map(|(remote, facts)| open(remote, facts))).await;
    let mut endpoints = Vec::new();
    let mut failures = Vec::new();
    for ((remote, _), opened) in known.iter().zip(opened) {
        match opened {
            Ok(endpoint) => endpoints.push(endpoint),
            Err(why) => failures.push((remote.name().to_owned(), why)),
        }
    }
    let mut ours = known;
    ours.retain(|(remote, _)| {
        reach == Reach::ApiAndEtcd && endpoints.iter().any(|endpoint| endpoint.host == remote.name())
    });
    let cluster = Cluster::new(endpoints, vec![]);
    let members = members(&ours, &cluster).await;
    (Arc::new(cluster.with_etcd(members)), failures)
}

/// Each control plane's own etcd member, or else the external ones that the first of them uses.
async fn members(ours: &[(&Remote, &HostFacts)], cluster: &Cluster) -> Vec<(String, Answer<Endpoint>)> {
    let http_servers;
    let mut places = Vec::new();
    let mut opening = Vec::new();
    for (remote, facts) in ours.iter().filter(|(_, facts)| facts.manifests.contains_key("etcd")) {
        if let Some(client) = facts.etcd_client()
            && let Some(server) = client.http_server.as_ref().or(client.servers.first())
        {
            places.push(remote.name().to_owned());
            opening.push(etcd(remote, client, server));
        }
    }
    if places.is_empty()
        && let Some((remote, client)) = ours.iter().find_map(|(remote, facts)| Some((remote, facts.etcd_client()?)))
    {
        http_servers = cluster.external_etcds_http_servers().await;
        for server in if http_servers.is_empty() { &client.servers } else { &http_servers } {
            places.push(server.clone());
            opening.push(etcd(remote, client, server));
        }
    }
    places.into_iter().zip(join_all(opening).await).collect()
}

async fn etcd(remote: &Remote, client: &EtcdClient, server: &str) -> Answer<Endpoint> {
    let mut credentials = None;
    if server.starts_with("https:") {
        credentials = Some(remote.secret_files(&client.files).await.map_err(|error| error.to_string())?);
    }
    Endpoint::etcd_at(remote.clone(), server, credentials).await.map_err(|error| error.message)
}
