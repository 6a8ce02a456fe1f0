//! Runs the admin's command on a host.

use super::{HostStep, job, lines::Lines};
use crate::{engine::Done, host::Payload, model::Failure};

pub async fn run(here: HostStep<'_>, payload: &Payload) -> Result<Done, Failure> {
    let id = job::new_id();
    here.context.activity("running its command");
    let result = job::run_as(here, &id, payload, job::Extent::Whole, Lines::new(here.context)).await;
    // No clean-up follows a command that no journal records. A record that stays is removed by the next one.
    if here.context.step.journal.is_none() {
        let _ = here.host.forget_job(&id).await;
    }
    result
}
