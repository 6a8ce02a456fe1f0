//! Says on a Node what is being done to it, for `kubectl describe` and the cluster's own alerts.

use std::time::Duration;

use super::{HostStep, Steps};
use crate::{
    action::{Action, Effect},
    engine::Done,
    evidence::redact,
    model::{Failure, clock},
};

/// An Event is not worth waiting for an API that is away.
const TELLING_TIME: Duration = Duration::from_secs(2);

pub enum Occasion<'a> {
    Cordoned,
    StepEnded(&'a Result<Done, Failure>),
}

impl Steps<'_> {
    pub(super) async fn tell_the_node(&self, here: HostStep<'_>, occasion: Occasion<'_>) {
        let step = &here.context.step;
        let name = &step.name;
        let (reason, what) = match occasion {
            Occasion::Cordoned => ("MaintenanceStarted", "cordoned, to be drained".into()),
            Occasion::StepEnded(Ok(_)) if step.action == Action::Ready => {
                ("MaintenanceFinished", "the Node and its pods are ready again".into())
            }
            Occasion::StepEnded(Ok(Done::Ok(_))) if step.action.spec().effect == Effect::Disrupts => {
                ("MaintenanceStep", format!("{name} is done"))
            }
            Occasion::StepEnded(Ok(_)) => return,
            Occasion::StepEnded(Err(Failure::Stopped(_))) if !here.context.timed_out() => {
                ("MaintenanceStopped", format!("{name} was stopped"))
            }
            Occasion::StepEnded(Err(Failure::Stopped(_) | Failure::TimedOut(_))) => {
                ("MaintenanceFailed", format!("{name} timed out"))
            }
            // Whoever may list Events would read a host's words too, so those stay in the run's own record.
            Occasion::StepEnded(Err(_)) => ("MaintenanceFailed", format!("{name} failed")),
        };
        let Some(node) = here.facts.node_name.as_ref().filter(|_| here.survey.cluster.is_ok()) else {
            return;
        };
        let message = redact(&format!("{what} (upkeel, run {} by {})", here.claim.run, here.claim.holder));
        let told = here.cluster.node_event(node, reason, &message, reason == "MaintenanceFailed");
        if let Some(Err(error)) = clock::within(TELLING_TIME, told).await {
            tracing::debug!(node, %error, "no Event was recorded");
        }
    }
}
