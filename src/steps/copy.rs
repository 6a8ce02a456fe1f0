//! Puts a playbook's file on a host.

use super::{HostStep, job, push::Courier};
use crate::{
    engine::Done,
    host::{Payload, step_script},
    model::{Artifact, Failure},
};

pub async fn run(
    here: HostStep<'_>,
    courier: Courier<'_>,
    from: &Artifact,
    to: &str,
    mode: u32,
    keeps_mode: bool,
) -> Result<Done, Failure> {
    here.context.cancellable(courier.send(here, &[from], &[])).await?;
    let script = step_script!("copy", after "place").args([&from.sha256, to]).arg(format!("{mode:o}"));
    job::run(here, &Payload::of(&script.arg(if keeps_mode { "keep" } else { "set" }))?, job::Extent::Whole).await
}
