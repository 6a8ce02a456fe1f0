//! Which runs make one change.

use std::{collections::BTreeMap, time::Duration};

use futures::future::join_all;

use super::{Header, RunLog, log::Entry, remote::Listing};
use crate::{
    host::{Remote, bounded},
    model::{Answer, Event, Verdict},
};

pub const UPGRADE: &str = "upgrade";
pub const ROLLBACK: &str = "rollback";
pub const TRIAL: &str = "trial";
const LISTING_TIME: Duration = Duration::from_secs(30);
const READING_TIME: Duration = Duration::from_secs(60);

/// What decides where a change begins.
struct Outline {
    subject: String,
    is_complete: bool,
}

/// The latest change's runs, in order. A run that is going on gives its log's name and its subject as `own`,
/// and gets those before it.
pub async fn runs_of_the_change(remotes: &[&Remote], own: Option<(&str, &str)>) -> Answer<Vec<RunLog>> {
    runs(remotes, own, None).await
}

/// The runs of the latest upgrade or trial, and all that have come after it.
pub async fn runs_of_the_last_upgrade(remotes: &[&Remote]) -> Answer<Vec<RunLog>> {
    runs(remotes, None, Some(UPGRADE)).await
}

/// The arguments of the command that goes on with the latest change or restore, unless its last run did
/// all that it was asked to.
pub async fn unfinished_command(remotes: &[&Remote]) -> Option<Vec<String>> {
    let runs = runs(remotes, None, None).await.ok()?;
    let last =
        runs.into_iter().rfind(|run| is_a_change(&run.header.subject) || run.header.subject == "etcd-restore")?;
    let is_done = last.events().any(|(_, event)| matches!(event, Event::RunFinished { outcome: Verdict::Done, .. }));
    (!is_done && !last.header.arguments.is_empty()).then_some(last.header.arguments)
}

fn is_a_change(subject: &str) -> bool {
    [UPGRADE, ROLLBACK, TRIAL].contains(&subject) || subject.starts_with("run ")
}

async fn runs(remotes: &[&Remote], own: Option<(&str, &str)>, wanted: Option<&str>) -> Answer<Vec<RunLog>> {
    let listed = join_all(remotes.iter().map(|remote| bounded(LISTING_TIME, remote.list_logs()))).await;
    if let Some(Err(why)) = listed.first().filter(|_| listed.iter().all(Result::is_err)) {
        return Err(format!("no control plane answers: {why}"));
    }
    // A control plane that was away has a shorter copy, or none.
    let mut longest = BTreeMap::<String, (&Remote, Listing)>::new();
    for (remote, listings) in remotes.iter().zip(listed) {
        for listing in listings.into_iter().flatten() {
            if longest.get(&listing.name).is_none_or(|(_, known)| known.size < listing.size) {
                longest.insert(listing.name.clone(), (remote, listing));
            }
        }
    }
    let mut outlines = Vec::new();
    let mut sources = Vec::new();
    for (name, (remote, listing)) in longest.iter().filter(|(name, _)| own.is_none_or(|(own, _)| name.as_str() < own)) {
        let Some(header) = Header::parse(&listing.first_line) else { continue };
        let is_complete = Entry::parse(&listing.last_line).is_some_and(|last| last.completes());
        outlines.push(Outline { subject: header.subject, is_complete });
        sources.push((name, remote));
    }
    let subject = match own {
        Some((_, subject)) => {
            outlines.push(Outline { subject: subject.into(), is_complete: false });
            subject
        }
        None => wanted.unwrap_or_else(|| latest_subject(&outlines)),
    };
    let mut runs = Vec::new();
    for (name, remote) in sources.iter().skip(start_of_change(&outlines, subject)) {
        let text = bounded(READING_TIME, remote.read_log(name, 0)).await;
        runs.extend(RunLog::parse(&text.map_err(|why| format!("the log {name} cannot be read: {why}"))?));
    }
    Ok(runs)
}

/// A snapshot or a push since the last upgrade or playbook is not what an admin wants a report of.
fn latest_subject(outlines: &[Outline]) -> &str {
    let mut subjects = outlines.iter().rev().map(|outline| outline.subject.as_str());
    subjects.clone().find(|subject| is_a_change(subject)).or(subjects.next()).unwrap_or_default()
}

/// A change begins with its subject's first run since that was last completed.
/// A trial and a rollback are parts of their upgrade, and a trial never completes it.
fn start_of_change(outlines: &[Outline], subject: &str) -> usize {
    let begins_upgrade = |subject: &str| [UPGRADE, TRIAL].contains(&subject);
    let is_upgrade = begins_upgrade(subject)
        || (subject == ROLLBACK && outlines.iter().any(|outline| begins_upgrade(&outline.subject)));
    let begins =
        |outline: &Outline| if is_upgrade { begins_upgrade(&outline.subject) } else { outline.subject == subject };
    let Some(latest) = outlines.iter().rposition(begins) else { return outlines.len() };
    let closes = |outline: &Outline| {
        let own = outline.subject.as_str();
        outline.is_complete && if is_upgrade { [UPGRADE, ROLLBACK].contains(&own) } else { own == subject }
    };
    let after = outlines[..latest].iter().rposition(closes).map_or(0, |index| index + 1);
    (after..latest).find(|index| begins(&outlines[*index])).unwrap_or(latest)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each run is its subject, with a `.` if it left nothing to do.
    fn latest_change(runs: &str) -> String {
        let runs: Vec<&str> = runs.split(", ").collect();
        let outline =
            |run: &&str| Outline { subject: run.trim_end_matches('.').into(), is_complete: run.ends_with('.') };
        let outlines: Vec<Outline> = runs.iter().map(outline).collect();
        runs[start_of_change(&outlines, latest_subject(&outlines))..].join(", ")
    }

    #[test]
    fn a_change_reaches_from_its_first_run_to_the_one_that_completes_it() {
        let change = "upgrade, etcd-snapshot., run fix., upgrade, upgrade.";
        assert_eq!(latest_change(&format!("upgrade., push., {change}")), change);
        assert_eq!(latest_change("upgrade, upgrade., etcd-snapshot."), "upgrade, upgrade., etcd-snapshot.");
        assert_eq!(latest_change("upgrade., run a., run a, run a."), "run a, run a.");
    }

    #[test]
    fn a_trial_is_part_of_the_change_that_finishes_or_undoes_it() {
        assert_eq!(latest_change("upgrade., trial, trial., rollback."), "trial, trial., rollback.");
        assert_eq!(latest_change("trial., rollback., trial., certs., upgrade."), "trial., certs., upgrade.");
    }

    #[test]
    fn a_rollback_ends_the_change_that_it_undoes() {
        assert_eq!(latest_change("upgrade., upgrade., rollback, rollback."), "upgrade., rollback, rollback.");
        assert_eq!(latest_change("upgrade, rollback., upgrade"), "upgrade");
        assert_eq!(latest_change("rollback., rollback"), "rollback");
    }
}
