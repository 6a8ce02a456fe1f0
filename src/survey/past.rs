//! Examines one backup on every host, and what has happened in the cluster since.

use std::time::Duration;

use futures::{StreamExt, stream};

use super::{HOSTS_AT_ONCE, inspect::bounded};
use crate::{
    cluster::Cluster,
    model::{Past, Survey},
    node::{Fleet, Node},
};

/// Long enough to hash a full-sized snapshot on a slow disk.
const EXAMINING_TIME: Duration = Duration::from_secs(600);

pub async fn past(fleet: &Fleet, cluster: &Cluster, survey: &Survey, name: String) -> Past {
    let examine = async |node: &Node| (node.name().to_owned(), bounded(EXAMINING_TIME, node.examine(&name)).await);
    let nodes = stream::iter(survey.reachable().filter_map(|(host, _)| fleet.get(host)));
    let hosts = nodes.map(&examine).buffer_unordered(HOSTS_AT_ONCE).collect().await;
    let mut past = Past { name, now: jiff::Timestamp::now(), hosts, newer: vec![], altered: vec![] };
    if let Some((_, taken)) =
        survey.backups().into_iter().find(|(name, _)| **name == past.name && survey.cluster.is_ok())
    {
        let (newer, altered) = tokio::join!(cluster.created_since(taken), cluster.altered(past.objects()));
        (past.newer, past.altered) = (newer.unwrap_or_default(), altered);
    }
    past
}
