//! Moves one etcd member to a later patch release, by changing the image in its manifest and nothing else.

use std::time::Duration;

use super::{
    Completion, Effect, Goal, RunsOn, Site, StepSpec, job, quorum,
    wait::{self, met},
};
use crate::{
    cluster::Cluster,
    engine::Done,
    facts::{hop_name, image_version},
    host::{Payload, installer},
    model::{Failure, Version},
};

pub const SPEC: StepSpec = StepSpec {
    name: "patch-etcd",
    effect: Effect::Disrupts,
    timeout: Duration::from_mins(10),
    // It covers the start of the previous etcd.
    grace: Duration::from_mins(3),
    runs_on: RunsOn::ControlPlanes,
    needs_api: true,
    needs_target: true,
    completion: Completion::Goal(Goal::EtcdPatch),
    records_itself: false,
};

pub async fn run(site: Site<'_>, cluster: &Cluster, target: Version, image: &str) -> Result<Done, Failure> {
    let script =
        installer!("patch_etcd", after "processes", after "unblock", after "crash", after "starts", after "swap");
    let script =
        script.args([&hop_name(target), image]).args(["kube-apiserver", "etcd"].map(|name| site.facts.endpoint(name)));
    job::run(site, &Payload::of(&script)?, job::Extent::Part).await?;
    // A tag is only a name, so the member itself is asked what it is.
    let version = || async {
        let answer = cluster.etcd().await.0.remove(site.host.name());
        let member = answer.and_then(Result::ok).filter(|member| member.has_leader);
        met(member.is_none().then(|| "waiting for the new etcd to join the others".into()))?;
        Ok::<_, wait::Setback>(member.and_then(|member| member.version))
    };
    let running = wait::retry(site.context, version).await?;
    if let Some(running) = running.filter(|running| Some(*running) < image_version(image)) {
        return Err(Failure::Failed(format!("{image} holds etcd {running}")));
    }
    quorum::member_is_back(site, cluster).await
}
