//! A step's `if`.

use super::{HostStep, Steps, job, lines::Lines, local};
use crate::{
    action::Action,
    host::{JobEnd, Payload},
    model::Failure,
};

impl Steps<'_> {
    /// A step that an earlier run began is finished whatever its condition now says, since its own work may be why.
    pub(super) async fn condition_holds(&self, here: HostStep<'_>) -> Result<bool, Failure> {
        let context = here.context;
        let Some(command) = context.step.condition.as_ref().filter(|_| !context.step.was_begun) else {
            return Ok(true);
        };
        context.activity("running its condition");
        let environment = self.environment(here);
        let status = match &context.step.action {
            Action::Local { folder, .. } => local::execute(context, command, folder, &environment).await?.into(),
            _ => {
                let id = job::new_id();
                let mut lines = Lines::new(context);
                let payload = Payload::command(command, &environment)?;
                let end = job::to_its_end(here, &id, &payload, job::Extent::Part, &mut lines).await?;
                let _ = here.host.forget_job(&id).await;
                match end {
                    JobEnd::Exited { status, .. } => i64::from(status),
                    end => return job::judge(end, lines).map(|_| true),
                }
            }
        };
        match status {
            0 | 1 => Ok(status == 0),
            _ => Err(Failure::Failed(format!("its `if` exited with status {status}, which is neither 0 nor 1"))),
        }
    }
}
