//! Applies the bundle's manifests.

use serde_json::Value;

use crate::{
    action::{StepSpec, specs},
    engine::Done,
    model::Failure,
    steps::{HostStep, Perform, Steps, apply},
};

pub struct ApplyManifests {
    pub objects: Vec<Value>,
}

#[async_trait::async_trait]
impl Perform for ApplyManifests {
    fn spec(&self) -> &'static StepSpec {
        &specs::MANIFESTS
    }

    async fn perform(&self, steps: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        apply::run(here.context, steps.execution.cluster, &self.objects).await
    }
}
