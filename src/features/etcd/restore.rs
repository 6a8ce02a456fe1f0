//! Returns every etcd member to a snapshot, or finishes doing so.

use std::time::Duration;

use super::{checks, examine::restore_point, restoration};
use crate::{
    action::Action,
    facts::Survey,
    model::InputError,
    plan::{Check, FleetState, Options, Pace, Plan, PlanBuilder, Review, Stance, checks as shared},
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
            survey.restore_point = Some(restore_point(surveyor.fleet, surveyor.cluster, survey, name).await);
        }
        Ok(())
    }

    fn plan(&self, state: &FleetState, (): &()) -> Plan {
        let mut builder = PlanBuilder::new(state, Stance::Repair);
        // A restore is for a cluster in trouble, and a worker that is down catches up by itself.
        builder.involve(state.selected().filter(|host| host.is_control_plane()));
        if let Some(point) = &state.survey.restore_point {
            restoration::add_stages(&mut builder, point, |_| None);
            let hosts = state.selected_nodes().map(|(host, _)| (host, vec![Action::CleanUp]));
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
    let state = FleetState::new(options, survey, String::new(), false);
    let taken = survey.restore_point.as_ref().and_then(|point| restoration::taken(&state, point));
    taken.map_or("the snapshot".into(), |taken| taken.to_string())
}

fn restorable(review: &mut Review<()>) {
    match &review.state.survey.restore_point {
        Some(point) => checks::restorable(review, point),
        None if review.state.control_planes().next().is_some() => {
            let fix = "unpack an encrypted copy into /var/lib/upkeel/backups on one; docs/rollback.md says how";
            review.block(None, "no control plane has a backup", fix);
        }
        None => {}
    }
}

fn fit(review: &mut Review<()>) {
    if let Some(point) = &review.state.survey.restore_point {
        checks::fit(review, point, true);
    }
}

/// A snapshot that may hold the fault is restored only by name.
fn was_taken_in_health(review: &mut Review<()>) {
    let Some(point) = &review.state.survey.restore_point else { return };
    if point.objects().is_empty() && point.backups().next().is_some() && !restoration::is_under_way(review.state, point)
    {
        let message = format!("the newest backup, {}, was taken while the API was down", point.name);
        let fix = "name the one to restore with --snapshot NAME; `upkeel status` lists them";
        review.block(None, message, fix);
    }
}
