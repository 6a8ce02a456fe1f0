//! Reboots a host once, and waits for it.

use std::sync::atomic::{AtomicBool, Ordering};

use super::{
    HostStep, running_work,
    wait::{self, Setback},
};
use crate::{engine::Done, host::step_script, model::Failure};

pub async fn run(here: HostStep<'_>, only_if_needed: bool) -> Result<Done, Failure> {
    let key = here.context.step.journal.as_deref().unwrap_or_default();
    // It reboots, unless that has happened since the step was first begun.
    let script = step_script!("reboot", after "needs-reboot").arg(here.claim.generation).args([&here.claim.work, key]);
    let script = script.arg(if only_if_needed { "if-needed" } else { "always" });
    // Without a drain before it, as on a single node, the reboot itself would end running work.
    if let Some(node) = &here.facts.node_name
        && here.survey.cluster.is_ok()
        && !running_work::may_be_ended(here)
    {
        let would_reboot = script.clone().arg("ask");
        if wait::retry(here.context, || here.host.once(&would_reboot)).await?.trim() == "due" {
            let pods = wait::retry(here.context, || here.cluster.held_pods(node)).await?;
            running_work::await_end(here, pods).await?;
        }
    }
    let going_down = AtomicBool::new(false);
    let back = || async {
        let waiting_for = match here.host.once(&script).await {
            Ok(said) if said.trim() == "rebooted" => return Ok(Done::OK),
            // A host that is going down may have lost the file that asked for it.
            Ok(said) if said.trim() == "needless" && !going_down.load(Ordering::Relaxed) => {
                return Ok(Done::Skipped("the host does not need it".into()));
            }
            Ok(_) => "waiting for the host to come back".to_owned(),
            // sudo and systemd fail in odd ways while a host goes down or comes up.
            Err(error) if error.is_passing() || going_down.load(Ordering::Relaxed) => {
                format!("waiting for the host to come back: {error}")
            }
            Err(error) => return Err(Setback::from(error)),
        };
        going_down.store(true, Ordering::Relaxed);
        Err(Setback::Passing(waiting_for))
    };
    wait::retry(here.context, back).await
}
