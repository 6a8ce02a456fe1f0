//! A host is done when its Node, its DaemonSet and static pods, and the replacements of its evicted pods are Ready.

use std::time::Duration;

use super::{
    Completion, Effect, RunsOn, Site, StepSpec, USUAL_GRACE,
    wait::{self, met},
};
use crate::{
    cluster::{Cluster, Fresh, Return},
    engine::Done,
    model::{Failure, Unready, Version},
};

pub const SPEC: StepSpec = StepSpec {
    name: "ready",
    effect: Effect::Harmless,
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: false,
    completion: Completion::Repeated,
    records_itself: false,
};

/// Unless the Node is `in_hand`, a record of evictions on it is one that release 0.1.0 left behind.
pub async fn run(site: Site<'_>, cluster: &Cluster, excused: &Unready, in_hand: bool) -> Result<Done, Failure> {
    let node = site.node_name()?;
    let booted = node_is_back(site, cluster, None).await?;
    let note = site.plan.notes.get(site.host.name());
    let expected = note.map(|note| note.expected.clone()).unwrap_or_default();
    let awaited = Return { booted, excused, expected: &expected, was_drained: in_hand };
    let lookout = cluster.lookout(node);
    wait::on_news(site.context, &lookout, || awaited.is_complete(&lookout)).await?;
    wait::retry(site.context, || cluster.forget_evictions(node)).await.map(|()| Done::OK)
}

/// Waits for a Ready status that the kubelet now running has posted. Returns when the host booted.
pub async fn node_is_back(site: Site<'_>, cluster: &Cluster, version: Option<Version>) -> Result<i64, Failure> {
    let node = site.node_name()?;
    let back = || async {
        let (state, report) = tokio::join!(site.host.kubelet_state(), cluster.node_report(node));
        let state = state?;
        let why =
            if state.last_words.is_empty() { String::new() } else { format!(", which said: {}", state.last_words) };
        met((!state.active).then(|| format!("waiting for the kubelet{why}")))?;
        met(report?.shows_ready(&Fresh { since: state.started, boot: &state.boot, version }))?;
        Ok::<_, wait::Setback>(state.booted)
    };
    wait::retry(site.context, back).await
}
