//! The steps of `host out` and `host in`.

use std::time::Duration;

use crate::{
    action::{Completion, Effect, Mark, Requires, RunsOn, StepSpec, USUAL_GRACE},
    cluster::Return,
    engine::{Cordon, Done, Progress},
    facts::Out,
    model::{Failure, Finding, clock},
    steps::{HostStep, Perform, Steps, ready, wait},
};

const PODS_MOVED: StepSpec = StepSpec {
    name: "pods-moved",
    effect: Effect::Harmless,
    usual_time: Duration::from_secs(30),
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    requires: Requires::Api,
    completion: Completion::Unrecorded,
    marks: &[Mark::KeepsOut],
};

const TAKE_OUT: StepSpec = StepSpec {
    name: "take-out",
    effect: Effect::Changes,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(2),
    ..PODS_MOVED
};

const BRING_IN: StepSpec = StepSpec {
    name: "bring-in",
    timeout: Duration::from_mins(5),
    completion: Completion::Repeated,
    marks: &[],
    ..TAKE_OUT
};

/// Waits for the replacements of a drain's pods. One that is bound to the host never comes, so half the timeout is enough.
pub struct PodsMoved;

#[async_trait::async_trait]
impl Perform for PodsMoved {
    fn spec(&self) -> &'static StepSpec {
        &PODS_MOVED
    }

    async fn perform(&self, steps: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let context = here.context;
        let lookout = here.cluster.lookout(here.node_name()?);
        let moved = wait::on_news(context, &lookout, || Return::of_the_evicted(&lookout));
        let patience = context.step.timeout / 2;
        if let Some(result) = clock::within(patience, moved).await {
            result?;
            steps.note_recovery(here).await;
            return Ok(Done::OK);
        }
        let message = format!("after {}, upkeel was still {}", clock::show(patience), context.current_activity());
        let fix = "a pod that needs this host's disks or devices stays down without it";
        steps.report(vec![Finding::warning("replicas", Some(here.host.name().into()), message, fix.into())]);
        Ok(Done::Skipped("not every pod has a ready replacement".into()))
    }
}

/// It names its Node, since a control plane runs it for a host that does not answer.
pub struct MarkOut {
    pub node: String,
    pub out: Out,
    pub is_powered_off: bool,
}

#[async_trait::async_trait]
impl Perform for MarkOut {
    fn spec(&self) -> &'static StepSpec {
        &TAKE_OUT
    }

    fn detail(&self) -> Option<String> {
        Some(self.node.clone())
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        wait::retry(here.context, || here.cluster.take_out(&self.node, &self.out, self.is_powered_off)).await?;
        Ok(Done::OK)
    }
}

pub struct MarkIn;

#[async_trait::async_trait]
impl Perform for MarkIn {
    fn spec(&self) -> &'static StepSpec {
        &BRING_IN
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let node = here.node_name()?;
        ready::node_is_back(here, None).await?;
        ready::host_is_whole(here).await?;
        here.context.report(Progress::Cordon(Cordon::Unknown));
        let takes_pods = wait::retry(here.context, || here.cluster.bring_in(node)).await?;
        here.context.report(Progress::Cordon(if takes_pods { Cordon::Absent } else { Cordon::Present }));
        Ok(Done::OK)
    }
}
