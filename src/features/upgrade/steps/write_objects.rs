//! Writes objects in the API: kubeadm's, with the admin's edits in them, and the bundle's.

use std::time::Duration;

use serde_json::Value;

use crate::{
    action::{Completion, Effect, Goal, Requires, RunsOn, StepSpec, USUAL_GRACE, specs},
    cluster::describe,
    engine::Done,
    model::{Failure, merge::Rewrite, text},
    steps::{HostStep, Perform, Steps, apply, wait},
};

pub const WRITE_OBJECTS: StepSpec = StepSpec {
    name: "write-objects",
    effect: Effect::Changes,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(5),
    grace: USUAL_GRACE,
    runs_on: RunsOn::ControlPlanes,
    requires: Requires::ApiAndTarget,
    completion: Completion::Goal(Goal::Objects),
    marks: &[],
};

pub const WRITE_ADDONS: StepSpec =
    StepSpec { name: "write-addons", completion: Completion::Goal(Goal::Addons), ..WRITE_OBJECTS };

/// Each object is written once, so no pod is ever made from a half-way state.
pub struct WriteObjects {
    /// One of the two above.
    pub spec: &'static StepSpec,
    pub rewrites: Vec<Rewrite>,
}

#[async_trait::async_trait]
impl Perform for WriteObjects {
    fn spec(&self) -> &'static StepSpec {
        self.spec
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let (context, cluster) = (here.context, here.cluster);
        let mut changed = Vec::new();
        for rewrite in &self.rewrites {
            let name = describe(rewrite.object());
            let written = wait::retry(context, || cluster.rewrite(rewrite)).await;
            if written.map_err(|failure| failure.and(format!("that was for {name}")))? {
                changed.push(name);
            }
        }
        Ok(if changed.is_empty() {
            Done::Skipped("they are right already".into())
        } else {
            Done::Ok(text::list(changed, 4))
        })
    }
}

pub struct ApplyManifests {
    pub objects: Vec<Value>,
}

#[async_trait::async_trait]
impl Perform for ApplyManifests {
    fn spec(&self) -> &'static StepSpec {
        &specs::MANIFESTS
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        apply::run(here.context, here.cluster, &self.objects).await
    }
}
