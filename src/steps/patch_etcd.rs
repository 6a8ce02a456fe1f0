//! Moves one etcd member to a later patch release, by changing the image in its manifest and nothing else.

use std::time::Duration;

use super::{
    Completion, Effect, Goal, RunsOn, Site, StepSpec, job, quorum, static_pod,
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
    let payload = |mode: &str| {
        let script = installer!("patch_etcd", after "processes", after "unblock", after "crash", after "starts",
            after "programs", after "replace", after "static-pod");
        Payload::of(&script.args([mode, &hop_name(target), image]).args(static_pod::arguments(site, "etcd")))
    };
    job::run(site, &payload("patch")?, job::Extent::Part).await?;
    if let Err(failure) = has_joined(site, cluster, image).await {
        return Err(job::undo(site, failure, &payload("restore")?, "the new etcd is running").await);
    }
    // Another member may be why this waits, and restarting this one would not help that.
    quorum::member_is_back(site, cluster).await
}

/// A tag is only a name, so the member itself is asked what it is.
async fn has_joined(site: Site<'_>, cluster: &Cluster, image: &str) -> Result<(), Failure> {
    let version = || async {
        let answer = cluster.etcd().await.0.remove(site.host.name());
        let member = answer.and_then(Result::ok).filter(|member| member.has_leader);
        met(member.is_none().then(|| "waiting for the new etcd to join the others".into()))?;
        Ok::<_, wait::Setback>(member.and_then(|member| member.version))
    };
    match wait::retry(site.context, version).await? {
        Some(running) if Some(running) < image_version(image) => {
            Err(Failure::Failed(format!("{image} holds etcd {running}")))
        }
        _ => Ok(()),
    }
}
