//! Takes over a job that an earlier run left on a host.

use super::{HostStep, job, lines::Lines};
use crate::{
    engine::Done,
    host::{Claim, Error, JobEnd, Remote, step_script},
    model::Failure,
};

/// Follows the job to its end. If the earlier run cancelled it, the next plan does what is left.
pub async fn follow(here: HostStep<'_>, id: &str) -> Result<Done, Failure> {
    here.context.activity("following a job of an earlier run");
    let mut lines = Lines::new(here.context);
    match job::follow_or_cancel(here, id, &mut lines).await? {
        JobEnd::Cancelled(note) if !here.context.is_cancelled() => {
            Ok(Done::Skipped(format!("it had been cancelled; {note}")))
        }
        JobEnd::Lost { rebooted: true } => Ok(Done::Skipped("the host went down under it".into())),
        JobEnd::Lost { rebooted: false } => Ok(Done::Skipped("it was stopped on the host, and left no result".into())),
        end => job::judge(end, lines),
    }
}

/// Puts back the files that kubeadm had moved away or half written when its host went down.
pub async fn recover(here: HostStep<'_>, id: &str) -> Result<Done, Failure> {
    let said = here.context.cancellable(here.host.recover(here.claim, id)).await?;
    Ok(Done::Ok(said.lines().map(super::lines::words).collect::<Vec<_>>().join("; ")))
}

impl Remote {
    /// Puts back any file that a lost kubeadm job left missing or empty, and says which.
    async fn recover(&self, claim: &Claim, job: &str) -> Result<String, Error> {
        self.call(&step_script!("recover", after "place", after "manifests").arg(claim.generation).arg(job)).await
    }
}
