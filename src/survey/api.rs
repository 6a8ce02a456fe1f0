//! Asks the API about the cluster.

use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::Value;

use super::asked;
use crate::{
    cluster::{Cluster, Error},
    facts::{ClusterFacts, Survey},
    model::{
        Answer,
        clock::{self, Patience},
    },
};

/// The cluster's part of a survey, asked for until `patience` runs out. `failures` is from `connect`.
pub async fn cluster(cluster: &Cluster, failures: Vec<(String, String)>, patience: Duration) -> Answer<ClusterFacts> {
    if cluster.endpoints().is_empty() {
        let reasons: String = failures.iter().map(|(host, why)| format!("; {host}: {why}")).collect();
        return Err(format!("no control plane leads to the API{reasons}"));
    }
    let asked = clock::retry(Patience::Pauses(patience), |error: &Error| error.passing, || cluster.facts());
    let mut facts = asked.await.map_err(|error| error.message)?;
    for (host, why) in failures {
        facts.api_servers.insert(host, Err(why));
    }
    Ok(facts)
}

/// Notes which of the bundle's objects applying would change.
pub async fn manifests(cluster: &Cluster, objects: &[Value], facts: &mut ClusterFacts) {
    let tried: Vec<_> = stream::iter(objects).map(|object| cluster.unapplied(object)).buffered(8).collect().await;
    facts.unapplied = tried.into_iter().flatten().collect();
}

/// Adds what `Survey::emulation` needs, if there is a trial.
pub async fn default_writes(cluster: &Cluster, survey: &mut Survey) {
    if survey.trial().is_some()
        && let Ok(facts) = &mut survey.cluster
    {
        facts.default_writes = asked(|| cluster.default_writes()).await.ok();
    }
}

/// Adds the gates that are alpha in the release that the API servers act as.
pub async fn alpha_gates(cluster: &Cluster, survey: &mut Survey) {
    if let Ok(facts) = &mut survey.cluster {
        facts.alpha_gates = cluster.alpha_gates().await;
    }
}
