//! A host is done when its Node, its DaemonSet and static pods, and the replacements of its evicted pods are Ready.

use futures::FutureExt;

use super::{
    HostStep,
    wait::{self, Setback, met},
};
use crate::{
    cluster::{Fresh, Return},
    engine::Done,
    model::{Failure, Parts, Version},
};

const MOST_RESTARTS: u64 = 2;

/// Unless the Node is `in_hand`, a record of evictions on it is one that release 0.1.0 left behind.
pub async fn run(here: HostStep<'_>, in_hand: bool) -> Result<Done, Failure> {
    let node = here.node_name()?;
    let booted = node_is_back(here, None).await?;
    if !in_hand {
        host_is_whole(here).await?;
    }
    let note = here.plan.notes.get(here.host.name());
    let expected = note.map(|note| note.expected.clone()).unwrap_or_default();
    let excused = here.plan.excused(here.host.name());
    let awaited = Return { booted, excused, expected: &expected, was_drained: in_hand };
    let lookout = here.cluster.lookout(node);
    wait::on_news(here.context, &lookout, || awaited.is_complete(&lookout)).await?;
    wait::retry(here.context, || here.cluster.forget_evictions(node)).await.map(|()| Done::OK)
}

/// Waits for the mounts, links and services that the host had. A drained Node must not take pods without them.
pub async fn host_is_whole(here: HostStep<'_>) -> Result<(), Failure> {
    let Some(note) = here.plan.notes.get(here.host.name()) else { return Ok(()) };
    let expected = Parts::joined(&note.expected.parts, &Parts::default());
    if expected == Parts::default() {
        return Ok(());
    }
    wait::retry(here.context, || async { met(expected.awaited(&here.host.parts().await?)) }).await
}

/// Waits for a Ready status that the kubelet now running has posted. Returns when the host booted.
pub async fn node_is_back(here: HostStep<'_>, version: Option<Version>) -> Result<i64, Failure> {
    wait_for_the_node(here, version, None).await
}

/// The same for a kubelet that was just installed, which is given up on if it keeps crashing.
pub async fn new_kubelet_is_back(here: HostStep<'_>, version: Version) -> Result<(), Failure> {
    wait_for_the_node(here, Some(version), Some(MOST_RESTARTS)).await.map(drop)
}

async fn wait_for_the_node(
    here: HostStep<'_>,
    version: Option<Version>,
    most_restarts: Option<u64>,
) -> Result<i64, Failure> {
    let node = here.node_name()?;
    let running_kubelet = async || {
        let state = here.host.kubelet_state().await?;
        if most_restarts.is_some_and(|most| state.restarts > most) {
            return Err(Failure::Failed("the new kubelet keeps crashing".into()).into());
        }
        let why =
            if state.last_words.is_empty() { String::new() } else { format!(", which said: {}", state.last_words) };
        met((!state.active).then(|| format!("waiting for the kubelet{why}")))?;
        Ok::<_, Setback>(state)
    };
    let back = || async {
        // Trouble with the kubelet is the better reason, so it neither waits for the API nor gives way to its error.
        let (state, report) = tokio::try_join!(running_kubelet(), here.cluster.node_report(node).map(Ok))?;
        met(report?.shows_ready(&Fresh { since: state.started, boot: &state.boot, version }))?;
        Ok::<_, Setback>(state.booted)
    };
    wait::retry(here.context, back).await
}
