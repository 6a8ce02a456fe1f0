//! Waits for the addons that kubeadm manages.

use serde_json::json;

use super::{
    HostStep,
    wait::{self, met},
};
use crate::{cluster::StalledRollout, model::Failure};

/// A DaemonSet never finishes rolling out while one of its pods cannot be ready, so its other pods are then replaced here.
/// A Deployment that was not ready before the work began is not waited for.
pub async fn rolled_out(here: HostStep<'_>, name: &str) -> Result<(), Failure> {
    let HostStep { context, cluster, survey, .. } = here;
    let is_excused = here.plan.excused(here.host.name()).addons.contains(name);
    // A worker may have been lost since the survey.
    let is_down = async || wait::retry(context, || cluster.nodes_down()).await.map(|down| !down.is_empty());
    let kind = match name {
        "coredns" if is_excused => return Ok(()),
        "coredns" => "Deployment",
        _ if !is_excused && survey.cluster.as_ref().is_ok_and(|facts| facts.all_ready()) && !is_down().await? => {
            "DaemonSet"
        }
        _ => {
            let rollout = StalledRollout::of(name);
            return wait::retry(context, || async { met(rollout.advance(cluster).await?) }).await;
        }
    };
    let object = json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"namespace": "kube-system", "name": name}});
    wait::retry(context, || async { met(cluster.rolled_out(&object).await?) }).await
}
