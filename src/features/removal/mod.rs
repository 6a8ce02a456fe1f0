//! Takes a host out of the cluster for good, alive or dead: its Node, and its etcd member.

mod checks;
mod leaving;
mod steps;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
use leaving::Leaving;
use steps::{DeleteNode, RemoveMember, StopNode};
pub use steps::{NoteRemovals, remove_member};

use crate::{
    action::Action,
    facts::{Removal, Survey},
    features::out::PodsMoved,
    model::{CommandLine, InputError},
    plan::{Check, FleetState, Options, Pace, Plan, PlanBuilder, Stance, checks as shared},
    run::{Ending, Operation, Planned, Surveyor},
    steps::Perform,
};

pub struct Remove {
    /// A host of the inventory, or else a Node that none of them is.
    pub name: String,
    /// The admin's word that the machine no longer runs the Node's pods.
    pub is_powered_off: bool,
}

impl Remove {
    fn record(&self, state: &FleetState, leaving: &Leaving) -> Option<Action> {
        let earlier = state.survey.removals().and_then(|list| list.hosts.get(&self.name));
        let removal = Removal {
            when: state.survey.removal(&self.name).map_or_else(Timestamp::now, |earlier| earlier.when),
            node: leaving.node.clone().or_else(|| earlier?.node.clone()),
            // A Node that a restore has brought back is as it was long ago.
            traits: earlier.and_then(|earlier| earlier.traits.clone()).or(leaving.traits.clone()),
        };
        let note = NoteRemovals { host: self.name.clone(), removal: Some(removal) };
        (earlier != note.removal.as_ref()).then(|| note.action())
    }
}

impl Operation for Remove {
    type Facts = Leaving;

    fn journal(&self, _: &Leaving) -> String {
        "host-remove".into()
    }

    async fn gather(&self, surveyor: &Surveyor<'_>, survey: &mut Survey) -> Result<Leaving, InputError> {
        Ok(Leaving::gather(self, surveyor, survey).await)
    }

    fn plan(&self, state: &FleetState, leaving: &Leaving) -> Plan {
        let mut builder = PlanBuilder::new(state, Stance::Careful);
        let mut record = self.record(state, leaving);
        let node = leaving.node_facts(state.survey);
        let is_left = node.is_some() || leaving.member.is_some();
        let alive = leaving.alive(state);
        if let Some((host, facts)) = alive.filter(|(_, facts)| is_left || facts.running_kubelet.is_some()) {
            builder.involve([host]);
            let mut steps = Vec::new();
            if facts.running_kubelet.is_some() && node.is_some_and(|node| node.ready) {
                steps.extend([Action::Drain, PodsMoved.action()]);
            }
            steps.extend(record.take());
            steps.push(StopNode.action());
            builder.stage("leave", Pace::Serial, [(host, steps)]);
        }
        let must_be_down = alive.is_none();
        let mut steps = Vec::from_iter(record);
        steps.extend(
            leaving.member.clone().map(|id| RemoveMember { id, node: leaving.node.clone(), must_be_down }.action()),
        );
        steps.extend(node.and(leaving.node.clone()).map(|node| DeleteNode { node, must_be_down }.action()));
        let helper = state.control_planes().find(|(host, facts)| host.name != self.name && facts.node_name.is_some());
        builder.stage("remove", Pace::Serial, helper.map(|(host, _)| (host, steps)));
        let has_records =
            alive.filter(|(host, _)| builder.touched().contains(&host.name) || !state.journal(host).is_empty());
        builder.stage("clean-up", Pace::Bounded, has_records.map(|(host, _)| (host, vec![Action::CleanUp])));
        Plan { uses_api: !leaving.goes_on_without_the_api(state), ..builder.finish() }
    }

    fn checks(&self) -> Vec<Check<Leaving>> {
        let mut all = shared::locked();
        all.push(shared::api());
        // The host need not be a Node any more, and the rest of the fleet may be in any state.
        all.extend(shared::ailing_cluster().into_iter().filter(|check| check.name != "node-match"));
        all.extend([
            Check::firm("host", checks::identity),
            Check::firm("host", checks::pods_are_stopped),
            Check::firm("members", checks::members),
            Check::allowable("endpoint", checks::endpoint).with_api(),
        ]);
        all
    }

    fn question(&self, options: &Options, _: &Planned<Leaving>) -> Option<String> {
        let (host, cluster) = (&self.name, &options.inventory.name);
        Some(if self.is_powered_off {
            format!("Is {host} really powered off, and is it to be removed from {cluster} for good?")
        } else {
            format!("Remove {host} from {cluster} for good?")
        })
    }

    fn summary(&self, options: &Options, done: &Planned<Leaving>, _: Option<&Leaving>) -> Ending {
        let (host, cluster) = (&self.name, &options.inventory.name);
        let unfinished_work = done.facts.unfinished_work.as_ref();
        let finish = unfinished_work
            .map(|arguments| format!("Finish the earlier work with `{}`.", options.command.with(arguments)));
        if done.survey.cluster.is_err() {
            let lines = [
                Some(format!(
                    "Commands now leave {host} out. Its Node and its etcd member are left, since the API is down."
                )),
                finish,
                Some("Once the API is back, run this command again.".into()),
            ];
            let message = Vec::from_iter(lines.into_iter().flatten()).join("\n");
            return Ending { unfinished: vec![host.clone()], ..Ending::done(message) };
        }
        let mut lines = vec![if done.plan.stages.is_empty() {
            format!("{host} was removed from {cluster} already; nothing was changed.")
        } else {
            format!(
                "{host} is removed from {cluster}. Its disks are as they were, so wipe them before it starts a kubelet again."
            )
        }];
        lines.extend(finish);
        if options.inventory.hosts.iter().any(|listed| listed.name == *host) {
            let earlier =
                CommandLine { arguments: unfinished_work.cloned().unwrap_or_default(), ..CommandLine::default() };
            let bundles: Vec<&str> = earlier.values_of("--bundle").flat_map(|folder| ["--bundle", folder]).collect();
            lines.push(format!(
                "Commands leave it out until you delete it from the inventory, or join a machine in its place with `{}`.",
                options.host_command("join", host, &bundles)
            ));
        }
        Ending::done(lines.join("\n"))
    }
}
