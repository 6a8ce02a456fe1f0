//! Swaps the kubelet. One that does not come back gets its previous binary and configuration.

use std::time::Duration;

use super::{
    Completion, Effect, Goal, RunsOn, Site, StepSpec, USUAL_GRACE, job, ready,
    wait::{self, Setback},
};
use crate::{
    cluster::Cluster,
    engine::Done,
    facts::{ApiServer, hop_name},
    host::{self, Payload, Supply, installer},
    model::{Failure, Version},
    ssh::Script,
};

pub const SWAP: StepSpec = StepSpec {
    name: "kubelet",
    effect: Effect::Disrupts,
    timeout: Duration::from_mins(5),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: true,
    completion: Completion::Goal(Goal::Kubelet),
    records_itself: false,
};

pub const KUBECTL: StepSpec = StepSpec {
    name: "kubectl",
    effect: Effect::Changes,
    timeout: Duration::from_mins(5),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: true,
    completion: Completion::Unrecorded,
    records_itself: false,
};

pub const RESTART: StepSpec = StepSpec {
    name: "restart-kubelet",
    effect: Effect::Changes,
    timeout: Duration::from_mins(5),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: false,
    completion: Completion::Repeated,
    records_itself: false,
};

pub async fn run(
    site: Site<'_>,
    cluster: &Cluster,
    target: Version,
    new: Supply<'_>,
    kubectl: Supply<'_>,
) -> Result<Done, Failure> {
    wait::retry(site.context, || api_servers_are_new(cluster, target)).await?;
    // The job puts the previous kubelet back by itself if it fails or is stopped.
    job::run(site, &swap(target, new, kubectl)?, job::Extent::Whole).await?;
    match ready::new_kubelet_is_back(site, cluster, target).await {
        Ok(()) => Ok(Done::OK),
        Err(failure) => Err(job::undo(site, failure, &restore(target)?, "the new kubelet is running").await),
    }
}

/// The plan saw to this already. It is asked again because a kubelet ahead of an API server breaks pods.
async fn api_servers_are_new(cluster: &Cluster, target: Version) -> Result<(), Setback> {
    for (host, server) in cluster.api_servers().await {
        if let Ok(ApiServer { version, .. }) = server
            && version < target
        {
            return Err(Failure::Failed(format!("the API server on {host} is still at {version}")).into());
        }
    }
    Ok(())
}

pub async fn swap_kubectl(site: Site<'_>, kubectl: Supply<'_>) -> Result<Done, Failure> {
    job::run(site, &only_kubectl(kubectl)?, job::Extent::Whole).await
}

pub async fn restart(site: Site<'_>) -> Result<Done, Failure> {
    job::run(site, &only_restart()?, job::Extent::Whole).await
}

fn script() -> Script {
    installer!("kubelet", after "crash", after "replace", after "service")
}

fn swap(target: Version, kubelet: Supply, kubectl: Supply) -> Result<Payload, host::Error> {
    let script = script().args(["swap", &hop_name(target)]);
    Payload::of(&script.args([kubelet.argument(), kubectl.argument()]))
}

fn only_kubectl(kubectl: Supply) -> Result<Payload, host::Error> {
    Payload::of(&script().args(["kubectl", &kubectl.argument()]))
}

fn restore(target: Version) -> Result<Payload, host::Error> {
    Payload::of(&script().args(["restore", &hop_name(target)]))
}

pub(super) fn revert(hop: Version, version: Version) -> Result<Payload, host::Error> {
    Payload::of(&script().args(["revert", &hop_name(hop)]).arg(version))
}

pub(super) fn only_restart() -> Result<Payload, host::Error> {
    Payload::of(&script().arg("restart"))
}
