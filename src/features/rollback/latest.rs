//! Whether the hop that a rollback would undo is the one that the admin means.

use super::undo::Undo;
use crate::{
    facts::Survey,
    history::{self, RunLog, TRIAL, UPGRADE},
    host::Remote,
    model::{Answer, Event, Next, Version, Wanted},
    plan::Review,
    run::Surveyor,
};

/// The steps by which a run shows that it has worked on Kubernetes itself.
const OF_A_HOP: [&str; 5] = ["backup", "kubeadm-apply", "kubeadm-node", "kubelet", "emulate"];

#[derive(Clone, Debug)]
pub struct Intent {
    /// The version that the admin has said to go back to.
    pub to: Option<Wanted>,
    /// Words for an upgrade that was tried after the hop, and is no part of it.
    pub later_upgrade: Answer<Option<String>>,
}

impl Default for Intent {
    fn default() -> Self {
        Self { to: None, later_upgrade: Ok(None) }
    }
}

/// The control planes know of every run that took the lock. Only this laptop knows of its own that were blocked before.
pub async fn later_upgrade(surveyor: &Surveyor<'_>, survey: &Survey, hop: Version) -> Answer<Option<String>> {
    let Some(backup) = survey.restore_point.as_ref().map(|point| &point.name) else { return Ok(None) };
    let answered = surveyor.options.inventory.control_planes().filter(|host| survey.host(&host.name).is_some());
    let remotes: Vec<&Remote> = answered.filter_map(|host| surveyor.fleet.get(&host.name)).collect();
    let runs = history::runs_of_the_last_upgrade(&remotes).await?;
    let latest = runs.iter().rfind(|run| is_an_upgrade(run));
    if let Some(latest) = latest.filter(|latest| !made_the_hop(&runs, latest, hop, backup)) {
        return Ok(Some(describe(target_of(latest))));
    }
    let taken = survey.backups().into_iter().find(|(name, _)| *name == backup).map(|(_, taken)| taken);
    let own_target = latest.map_or(Some(hop), target_of);
    let blocked = surveyor.laptop.last_unfinished_upgrade();
    Ok(blocked
        .filter(|(began, target)| Some(*began) > taken && *target != own_target)
        .map(|(_, target)| describe(target)))
}

fn describe(target: Option<Version>) -> String {
    target.map_or("an update of the hosts".into(), |target| format!("an upgrade to {target}"))
}

fn is_an_upgrade(run: &RunLog) -> bool {
    [UPGRADE, TRIAL].contains(&run.header.subject.as_str())
}

fn target_of(run: &RunLog) -> Option<Version> {
    run.events().find_map(|(_, event)| if let Event::RunStarted { target, .. } = event { *target } else { None })
}

/// Whether the latest run, or an earlier try of the same, took the hop's backup or went on with the hop.
fn made_the_hop(runs: &[RunLog], latest: &RunLog, hop: Version, backup: &str) -> bool {
    let target = target_of(latest);
    let place = format!("backups/{backup}");
    let shows_it = |event: &Event| match event {
        Event::StepFinished { message, .. } if message.split([' ', ',']).any(|word| word.ends_with(&place)) => true,
        Event::StepStarted { step, .. } => target == Some(hop) && OF_A_HOP.contains(&step.as_str()),
        _ => false,
    };
    let tries = runs.iter().filter(|run| is_an_upgrade(run) && target_of(run) == target);
    tries.flat_map(RunLog::events).any(|(_, event)| shows_it(event))
}

pub fn check(review: &mut Review<Intent>) {
    let Some(undo) = Undo::new(review.state) else { return };
    let Some(before) = undo.point.version() else { return };
    let hop = undo.hop;
    let only_goes_on =
        review.state.is_resumed() || review.plan.stages.is_empty() || undo.point.name.contains(".undone");
    let by_name = format!("to undo the upgrade to {hop} all the same, pass --to {before}");
    let (message, fix) = match (review.facts.to, &review.facts.later_upgrade) {
        (Some(to), _) if to.fits(before) => return,
        (Some(to), _) => (
            format!("the way back from {hop} leads to {before}, not to {to}"),
            format!("pass --to {before}; a rollback undoes only the last hop"),
        ),
        (None, _) if only_goes_on => return,
        (None, Ok(None)) => return,
        (None, Ok(Some(later))) => (
            format!(
                "the latest change was {later}, which left nothing to undo; this would undo the earlier upgrade to {hop}"
            ),
            by_name,
        ),
        (None, Err(why)) => {
            (format!("there is no telling whether the upgrade to {hop} was the latest change: {why}"), by_name)
        }
    };
    review.then(Next::Unknown).block(None, message, fix);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const HOP: Version = Version::new(1, 33, 4);

    /// A run of `upgrade --to TARGET`, with each step that it finished and what that said.
    fn run(target: &str, steps: &[(&str, &str)]) -> RunLog {
        let mut lines = vec![json!(history::Header::new("run", "admin", UPGRADE))];
        let time = "2026-01-01T00:00:00Z";
        lines.push(json!({"time": time, "event": "run_started", "run": "run", "folder": "", "target": target}));
        for (step, message) in steps {
            let mut event = json!({"time": time, "event": "step_started", "host": "m", "stage": "s", "step": step});
            lines.push(event.clone());
            json_patch::merge(
                &mut event,
                &json!({"event": "step_finished", "outcome": "ok", "seconds": 1.0, "message": message, "last_lines": []}),
            );
            lines.push(event);
        }
        RunLog::parse(&lines.iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap()
    }

    #[test]
    fn a_hop_belongs_to_the_change_that_took_its_backup() {
        let belongs = |runs: &[RunLog]| made_the_hop(runs, runs.last().unwrap(), HOP, "before-v1.33.4");
        let backup = ("backup", "/var/lib/upkeel/backups/before-v1.33.4");
        assert!(belongs(&[run("v1.33.4", &[backup])]));
        assert!(belongs(&[run("v1.33.4", &[("kubelet", "")])]));
        assert!(belongs(&[run("v1.35.1", &[backup]), run("v1.35.1", &[("push", "")])]));
        assert!(!belongs(&[run("v1.33.4", &[backup]), run("v1.33.5", &[("push", "")])]));
        assert!(!belongs(&[run("v1.33.4", &[("os-packages", "")])]));
        assert!(!belongs(&[run("v1.33.40", &[("backup", "/var/lib/upkeel/backups/before-v1.33.40")])]));
    }
}
