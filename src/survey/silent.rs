//! What the cluster can say of the hosts that do not answer.

use super::asked;
use crate::{cluster::Cluster, facts::Survey, inventory::Inventory, ssh::Resolver};

/// Finds each one's Node, and what is down with it.
pub async fn silent_hosts(inventory: &Inventory, cluster: &Cluster, survey: &mut Survey) {
    if survey.cluster.is_err() {
        return;
    }
    let resolver = Resolver::new(inventory.ssh.clone());
    let mut down = Vec::new();
    for host in &inventory.hosts {
        if !survey.hosts.get(&host.name).is_some_and(Result::is_err) {
            continue;
        }
        let address = resolver.resolve(host).await.map(|target| target.address).unwrap_or_default();
        let node = survey.unclaimed_node_known_as(&[&host.name, &address]).cloned();
        if let Some(Err(unreachable)) = survey.hosts.get_mut(&host.name) {
            unreachable.node.clone_from(&node);
        }
        down.extend(node.filter(|_| survey.is_lost(&host.name)));
    }
    if down.is_empty() {
        return;
    }
    let down: Vec<&str> = down.iter().map(String::as_str).collect();
    let mut stranded = asked(|| cluster.stranded(&down)).await.unwrap_or_default();
    for unreachable in survey.hosts.values_mut().filter_map(|answer| answer.as_mut().err()) {
        unreachable.stranded = unreachable.node.as_ref().and_then(|node| stranded.remove(node)).unwrap_or_default();
    }
}
