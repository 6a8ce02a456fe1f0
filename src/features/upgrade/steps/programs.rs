//! Swaps the kubelet and kubectl. A kubelet that does not come back gets its previous binary and configuration.

use std::time::Duration;

use crate::{
    action::{Completion, Effect, Requires, RunsOn, StepSpec, USUAL_GRACE, specs},
    cluster::Cluster,
    engine::Done,
    facts::{ApiServer, hop_name},
    host::{self, Payload, Supply},
    model::{Failure, Program, Version},
    steps::{
        HostStep, Perform, Steps, job,
        kubelet::{script, script_for},
        ready,
        wait::{self, Setback},
    },
};

pub const KUBECTL: StepSpec = StepSpec {
    name: "kubectl",
    effect: Effect::Changes,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(5),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    requires: Requires::ApiAndTarget,
    completion: Completion::Unrecorded,
    marks: &[],
};

pub struct SwapKubelet {
    pub target: Version,
    /// It talks only to the API server on its own host.
    pub has_own_server: bool,
}

#[async_trait::async_trait]
impl Perform for SwapKubelet {
    fn spec(&self) -> &'static StepSpec {
        &specs::KUBELET
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let (cluster, target) = (here.cluster, self.target);
        let [new, kubectl] = [Program::Kubelet, Program::Kubectl].map(|program| supply(here, program));
        let only = self.has_own_server.then(|| here.host.name());
        wait::retry(here.context, || api_servers_are_new(cluster, target, only)).await?;
        // The job puts the previous kubelet back by itself if it fails or is stopped.
        job::run(here, &swap(here, target, new, kubectl)?, job::Extent::Whole).await?;
        match ready::new_kubelet_is_back(here, target).await {
            Ok(()) => Ok(Done::OK),
            Err(failure) => Err(job::undo(here, failure, &restore(here, target)?, "the new kubelet is running").await),
        }
    }
}

/// Stands in for `SwapKubelet` on a host where only kubectl is out of date.
pub struct SwapKubectl;

#[async_trait::async_trait]
impl Perform for SwapKubectl {
    fn spec(&self) -> &'static StepSpec {
        &KUBECTL
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        job::run(here, &only_kubectl(supply(here, Program::Kubectl))?, job::Extent::Whole).await
    }
}

/// Where the host gets the program's new version from.
pub fn supply(here: HostStep<'_>, program: Program) -> Supply<'_> {
    let Some(lacks) = here.plan.pushes.get(here.host.name()) else { return Supply::Nothing };
    match lacks.binary(program, &here.facts.arch) {
        // A kubectl that was staged only for the supervisor's use is not installed.
        Some(_) if program == Program::Kubectl && !here.facts.programs.contains_key(&program) => Supply::Nothing,
        Some(binary) => Supply::File(&binary.file),
        None if lacks.packaged.contains(&program) => Supply::Packages(&here.claim.work),
        None => Supply::Nothing,
    }
}

/// The plan saw to this already. It is asked again because a kubelet ahead of an API server breaks pods.
async fn api_servers_are_new(cluster: &Cluster, target: Version, only: Option<&str>) -> Result<(), Setback> {
    for (host, server) in cluster.api_servers().await {
        if let Ok(ApiServer { version, .. }) = server
            && version < target
            && only.is_none_or(|own| own == host)
        {
            return Err(Failure::Failed(format!("the API server on {host} is still at {version}")).into());
        }
    }
    Ok(())
}

fn swap(here: HostStep<'_>, target: Version, kubelet: Supply, kubectl: Supply) -> Result<Payload, host::Error> {
    let script = script_for(here, target).args(["swap", &hop_name(target)]);
    Payload::of(&script.args([kubelet.argument(), kubectl.argument()]))
}

fn only_kubectl(kubectl: Supply) -> Result<Payload, host::Error> {
    Payload::of(&script().args(["kubectl", &kubectl.argument()]))
}

fn restore(here: HostStep<'_>, target: Version) -> Result<Payload, host::Error> {
    Payload::of(&script_for(here, target).args(["restore", &hop_name(target)]))
}
