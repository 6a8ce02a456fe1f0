//! A playbook's own steps on a host: a command, a wait and a file.

use serde_json::json;

use super::{HostStep, job, lines::Lines};
use crate::{
    action::WaitFor,
    engine::Done,
    host::{Payload, step_script},
    model::{Artifact, Failure},
    steps::{
        push::Courier,
        wait::{self, met},
    },
};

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

pub async fn until(here: HostStep<'_>, until: &WaitFor, environment: &[(&str, String)]) -> Result<Done, Failure> {
    match until {
        WaitFor::Command(command) => {
            here.context.activity("waiting for its command to succeed");
            job::run(here, &Payload::until(command, environment)?, job::Extent::Whole).await
        }
        WaitFor::Rollout { kind, namespace, name } => {
            let object =
                json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"namespace": namespace, "name": name}});
            wait::retry(here.context, || async { met(here.cluster.rolled_out(&object).await?) })
                .await
                .map(|()| Done::OK)
        }
    }
}

pub async fn copy(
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
