//! Puts a playbook's file on a host.

use std::time::Duration;

use super::{Completion, Effect, RunsOn, Site, StepSpec, USUAL_GRACE, job};
use crate::{
    engine::Done,
    host::{Payload, step_script},
    model::{Artifact, Failure},
    steps::push::Courier,
};

pub const SPEC: StepSpec = StepSpec {
    name: "copy",
    effect: Effect::Unknown,
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::AnyHost,
    needs_api: false,
    needs_target: false,
    completion: Completion::Journal,
    records_itself: false,
};

pub async fn run(
    site: Site<'_>,
    courier: Courier<'_>,
    from: &Artifact,
    to: &str,
    mode: u32,
    keeps_mode: bool,
) -> Result<Done, Failure> {
    site.context.cancellable(courier.send(site, &[from], &[])).await?;
    let script = step_script!("copy", after "place").args([&from.sha256, to]).arg(format!("{mode:o}"));
    job::run(site, &Payload::of(&script.arg(if keeps_mode { "keep" } else { "set" }))?, job::Extent::Whole).await
}
