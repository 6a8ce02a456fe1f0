//! Backs up every selected control plane now.

use std::time::Duration;

use crate::{
    action::{Action, specs},
    facts::Survey,
    model::InputError,
    plan::{Check, FleetState, Options, Pace, Plan, PlanBuilder, Review, Stance, checks},
    run::{Ending, Operation, Planned, Surveyor},
    steps::{Perform, TakeBackup},
};

pub struct Snapshot;

impl Operation for Snapshot {
    type Facts = ();

    fn journal(&self, (): &()) -> String {
        "etcd-snapshot".into()
    }

    fn api_patience(&self, _: &Survey) -> Option<Duration> {
        Some(Duration::ZERO)
    }

    async fn gather(&self, _: &Surveyor<'_>, _: &mut Survey) -> Result<(), InputError> {
        Ok(())
    }

    fn plan(&self, state: &FleetState, (): &()) -> Plan {
        // A member that is down must not keep the others from giving theirs.
        let mut builder = PlanBuilder::new(state, Stance::Repair).keep_going();
        let hosts = || state.control_planes().map(|(host, _)| host).filter(|host| state.is_selected(host));
        builder.stage("snapshot", Pace::Bounded, hosts().map(|host| (host, vec![TakeBackup::Snapshot.action()])));
        builder.stage("clean-up", Pace::Bounded, hosts().map(|host| (host, vec![Action::CleanUp])));
        builder.finish()
    }

    fn checks(&self) -> Vec<Check<()>> {
        let mut all = checks::locked();
        all.extend([checks::no_restore_under_way(), Check::firm("snapshot", can_be_taken)]);
        all
    }

    fn question(&self, _: &Options, _: &Planned<()>) -> Option<String> {
        None
    }

    fn summary(&self, options: &Options, _: &Planned<()>, _: Option<&()>) -> Ending {
        Ending::done(format!("{} is backed up as snapshot-{}.", options.inventory.name, options.run))
    }
}

fn can_be_taken(review: &mut Review<()>) {
    let hosts = review.hosts_with(|action| action.is(&specs::BACKUP));
    if hosts.is_empty() {
        review.block(None, "no control plane is selected and answers", "include one");
    }
    for (host, facts) in hosts {
        let has_tools = match facts.manifests.get("etcd") {
            Some(etcd) if facts.has_image_named(&etcd.image) => true,
            _ => review.plan.etcd_tools(&host.name, facts, review.state.survey).is_some(),
        };
        if !has_tools && !facts.has_tool("etcdctl") {
            let message = "it has neither etcdctl nor an etcd image";
            let fix = "install one, or leave it out with --exclude";
            review.block(host, message, fix);
        }
    }
}
