//! The last steps of any work: they close a host's records, and remove what was staged.

use super::HostStep;
use crate::{engine::Done, facts::hop_name, host::step_script, model::Failure};

pub async fn run(here: HostStep<'_>) -> Result<Done, Failure> {
    let plan = here.plan;
    let mut staged = None;
    if plan.finishing.contains(here.host.name()) {
        if let Some(hop) = plan.target {
            // Only a rollback of an earlier hop could have used what this drops.
            let prune = step_script!("prune", after "runtime", after "programs").arg(here.claim.generation);
            here.context.cancellable(here.host.call(&prune.args(["finished", &hop_name(hop)]))).await?;
        }
        let files = plan.bundle.contents.files().chain(&plan.other_files);
        staged = Some(files.map(|file| file.sha256.as_str()).collect());
    }
    here.context.cancellable(here.host.clean(here.claim, staged)).await?;
    Ok(Done::OK)
}
