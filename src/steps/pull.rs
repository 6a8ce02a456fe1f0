//! Has a host fetch images from a registry by itself.

use super::{HostStep, job};
use crate::{
    engine::Done,
    host::{self, Payload, step_script},
    model::{Failure, text},
    plan::Plan,
};

pub async fn run(here: HostStep<'_>, plan: &Plan, extent: job::Extent) -> Result<Done, Failure> {
    let images = plan.pulls.get(here.host.name()).map_or(&[][..], Vec::as_slice);
    job::run(here, &payload(images)?, extent).await?;
    Ok(Done::Ok(format!("pulled {}", text::count(images.len(), "image"))))
}

fn payload(images: &[String]) -> Result<Payload, host::Error> {
    Payload::of(&step_script!("pull", after "runtime").args(images))
}
