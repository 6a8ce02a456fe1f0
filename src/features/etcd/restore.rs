//! Returns every etcd member to a snapshot, or finishes doing so.

use std::time::Duration;

use super::{checks, examine::restore_point, restoration};
use crate::{
    action::Action,
    facts::Survey,
    model::{InputError, Severity},
    plan::{Check, Options, Pace, Plan, PlanBuilder, Review, Situation, Stance, checks as shared},
    run::{Ending, Operation, Planned, Surveyor},
    steps::FILES_ONLY,
};

pub struct Restore {
    /// The backup to restore, if not the newest.
    pub snapshot: Option<String>,
}

impl Operation for Restore {
    type Facts = ();

    fn journal(&self, (): &()) -> String {
        "etcd-restore".into()
    }

    fn api_patience(&self, _: &Survey) -> Option<Duration> {
        Some(Duration::ZERO)
    }

    async fn gather(&self, surveyor: &Surveyor<'_>, survey: &mut Survey) -> Result<(), InputError> {
        let begun = survey.reachable().find_map(|(_, facts)| Some(&facts.restoring.as_ref()?.backup));
        let newest = survey.backups().into_iter().map(|(name, _)| name).rfind(|name| !name.starts_with(FILES_ONLY));
        if let Some(name) = self.snapshot.as_ref().or(begun).or(newest).cloned() {
            survey.past = Some(restore_point(surveyor.fleet, surveyor.cluster, survey, name).await);
        }
        Ok(())
    }

    fn plan(&self, situation: &Situation, (): &()) -> Plan {
        let mut builder = PlanBuilder::new(situation, Stance::Repair);
        // A restore is for a cluster in trouble, and a worker that is down catches up by itself.
        builder.involve(situation.selected().filter(|host| host.is_control_plane()));
        if let Some(past) = &situation.survey.past {
            restoration::add_stages(&mut builder, past, |_| None);
            let hosts = situation.selected_nodes().map(|(host, _)| (host, vec![Action::CleanUp]));
            builder.stage("clean-up", Pace::Bounded, hosts);
        }
        builder.finish()
    }

    fn checks(&self) -> Vec<Check<()>> {
        let mut all = shared::locked();
        all.extend([
            shared::resumed(),
            shared::whole_restore(),
            shared::daemons(),
            Check::firm("snapshot", restorable),
            Check::allowable("snapshot-fit", fit),
        ]);
        if self.snapshot.is_none() {
            all.push(Check::firm("snapshot", was_taken_in_health).of_the_arguments());
        }
        all
    }

    fn question(&self, options: &Options, planned: &Planned<()>) -> Option<String> {
        let moment = moment(options, &planned.survey);
        Some(format!("Return {} to {moment}, and lose every change since?", options.inventory.name))
    }

    fn summary(&self, options: &Options, done: &Planned<()>, _: Option<&()>) -> Ending {
        Ending::done(format!("{} is back at {}.", options.inventory.name, moment(options, &done.survey)))
    }
}

fn moment(options: &Options, survey: &Survey) -> String {
    let situation = Situation::new(options, survey, String::new(), false);
    let taken = survey.past.as_ref().and_then(|past| restoration::taken(&situation, past));
    taken.map_or("the snapshot".into(), |taken| taken.to_string())
}

fn restorable(review: &mut Review<()>) {
    match &review.situation.survey.past {
        Some(past) => checks::restorable(review, past),
        None if review.situation.control_planes().next().is_some() => {
            let fix = "unpack an encrypted copy into /var/lib/upkeel/backups on one; docs/rollback.md says how";
            review.report(Severity::Blocker, None, "no control plane has a backup", fix);
        }
        None => {}
    }
}

fn fit(review: &mut Review<()>) {
    if let Some(past) = &review.situation.survey.past {
        checks::fit(review, past, true);
    }
}

/// A snapshot that may hold the fault is restored only by name.
fn was_taken_in_health(review: &mut Review<()>) {
    let Some(past) = &review.situation.survey.past else { return };
    if past.objects().is_empty()
        && past.backups().next().is_some()
        && !restoration::is_under_way(review.situation, past)
    {
        let message = format!("the newest backup, {}, was taken while the API was down", past.name);
        let fix = "name the one to restore with --snapshot NAME; `upkeel status` lists them";
        review.report(Severity::Blocker, None, message, fix);
    }
}
