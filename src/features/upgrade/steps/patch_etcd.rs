//! Moves one etcd member to a later patch release, by changing the image in its manifest and nothing else.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    action::{Completion, Effect, Goal, Mark, Requires, RunsOn, StepSpec},
    engine::Done,
    facts::hop_name,
    host::{Payload, feature_script},
    model::{Failure, Version, image_version},
    steps::{
        HostStep, Perform, Steps, job, quorum, static_pod,
        wait::{self, met},
    },
};

pub const PATCH_ETCD: StepSpec = StepSpec {
    name: "patch-etcd",
    effect: Effect::Disrupts,
    usual_time: Duration::from_mins(1),
    timeout: Duration::from_mins(10),
    // It covers the start of the previous etcd.
    grace: Duration::from_mins(3),
    runs_on: RunsOn::ControlPlanes,
    requires: Requires::ApiAndTarget,
    completion: Completion::Goal(Goal::EtcdPatch),
    marks: &[Mark::RestartsControlPlane],
};

pub struct PatchEtcd {
    pub hop: Version,
    pub image: String,
}

#[async_trait::async_trait]
impl Perform for PatchEtcd {
    fn spec(&self) -> &'static StepSpec {
        &PATCH_ETCD
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let image = self.image.as_str();
        let payload = |mode: &str| {
            let script = feature_script!("upgrade/steps/patch-etcd", after "runtime", after "owner", after "place", after "repositories",
        after "package-install", after "install", after "processes", after "unblock", after "crash", after "starts",
            after "programs", after "replace", after "service", after "step-out", after "pod-ready", after "kubelet-files",
                after "control-plane");
            Payload::of(&static_pod::about_all(script, here, &BTreeMap::new()).args([mode, &hop_name(self.hop), image]))
        };
        job::run(here, &payload("patch")?, job::Extent::Part).await?;
        if let Err(failure) = has_joined(here, image).await {
            return Err(job::undo(here, failure, &payload("restore")?, "the new etcd is running").await);
        }
        // Another member may be why this waits, and restarting this one would not help that.
        quorum::member_is_back(here).await
    }
}

/// A tag is only a name, so the member itself is asked what it is.
async fn has_joined(here: HostStep<'_>, image: &str) -> Result<(), Failure> {
    let version = || async {
        let answer = here.cluster.etcd().await.0.remove(here.host.name());
        let member = answer.and_then(Result::ok).filter(|member| member.has_leader);
        met(member.is_none().then(|| "waiting for the new etcd to join the others".into()))?;
        Ok::<_, wait::Setback>(member.and_then(|member| member.version))
    };
    match wait::retry(here.context, version).await? {
        Some(running) if Some(running) < image_version(image) => {
            Err(Failure::Failed(format!("{image} holds etcd {running}")))
        }
        _ => Ok(()),
    }
}
