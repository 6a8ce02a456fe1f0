//! Restarts one Node's kube-proxy, which reads its ConfigMap only as it starts.
//!
//! The DaemonSet is left as it is, so that its pods go at the run's own pace and the next upgrade finds no edit.

use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    documents::Kind,
    steps::{KUBELET, NewText},
};
use crate::{
    action::{Effect, StepSpec},
    cluster::pods,
    engine::Done,
    host::feature_script,
    model::{Failure, Journal, Json, clock},
    steps::{
        HostStep, Perform, Steps,
        wait::{self, Setback, met},
    },
};

pub const STEP: &str = "restart-proxy";
const PUTTING_BACK: Duration = Duration::from_secs(90);

const SPEC: StepSpec = StepSpec { name: STEP, effect: Effect::Changes, grace: Duration::from_mins(2), ..KUBELET };

const DAEMON_SET: &str = "kube-system/kube-proxy";
/// It has no probe, so it counts as ready as soon as it has started.
const STEADY: Duration = Duration::from_secs(10);

/// In a journal, says that the host's kube-proxy runs with this state of the ConfigMap.
pub fn restarted_for(map: &Value) -> String {
    Journal::key("restarted-for", map.text("/metadata/resourceVersion").unwrap_or_default())
}

pub struct RestartProxy {
    /// What puts the ConfigMap back.
    pub way_back: Option<NewText>,
}

#[async_trait::async_trait]
impl Perform for RestartProxy {
    fn spec(&self) -> &'static StepSpec {
        &SPEC
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let (context, like) = (here.context, Kind::Proxy.map());
        let map = wait::retry(context, || here.cluster.object(&like)).await?;
        let done = match context.cancellable(restart(here)).await {
            Ok(done) => done,
            Err(failure) if context.is_cancelled() && !context.timed_out() => return Err(failure),
            Err(failure) => return Err(self.put_back(here, failure).await),
        };
        here.host.record_done(here.claim, &restarted_for(&map)).await?;
        Ok(done)
    }
}

impl RestartProxy {
    async fn put_back(&self, here: HostStep<'_>, failure: Failure) -> Failure {
        let Some(way_back) = &self.way_back else { return failure };
        let undo = async {
            wait::persist(here.context, || way_back.write(here.cluster)).await?;
            restart(here).await
        };
        match clock::within(PUTTING_BACK, undo).await {
            Some(Ok(_)) => failure.and("its previous ConfigMap is back, and kube-proxy is running"),
            Some(Err(undoing)) => {
                failure.and(format!("putting its previous ConfigMap back failed: {}", undoing.text()))
            }
            None => {
                failure.and(format!("it is NOT back with its previous ConfigMap after {}", clock::show(PUTTING_BACK)))
            }
        }
    }
}

async fn restart(here: HostStep<'_>) -> Result<Done, Failure> {
    let (context, cluster, node) = (here.context, here.cluster, here.node_name()?);
    let own = || async {
        let mut on_it = cluster.pods_on(node).await?;
        on_it.retain(|pod| pods::daemon_set(pod).as_deref() == Some(DAEMON_SET));
        Ok::<_, Setback>(on_it)
    };
    let old = wait::persist(context, own).await?;
    if old.is_empty() {
        return Ok(Done::Skipped("it runs no kube-proxy".into()));
    }
    for pod in &old {
        wait::persist(context, || async { met(cluster.evict(pod).await?) }).await?;
    }
    if here.plan.excused(here.host.name()).daemons.contains(DAEMON_SET) {
        return Ok(Done::Ok("it was not ready before, and is not waited for".into()));
    }
    let ready_since = Mutex::new(None);
    let is_steady = || async {
        let new = own().await?.into_iter().find(|pod| old.iter().all(|old| old.metadata.uid != pod.metadata.uid));
        let new = new.ok_or_else(|| Setback::Passing("waiting for the new kube-proxy".into()))?;
        if pods::containers(&new).any(|container| container.restart_count > 0) {
            let script = feature_script!("config/sh/look", after "programs", after "crash").arg("last-words");
            let said = here.host.call(&script.arg(new.metadata.uid.clone().unwrap_or_default())).await?;
            return Err(Failure::Failed(format!("the new kube-proxy crashes ({})", said.trim())).into());
        }
        met((!pods::is_ready(&new)).then(|| format!("waiting for {}", pods::trouble(&new))))?;
        let since = *ready_since.lock().get_or_insert_with(Instant::now);
        met((since.elapsed() < STEADY).then(|| "seeing that the new kube-proxy stays up".into()))
    };
    wait::persist(context, is_steady).await.map(|()| Done::OK)
}
