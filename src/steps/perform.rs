//! Hands each step the few things that it needs.

use std::{any::Any, sync::Arc};

use serde_json::{Value, json};

use super::{
    HostStep, Steps, adopt, apply, clean_up, command, confirm, drain, health, job::Extent, local, pull, push::Courier,
    ready, reboot,
};
use crate::{
    action::{Action, Bound, StepSpec},
    engine::Done,
    host::Payload,
    model::Failure,
};

/// A step that carries its own inputs. A feature's steps are all of this kind.
#[async_trait::async_trait]
pub trait Perform: Any + Send + Sync {
    fn spec(&self) -> &'static StepSpec;

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure>;

    /// Its fields in a plan's JSON.
    fn fields(&self) -> Value {
        json!({"uses": self.spec().name})
    }

    /// What a plan's text says beside its name.
    fn detail(&self) -> Option<String> {
        None
    }

    fn bound(self) -> Bound
    where
        Self: Sized,
    {
        let (spec, fields, detail) = (self.spec(), self.fields(), self.detail());
        let step: Box<dyn Perform> = Box::new(self);
        Bound { spec, fields, detail, step: Arc::new(step) }
    }

    fn action(self) -> Action
    where
        Self: Sized,
    {
        Action::Bound(self.bound())
    }
}

impl Bound {
    fn performer(&self) -> Option<&dyn Perform> {
        self.step.downcast_ref::<Box<dyn Perform>>().map(Box::as_ref)
    }
}

impl Action {
    /// The step's inputs, if it is of this type.
    pub fn inputs<T: Perform>(&self) -> Option<&T> {
        let Self::Bound(bound) = self else { return None };
        let step: &dyn Any = bound.performer()?;
        step.downcast_ref()
    }
}

fn has_no_inputs(spec: &StepSpec) -> Failure {
    Failure::Failed(format!("the plan could not give {} its inputs", spec.name))
}

impl Steps<'_> {
    pub(super) async fn perform(&self, here: HostStep<'_>) -> Result<Done, Failure> {
        let HostStep { context, plan, cluster, survey, .. } = here;
        let host = here.host.name();
        match &context.step.action {
            Action::Pull => pull::run(here, plan, Extent::Part).await,
            Action::Gate => self.gate(here).await,
            Action::Health => health::run(here).await,
            Action::Drain => {
                let node = survey.node(host).ok_or_else(|| Failure::Failed("its Node is not known".into()))?;
                Box::pin(self.drain(here, node)).await
            }
            Action::Soak { time, earlier, probe } => Box::pin(self.soak(here, *time, earlier, probe.as_ref())).await,
            Action::Uncordon => drain::uncordon(here).await,
            Action::Ready => {
                let in_hand = self.in_hand.lock().contains(here.node_name()?);
                ready::run(here, in_hand).await
            }
            Action::CleanUp => clean_up::run(here).await,
            // Its line in the journal is all that it does.
            Action::Seal => Ok(Done::OK),
            Action::Reboot => reboot::run(here, false).await,
            Action::Run { command } => command::run(here, &Payload::command(command, &self.environment(here))?).await,
            Action::Local { command, folder } => local::run(context, command, folder, &self.environment(here)).await,
            Action::Copy { from, to, mode, keeps_mode } => {
                command::copy(here, self.courier(), from, to, *mode, *keeps_mode).await
            }
            Action::Apply { objects, .. } => apply::run(context, cluster, objects).await,
            Action::Wait { until } => command::until(here, until, &self.environment(here)).await,
            Action::Confirm { message } => confirm::run(here, self.execution.laptop, message).await,
            Action::Adopt { job } => adopt::follow(here, job).await,
            Action::Recover { job } => adopt::recover(here, job).await,
            Action::Unbound(spec) => Err(has_no_inputs(spec)),
            Action::Bound(bound) => self.perform_bound(here, bound).await,
        }
    }

    pub(super) async fn perform_bound(&self, here: HostStep<'_>, bound: &Bound) -> Result<Done, Failure> {
        bound.performer().ok_or_else(|| has_no_inputs(bound.spec))?.perform(self, here).await
    }

    pub fn courier(&self) -> Courier<'_> {
        Courier { relay: self.execution.options.inventory.rollout.relay.map(|port| (&self.relay, port)) }
    }

    /// How values reach a user's commands.
    pub(super) fn environment(&self, here: HostStep<'_>) -> Vec<(&'static str, String)> {
        let usual = [
            ("UPKEEL_CLUSTER", here.options.inventory.name.clone()),
            ("UPKEEL_HOST", here.host.name().into()),
            ("UPKEEL_NODE", here.facts.node_name.clone().unwrap_or_default()),
            ("UPKEEL_ROLE", here.host.host().role.name().into()),
            ("UPKEEL_RUN", here.claim.run.clone()),
            ("UPKEEL_VERSION", here.plan.target.map(String::from).unwrap_or_default()),
        ];
        usual.into_iter().chain(here.context.step.environment.iter().cloned()).collect()
    }
}

#[cfg(test)]
impl crate::plan::Plan {
    /// Each step of this type, with its host.
    pub fn inputs<T: Perform>(&self) -> Vec<(&str, &T)> {
        self.steps().filter_map(|(task, step)| Some((task.host.as_str(), step.action.inputs()?))).collect()
    }
}
