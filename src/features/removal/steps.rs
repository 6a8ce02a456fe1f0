//! The steps of `host remove`. A control plane that stays runs those that need only the API.

use std::time::Duration;

use futures::future::try_join_all;

use crate::{
    action::{Completion, Effect, Mark, Requires, RunsOn, StepSpec, USUAL_GRACE},
    engine::Done,
    facts::{Removal, Removals},
    host::{Payload, feature_script},
    model::Failure,
    steps::{
        Execution, HostStep, Perform, Steps, job, static_pod,
        wait::{self, met},
    },
};

const NOTE_REMOVAL: StepSpec = StepSpec {
    name: "note-removal",
    effect: Effect::Changes,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(2),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    requires: Requires::Nothing,
    completion: Completion::Unrecorded,
    marks: &[],
};

const NOTE_RETURN: StepSpec = StepSpec { name: "note-return", ..NOTE_REMOVAL };

const STOP_NODE: StepSpec = StepSpec {
    name: "stop-node",
    effect: Effect::Disrupts,
    usual_time: Duration::from_secs(15),
    timeout: Duration::from_mins(5),
    marks: &[Mark::KeepsOut],
    ..NOTE_REMOVAL
};

const REMOVE_MEMBER: StepSpec = StepSpec { name: "remove-member", requires: Requires::Api, ..NOTE_REMOVAL };

const DELETE_NODE: StepSpec = StepSpec { name: "delete-node", ..REMOVE_MEMBER };

/// Puts a host on every control plane's list of the removed, or takes it off.
pub struct NoteRemovals {
    pub host: String,
    pub removal: Option<Removal>,
}

#[async_trait::async_trait]
impl Perform for NoteRemovals {
    fn spec(&self) -> &'static StepSpec {
        if self.removal.is_some() { &NOTE_REMOVAL } else { &NOTE_RETURN }
    }

    fn detail(&self) -> Option<String> {
        Some(self.host.clone())
    }

    async fn perform(&self, steps: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let Execution { options, survey, fleet, claim, .. } = steps.execution;
        let mut hosts = survey.removals().map(|list| list.hosts.clone()).unwrap_or_default();
        hosts.remove(&self.host);
        hosts.extend(self.removal.clone().map(|removal| (self.host.clone(), removal)));
        let list = Removals { format: Removals::FORMAT, generation: claim.generation, hosts };
        let answered = options.inventory.control_planes().filter(|host| survey.host(&host.name).is_some());
        let writes: Vec<_> =
            answered.filter_map(|host| fleet.get(&host.name)).map(|remote| remote.keep_removals(&list)).collect();
        here.context.cancellable(try_join_all(writes)).await.map(|_| Done::OK)
    }
}

/// Stops the kubelet for good, and a control plane's components other than etcd, whose vote may still be needed.
pub struct StopNode;

#[async_trait::async_trait]
impl Perform for StopNode {
    fn spec(&self) -> &'static StepSpec {
        &STOP_NODE
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let script =
            feature_script!("removal/stop", after "programs", after "processes", after "unblock", after "step-out");
        job::run(here, &Payload::of(&static_pod::with_way_out(script, here))?, job::Extent::Whole).await
    }
}

pub struct RemoveMember {
    pub id: String,
    pub node: Option<String>,
    pub must_be_down: bool,
}

#[async_trait::async_trait]
impl Perform for RemoveMember {
    fn spec(&self) -> &'static StepSpec {
        &REMOVE_MEMBER
    }

    fn detail(&self) -> Option<String> {
        self.node.clone()
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        if let Some(node) = self.node.as_ref().filter(|_| self.must_be_down) {
            is_still_down(here, node).await?;
        }
        here.context.cancellable(remove_member(here, &self.id)).await.map(|()| Done::OK)
    }
}

/// Cancelling it is up to the caller. The member's etcd exits by itself.
pub async fn remove_member(here: HostStep<'_>, id: &str) -> Result<(), Failure> {
    wait::persist(here.context, || async { met(here.cluster.remove_etcd_member(id).await?) }).await
}

pub struct DeleteNode {
    pub node: String,
    pub must_be_down: bool,
}

#[async_trait::async_trait]
impl Perform for DeleteNode {
    fn spec(&self) -> &'static StepSpec {
        &DELETE_NODE
    }

    fn detail(&self) -> Option<String> {
        Some(self.node.clone())
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        if self.must_be_down {
            is_still_down(here, &self.node).await?;
        }
        wait::retry(here.context, || here.cluster.delete_node(&self.node)).await.map(|()| Done::OK)
    }
}

async fn is_still_down(here: HostStep<'_>, node: &str) -> Result<(), Failure> {
    if wait::retry(here.context, || here.cluster.ready_nodes()).await?.contains(node) {
        return Err(Failure::OffHost(format!("the Node {node} is Ready again, so it is not powered off")));
    }
    Ok(())
}
