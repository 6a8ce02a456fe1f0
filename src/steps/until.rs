//! Waits for a playbook's condition: a command that succeeds, or a rollout.

use serde_json::json;

use super::{
    HostStep, job,
    wait::{self, met},
};
use crate::{action::WaitFor, cluster::Cluster, engine::Done, host::Payload, model::Failure};

pub async fn run(
    here: HostStep<'_>,
    cluster: &Cluster,
    until: &WaitFor,
    environment: &[(&str, String)],
) -> Result<Done, Failure> {
    match until {
        WaitFor::Command(command) => {
            here.context.activity("waiting for its command to succeed");
            job::run(here, &Payload::until(command, environment)?, job::Extent::Whole).await
        }
        WaitFor::Rollout { kind, namespace, name } => {
            let object =
                json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"namespace": namespace, "name": name}});
            wait::retry(here.context, || async { met(cluster.rolled_out(&object).await?) }).await.map(|()| Done::OK)
        }
    }
}
