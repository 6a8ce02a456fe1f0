//! Runs the admin's command on a host.

use super::{Site, job, lines::Lines};
use crate::{engine::Done, host::Payload, model::Failure};

pub async fn run(site: Site<'_>, payload: &Payload) -> Result<Done, Failure> {
    let id = job::new_id();
    site.context.activity("running its command");
    let result = job::run_as(site, &id, payload, job::Extent::Whole, Lines::new(site.context)).await;
    // No clean-up follows a command that no journal records. A record that stays is removed by the next one.
    if site.context.step.journal.is_none() {
        let _ = site.host.forget_job(&id).await;
    }
    result
}
