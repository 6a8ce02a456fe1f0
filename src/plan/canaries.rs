//! Which workers of a rolling stage go first, and the soak that follows them.

use std::collections::{BTreeMap, BTreeSet};

use super::{FleetState, Stage, Task};
use crate::{
    action::{Action, PlannedStep},
    facts::HostFacts,
    model::Role,
};

/// What a stage knows of its canaries, beyond the marks on its tasks. With none marked, the first host to end is one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Canaries {
    /// The admin chose them.
    pub are_named: bool,
    /// An earlier run finished them, so the soak comes before any host.
    pub are_done: bool,
}

/// What an upgrade leaves as it is: the OS, the architecture, and whether the runtime is CRI-O.
type Platform<'a> = (&'a str, &'a str, bool);

fn platform(facts: &HostFacts) -> Platform<'_> {
    (&facts.os, &facts.arch, facts.runs_crio())
}

impl FleetState<'_> {
    pub(super) fn choose_canaries(&self, stage: &mut Stage) {
        if !stage.concurrency.canary {
            return;
        }
        let rollout = &self.options.inventory.rollout;
        let fresh: Vec<&Task> = stage.tasks.iter().filter(|task| !task.exclusive && !task.resumed).collect();
        let fresh_hosts: BTreeSet<&String> = fresh.iter().map(|task| &task.host).collect();
        let has_begun = |host| self.journal(host).began_stage(&stage.name) && !fresh_hosts.contains(&host.name);
        let earlier = self.nodes().filter(|(host, _)| host.role == Role::Worker && has_begun(host));
        let earlier: BTreeMap<&String, &HostFacts> = earlier.map(|(host, facts)| (&host.name, facts)).collect();
        let are_named = rollout.canaries.iter().any(|host| fresh_hosts.contains(host) || earlier.contains_key(host));
        let chosen = if are_named { rollout.canaries.clone() } else { self.one_of_each_kind(&fresh, &earlier) };
        let unmarked = fresh.iter().filter(|task| !chosen.contains(&task.host)).count();
        let any_marked = unmarked < fresh.len();
        let are_done = !earlier.is_empty() && !any_marked;
        let others = unmarked.saturating_sub(usize::from(!any_marked && !are_done));
        if let (Some(time), Some(first), 1..) = (rollout.soak, fresh.first(), others) {
            let mut canaries = fresh_hosts.iter().filter(|host| chosen.contains(**host)).chain(earlier.keys());
            let host = canaries.next().map_or(&first.host, |host| *host).clone();
            let earlier = earlier.keys().map(|host| (*host).clone()).collect();
            let mut step = PlannedStep::new(&stage.name, Action::Soak { time, earlier, probe: None });
            step.timeout += time;
            self.set_times(&mut step);
            stage.after_canary = Some(Task { host, steps: vec![step], ..Task::default() });
        }
        stage.canaries = Canaries { are_named, are_done: are_done && stage.after_canary.is_some() };
        for task in stage.tasks.iter_mut().filter(|task| !task.exclusive && !task.resumed) {
            task.canary = chosen.contains(&task.host);
        }
        // They go first among the other workers. The quorum members and the half-done hosts keep their places.
        let start = stage.tasks.iter().position(|task| !task.exclusive && !task.resumed).unwrap_or(stage.tasks.len());
        stage.tasks[start..].sort_by_key(|task| !task.canary);
    }

    /// Where all the hosts are of one kind, none is chosen, and the schedule takes the easiest.
    fn one_of_each_kind(&self, fresh: &[&Task], earlier: &BTreeMap<&String, &HostFacts>) -> BTreeSet<String> {
        let proven: BTreeSet<Platform> = earlier.values().map(|facts| platform(facts)).collect();
        let mut kinds = BTreeMap::<_, Vec<&String>>::new();
        for (task, facts) in fresh.iter().filter_map(|task| Some((task, self.survey.host(&task.host)?))) {
            if !proven.contains(&platform(facts)) {
                let containerd = facts.containerd.map(|version| (version.major, version.minor));
                kinds.entry((platform(facts), containerd)).or_default().push(&task.host);
            }
        }
        if kinds.len() == 1 && proven.is_empty() {
            return BTreeSet::new();
        }
        // A Node that is down or cordoned shows little, and one with running work makes all the others wait.
        let drawbacks = |host: &&String| self.survey.node(host).map(|node| (!node.in_service(), !node.held.is_empty()));
        kinds.into_values().filter_map(|hosts| hosts.into_iter().min_by_key(drawbacks)).cloned().collect()
    }
}
