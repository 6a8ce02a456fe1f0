//! Undoes the last hop, or finishes doing so.

mod checks;
mod latest;
mod stages;
mod steps;
#[cfg(test)]
mod tests;
mod undo;

use std::time::Duration;

pub use latest::Intent;

use crate::{
    facts::{RestorePoint, Survey, hop_name, hop_of},
    features::etcd::restore_point,
    model::{InputError, Wanted},
    plan::{Check, FleetState, Options, Plan, checks as shared},
    run::{Ending, Operation, Planned, Surveyor, usual_patience},
    survey,
};

const JOURNAL: &str = "rollback";

pub struct Rollback {
    pub restore_etcd: bool,
    pub to: Option<Wanted>,
}

/// The backup of the last hop. A hop that has been undone is still the last, so no rerun reaches the one before it.
fn last_hop(survey: &Survey) -> Option<String> {
    survey.backups().into_iter().rev().find_map(|(name, _)| hop_of(name)).map(hop_name)
}

/// What the cluster goes back to.
fn destination(survey: &Survey) -> String {
    let version = survey.restore_point.as_ref().and_then(RestorePoint::version);
    version.map_or("what it ran before the last upgrade".into(), String::from)
}

impl Operation for Rollback {
    type Facts = Intent;

    fn journal(&self, _: &Intent) -> String {
        JOURNAL.into()
    }

    /// An upgrade that took the API down for good is a reason to roll back, not to wait.
    fn api_patience(&self, hosts: &Survey) -> Option<Duration> {
        Some(usual_patience(hosts, |facts| facts.journals.contains_key(JOURNAL)))
    }

    async fn gather(&self, surveyor: &Surveyor<'_>, survey: &mut Survey) -> Result<Intent, InputError> {
        if let Some(name) = last_hop(survey) {
            survey.restore_point = Some(restore_point(surveyor.fleet, surveyor.cluster, survey, name).await);
        }
        survey::default_writes(surveyor.cluster, survey).await;
        let mut intent = Intent { to: self.to, ..Intent::default() };
        if let Some(hop) =
            survey.restore_point.as_ref().and_then(|point| hop_of(&point.name)).filter(|_| self.to.is_none())
        {
            intent.later_upgrade = latest::later_upgrade(surveyor, survey, hop).await;
        }
        Ok(intent)
    }

    fn plan(&self, state: &FleetState, _: &Intent) -> Plan {
        stages::plan(state, self.restore_etcd)
    }

    fn checks(&self) -> Vec<Check<Intent>> {
        let mut all = shared::locked();
        all.extend([shared::resumed(), shared::playbook()]);
        all.extend(shared::ailing_cluster());
        all.extend([
            Check::firm("way-back", checks::check),
            Check::firm("way-back", latest::check),
            Check::allowable("edited-since", checks::edits),
            Check::allowable("old-images", checks::images),
            Check::allowable("external-etcd", checks::external_etcd),
        ]);
        if self.restore_etcd {
            all.extend([
                shared::whole_restore(),
                Check::firm("snapshot", checks::snapshot),
                Check::allowable("snapshot-fit", checks::snapshot_fit),
            ]);
        } else {
            all.extend([
                shared::no_restore_under_way(),
                Check::firm("way-back", checks::data_can_be_kept),
                Check::allowable("emulation", checks::emulation),
            ]);
        }
        all
    }

    fn question(&self, options: &Options, planned: &Planned<Intent>) -> Option<String> {
        let loss = if self.restore_etcd { ", and lose every change since the upgrade began" } else { "" };
        let part = if planned.plan.unfinished.is_empty() { "" } else { "the selected hosts of " };
        Some(format!("Roll {part}{} back to {}{loss}?", options.inventory.name, destination(&planned.survey)))
    }

    fn summary(&self, options: &Options, done: &Planned<Intent>, _: Option<&Intent>) -> Ending {
        let cluster = &options.inventory.name;
        let message = if !done.plan.unfinished.is_empty() {
            format!("The selected hosts of {cluster} are as far back as they can go.")
        } else if done.plan.stages.is_empty() {
            format!("The last upgrade of {cluster} has been undone already; nothing was changed.")
        } else {
            format!("{cluster} is back at {}.", destination(&done.survey))
        };
        Ending { unfinished: done.plan.unfinished.clone(), ..Ending::done(message) }
    }
}
