//! Measures what a plan's steps cost the cluster's users.

use super::{Execution, Steps};
use crate::{
    action::Effect,
    host::Remote,
    model::{Cost, Role},
};

/// The workers from which the API is asked, if it can be.
const MOST_WORKERS: usize = 2;

impl Steps<'_> {
    pub(super) fn may_disrupt_a_control_plane(&self) -> bool {
        let Execution { options, plan, .. } = self.execution;
        let mut disrupting = plan.steps().filter(|(_, step)| step.action.spec().effect >= Effect::Unknown);
        disrupting.any(|(task, _)| options.inventory.control_planes().any(|host| host.name == task.host))
    }

    /// Samples the API for ever, if the plan disrupts a control plane.
    pub async fn sample_the_api<T>(&self) -> T {
        let Execution { options, survey, fleet, cluster, .. } = self.execution;
        let answered = || options.inventory.hosts.iter().filter(|host| survey.host(&host.name).is_some());
        let control_planes = || answered().filter(|host| host.is_control_plane());
        let is_at_risk = self.may_disrupt_a_control_plane();
        let first = || survey.host(&control_planes().next()?.name)?.manifests.get("kube-apiserver")?.endpoint.clone();
        let endpoint = survey.cluster.as_ref().ok().and_then(|cluster| cluster.shared_endpoint.clone().or_else(first));
        let Some(endpoint) = endpoint.filter(|_| is_at_risk) else { return std::future::pending().await };
        // On a control plane, the endpoint's name may stand for that host alone.
        let workers = answered().rev().filter(|host| host.role == Role::Worker).take(MOST_WORKERS);
        let hosts: Vec<&Remote> = workers.chain(control_planes()).filter_map(|host| fleet.get(&host.name)).collect();
        cluster.sample(endpoint, &hosts, &self.cost).await
    }

    /// For when the steps have ended.
    pub async fn cost(&self) -> Cost {
        self.note_what_is_still_down().await;
        std::mem::take(&mut self.cost.lock())
    }
}
