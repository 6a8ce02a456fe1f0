//! What follows a failed step: its evidence, saved unasked, and a diagnosis.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{Laptop, losses::is_silent};
use crate::{
    action::{Completion, PlannedStep},
    cluster::Cluster,
    engine::Trouble,
    evidence,
    facts::HostFacts,
    host::Remote,
    model::{Diagnosis, Event, Role, text},
};

/// How far before the step the logs reach.
const LEAD: Duration = Duration::from_secs(120);

/// Also says whether the host has stopped answering.
pub async fn run(
    remote: &Remote,
    facts: &HostFacts,
    cluster: &Cluster,
    laptop: &dyn Laptop,
    step: &PlannedStep,
    trouble: Trouble,
    workloads: &[&String],
) -> (Event, bool) {
    let collecting = Instant::now();
    let node = facts.node_name.as_deref();
    let evidence::Evidence { mut pieces, host_gap } =
        evidence::collect(remote, cluster, node, trouble.took + LEAD, &trouble.message).await;
    let is_lost = host_gap.is_some() && is_silent(remote).await;
    if let Some(began) = host_time(&pieces).and_then(|now| now.checked_sub(trouble.took + collecting.elapsed()).ok()) {
        pieces.push(("step-began.txt".into(), format!("{began:.0}\n")));
    }
    let log = evidence::redact(&format!("{}\n{}\n", trouble.output.join("\n"), trouble.message));
    pieces.insert(0, ("step.log".into(), log));
    // The cluster's logs do not explain why a playbook's own command failed.
    let is_playbooks = step.action.spec().completion == Completion::Journal;
    let mut relevant = pieces.clone();
    relevant.retain(|(name, _)| !is_playbooks || matches!(name.as_str(), "step.log" | "room.txt"));
    let diagnosis = if is_lost { lost(remote, workloads) } else { evidence::diagnose(&relevant) };
    let folder = match laptop.keep_evidence(remote.name(), &pieces) {
        Ok(folder) => folder.display().to_string(),
        Err(error) => format!("(the evidence could not be saved: {error})"),
    };
    (Event::Diagnosis { host: remote.name().into(), diagnosis, folder }, is_lost)
}

fn lost(remote: &Remote, workloads: &[&String]) -> Diagnosis {
    let mut fix = "look at its console".to_owned();
    if remote.host().role == Role::Worker {
        fix.push_str(&format!(", or go on without it with --exclude {}", remote.name()));
    }
    if !workloads.is_empty() {
        fix.push_str(&format!(
            "; {} ran only there, and is down unless it has found another Node",
            text::list(workloads, 5)
        ));
    }
    Diagnosis { cause: "the host does not answer".into(), evidence: String::new(), fix }
}

/// The logs are stamped by the host's clock, which need not agree with the laptop's.
fn host_time(pieces: &[(String, String)]) -> Option<Timestamp> {
    pieces.iter().find(|(name, _)| name == "host-time.txt")?.1.trim().parse().ok()
}
