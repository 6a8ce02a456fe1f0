//! Spreads the workloads that have all their replicas on one Node.

mod replicas;
mod restore;
mod step;

use std::time::Duration;

pub use restore::{RESTORE, RestoreSpread};
use step::MoveReplicas;

use crate::{
    action::Action,
    facts::Survey,
    model::{Host, InputError, text},
    plan::{Check, FleetState, Options, Pace, Plan, PlanBuilder, Stance, checks},
    run::{API_PATIENCE, Ending, Operation, Planned, Surveyor},
    steps::Perform,
};

pub struct Spread {
    /// As `namespace/name`. With none, every workload.
    pub workloads: Vec<String>,
}

impl Spread {
    fn gathered_on(&self, state: &FleetState, host: &Host) -> Vec<String> {
        let node = state.survey.node_name(&host.name);
        let (Some(node), Some(cluster)) = (node, state.cluster()) else { return vec![] };
        let taints = cluster.nodes.get(node).map(|own| &own.taints);
        let mut others = cluster.nodes.iter().filter(|(name, other)| *name != node && other.ready && !other.cordoned);
        if !others.any(|(_, other)| other.taints.is_empty() || Some(&other.taints) == taints) {
            return vec![];
        }
        let gathered = cluster.workloads.iter().filter(|(_, workload)| workload.gathered_on() == Some(node));
        gathered
            .map(|(name, _)| name.clone())
            .filter(|name| self.workloads.is_empty() || self.workloads.contains(name))
            .collect()
    }
}

impl Operation for Spread {
    type Facts = ();

    fn journal(&self, (): &()) -> String {
        "spread".into()
    }

    fn api_patience(&self, _: &Survey) -> Option<Duration> {
        Some(API_PATIENCE)
    }

    async fn gather(&self, _: &Surveyor<'_>, survey: &mut Survey) -> Result<(), InputError> {
        let Ok(cluster) = &survey.cluster else { return Ok(()) };
        match self.workloads.iter().find(|name| !cluster.workloads.contains_key(*name)) {
            Some(name) => Err(InputError::new(format!("there is no workload `{name}` with pods to move"))
                .hint(text::suggest(name, cluster.workloads.keys().map(String::as_str)))),
            None => Ok(()),
        }
    }

    fn plan(&self, state: &FleetState, (): &()) -> Plan {
        let mut builder = PlanBuilder::new(state, Stance::Careful);
        let steps = |host: &Host| {
            let gathered = self.gathered_on(state, host);
            let gate = (!gathered.is_empty() && !host.is_control_plane()).then_some(Action::Gate);
            gate.into_iter().chain(gathered.into_iter().map(|workload| MoveReplicas { workload }.action())).collect()
        };
        builder.stage("spread", Pace::Serial, state.selected_nodes().map(|(host, _)| (host, steps(host))));
        Plan { uses_api: true, ..builder.finish() }
    }

    fn checks(&self) -> Vec<Check<()>> {
        let mut all = checks::locked();
        all.push(checks::no_restore_under_way());
        all.extend(checks::working_cluster());
        all
    }

    fn question(&self, _: &Options, planned: &Planned<()>) -> Option<String> {
        let names = planned.plan.steps().filter_map(|(_, step)| Some(&step.action.inputs::<MoveReplicas>()?.workload));
        Some(format!("Evict half the replicas of {}, one at a time?", text::list(names, 20)))
    }

    fn summary(&self, _: &Options, done: &Planned<()>, _: Option<&()>) -> Ending {
        if done.plan.stages.is_empty() {
            return Ending::done("No workload has all its replicas on one Node and another Node to go to.");
        }
        Ending::done("Done.")
    }
}
