//! Work that an earlier run left, and what becomes of it.

use crate::{facts::JobPhase, model::Next, plan::Review};

/// Jobs that have ended are reported only if they are of the last run. The run after theirs has dealt with older ones.
pub fn jobs<F>(review: &mut Review<F>) {
    const AGAIN: &str = "upkeel does again whatever is still needed";
    let survey = review.state.survey;
    let last_run = survey.generation();
    for (host, facts) in survey.reachable() {
        for job in facts.jobs.iter().filter(|job| job.locked) {
            let (state, fix) = match (job.phase, &job.trouble) {
                (JobPhase::Running, _) => {
                    ("is still running", "upkeel follows it to its end before it plans anything else")
                }
                _ if job.generation < last_run => continue,
                (JobPhase::Lost, trouble) => (trouble.as_deref().unwrap_or("was lost"), AGAIN),
                (JobPhase::Finished, Some(trouble)) => (trouble.as_str(), AGAIN),
                (JobPhase::Finished, None) => continue,
            };
            review.handle(host, format!("{}, begun by an earlier run, {state}", job.step), fix);
        }
    }
}

pub fn earlier_work<F>(review: &mut Review<F>) {
    if review.state.is_resumed() {
        let fix = "upkeel leaves out what is done and finishes the rest";
        review.handle(None, "an earlier run did part of this work", fix);
    }
}

pub fn unfinished_restore<F>(review: &mut Review<F>) {
    let state = review.state;
    let mut hosts = state.survey.reachable();
    let Some((host, record)) = hosts.find_map(|(host, facts)| Some((host, facts.restoring.as_ref()?))) else { return };
    let command = if record.work == "rollback" { ["rollback", "--restore-etcd"] } else { ["etcd", "restore"] };
    let fix = format!(
        "finish it with `upkeel {}` on every control plane; docs/rollback.md says how to give one up",
        command.join(" ")
    );
    let mut arguments = command.map(String::from).to_vec();
    arguments.extend(["-i".into(), state.options.inventory.path.display().to_string()]);
    let message = format!("a restore of {} is unfinished", record.backup);
    review.then(Next::Instead(arguments)).block(host, message, fix);
}

pub fn partial_restore<F>(review: &mut Review<F>) {
    if !review.state.selects_every_control_plane() {
        unfinished_restore(review);
    }
}
