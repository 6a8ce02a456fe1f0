//! Restarts the components that must load their renewed certificates.

use std::time::Duration;

use crate::{
    action::{Mark, StepSpec, specs},
    engine::Done,
    host::{Payload, feature_script},
    model::Failure,
    steps::{HostStep, Perform, Steps, job, static_pod},
};

/// It takes the place of a playbook's command.
const SPEC: StepSpec = StepSpec {
    usual_time: Duration::from_secs(30),
    marks: &[Mark::RecordsItself, Mark::RestartsControlPlane],
    ..specs::RUN
};

pub struct RestartComponents;

#[async_trait::async_trait]
impl Perform for RestartComponents {
    fn spec(&self) -> &'static StepSpec {
        &SPEC
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let script =
            feature_script!("certs/restart", after "programs", after "processes", after "unblock", after "step-out");
        job::run(here, &Payload::of(&static_pod::with_way_out(script, here))?, job::Extent::Whole).await
    }
}
