//! A snapshot may have the Nodes of hosts that were removed since. Their pods, such as CoreDNS's, would be down for
//! the five minutes that Kubernetes waits before it replaces them.

use std::time::Duration;

use crate::{
    action::{Completion, Effect, Requires, RunsOn, StepSpec, USUAL_GRACE},
    engine::Done,
    model::{Failure, clock, text},
    plan::FleetState,
    steps::{
        HostStep, Perform, Steps,
        wait::{self, met},
    },
};

const SPEC: StepSpec = StepSpec {
    name: "delete-node",
    effect: Effect::Changes,
    usual_time: Duration::from_mins(1),
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::ControlPlanes,
    requires: Requires::Api,
    completion: Completion::Unrecorded,
    marks: &[],
};

/// A Node shows as it was in the snapshot until the controller manager has missed it, which takes under a minute.
const PATIENCE: Duration = Duration::from_mins(3);

pub struct DeleteRemovedNodes(Vec<String>);

impl DeleteRemovedNodes {
    pub fn of(state: &FleetState) -> Option<Self> {
        let mut nodes = Vec::from_iter(state.survey.removals()?.hosts.values().filter_map(|was| was.node.clone()));
        let is_claimed = |node: &String| state.nodes().any(|(_, facts)| facts.node_name.as_ref() == Some(node));
        nodes.retain(|node| state.survey.removed_host_of(node).is_some() && !is_claimed(node));
        (!nodes.is_empty()).then_some(Self(nodes))
    }
}

#[async_trait::async_trait]
impl Perform for DeleteRemovedNodes {
    fn spec(&self) -> &'static StepSpec {
        &SPEC
    }

    fn detail(&self) -> Option<String> {
        Some(text::list(&self.0, 5))
    }

    /// One that stays Ready has a kubelet behind it after all, and is left alone.
    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let (context, cluster) = (here.context, here.cluster);
        let are_down = || async {
            let ready = cluster.ready_nodes().await?;
            let first = self.0.iter().find(|node| ready.contains(*node));
            met(first.map(|node| format!("waiting for the Node {node} to show as down")))
        };
        clock::within(PATIENCE, wait::retry(context, are_down)).await.transpose()?;
        let ready = wait::retry(context, || cluster.ready_nodes()).await?;
        let (alive, down): (Vec<&String>, Vec<&String>) = self.0.iter().partition(|node| ready.contains(*node));
        for node in down {
            wait::retry(context, || cluster.delete_node(node)).await?;
        }
        Ok(if alive.is_empty() {
            Done::OK
        } else {
            Done::Skipped(format!("{} is Ready, and stays", text::list(alive, 5)))
        })
    }
}
