//! The stages of a rollback. Their order depends on what is broken, so no playbook could give it.

use serde_json::Value;

use super::{
    steps::{Retire, RevertControlPlane, RevertKubelet, RevertObjects},
    undo::Undo,
};
use crate::{
    action::{Action, PlannedStep},
    facts::{ApiServer, ClusterFacts, HostFacts},
    features::{
        etcd::restoration,
        probe::{Moment, Probe},
    },
    model::{ADDONS, Host, Json, Program, Role, trial_journal, upgrade_journal},
    plan::{Assignment, FleetState, Pace, Plan, PlanBuilder, Stance},
    steps::{Perform, TakeBackup},
};

pub fn plan(state: &FleetState, restore_etcd: bool) -> Plan {
    let mut builder = PlanBuilder::new(state, Stance::Repair);
    builder.involve(state.selected().filter(|host| host.role != Role::Etcd));
    let Some(undo) = Undo::new(state) else { return builder.finish() };
    let whole = undo.is_whole();
    undo.first_probe(&mut builder);
    undo.safety_backup(&mut builder);
    undo.workers(&mut builder);
    undo.in_turn(&mut builder, "control-plane-kubelets", |host| undo.kubelet_steps(host));
    if whole && restore_etcd {
        // The snapshot has the addons and the ConfigMaps as they were.
        restoration::add_stages(&mut builder, undo.point, |host| undo.control_plane_is_due(host).then_some(undo.hop));
    } else if whole {
        if state.cluster().is_some() {
            undo.objects(&mut builder, "addons", true);
            undo.control_planes(&mut builder);
        } else {
            undo.control_planes(&mut builder);
            undo.objects(&mut builder, "addons", true);
        }
        undo.objects(&mut builder, "configmaps", false);
        undo.verify(&mut builder);
    }
    if !builder.touched().is_empty() || state.is_resumed() {
        undo.probe(&mut builder, "probe-end", Moment::Undone);
    }
    undo.clean_up(&mut builder);
    let is_left = |host: &&Host| {
        if state.is_selected(host) {
            !whole && undo.control_plane_is_due(host)
        } else {
            undo.programs_are_due(host) || undo.control_plane_is_due(host)
        }
    };
    let unfinished = undo.silent_hosts().chain(state.nodes().map(|(host, _)| host).filter(is_left));
    Plan {
        unfinished: unfinished.map(|host| host.name.clone()).collect(),
        undoes: Some(if undo.is_only_a_trial() { trial_journal(undo.hop) } else { upgrade_journal(undo.hop) }),
        ..builder.finish()
    }
}

impl Undo<'_> {
    /// What works now must still work afterwards. The repair of a cluster that is unwell does not wait for that.
    fn first_probe(&self, builder: &mut PlanBuilder) {
        let is_well = |cluster: &ClusterFacts| {
            cluster.all_ready() && cluster.nodes.values().flat_map(|node| node.components.values()).all(|pod| pod.ready)
        };
        if self.is_whole() && !self.state.is_resumed() && self.state.cluster().is_some_and(is_well) {
            self.probe(builder, "probe-start", Moment::Before);
        }
    }

    fn probe(&self, builder: &mut PlanBuilder, name: &str, moment: Moment) {
        let first = self.state.control_planes().next();
        builder.stage(name, Pace::Serial, first.map(|(host, _)| (host, vec![Probe(moment).action()])));
    }

    /// The state that is about to be given up, from the control planes that are well enough to give it.
    fn safety_backup(&self, builder: &mut PlanBuilder) {
        let state = self.state;
        let Some(cluster) = state.cluster().filter(|_| self.is_whole() && !state.is_resumed()) else { return };
        let is_ready =
            |host: &&Host| matches!(cluster.api_servers.get(&host.name), Some(Ok(ApiServer { unready: None, .. })));
        let hosts = state.control_planes().map(|(host, _)| host).filter(is_ready);
        builder.stage("backup", Pace::Bounded, hosts.map(|host| (host, vec![TakeBackup::BeforeRollback.action()])));
    }

    fn kubelet_steps(&self, host: &Host) -> Vec<Action> {
        let version = self.point.kept(&host.name).and_then(|kept| kept.version(Program::Kubelet));
        let mut steps = Vec::new();
        if let Some(version) = version.filter(|_| self.programs_are_due(host)) {
            steps.push(RevertKubelet { hop: self.hop, version }.action());
        }
        let (Some(node), Some(cluster)) = (self.state.survey.node(&host.name), self.state.cluster()) else {
            return steps;
        };
        // The pods of a Node whose kubelet is down would never finish stopping.
        let drains = self.kubelet_is_due(host) && node.ready && cluster.nodes.len() > 1;
        if drains {
            steps.insert(0, Action::Drain);
        }
        if drains || node.drained_by_us {
            steps.push(Action::Uncordon);
        }
        // Another kubelet may restart the static pods. One that is unwell already has to wait for its own turn.
        if self.kubelet_is_due(host) && host.is_control_plane() && node.components.values().all(|pod| pod.ready) {
            steps.push(Action::Health);
        }
        steps
    }

    /// From the last to the first, after those that are out of service already.
    fn workers(&self, builder: &mut PlanBuilder) {
        let state = self.state;
        let mut assignments = Vec::new();
        for (host, _) in state.selected_nodes().filter(|(host, _)| !host.is_control_plane()) {
            let steps =
                self.kubelet_steps(host).into_iter().map(|action| PlannedStep::new("workers", action)).collect();
            let resumed = state.survey.node(&host.name).is_some_and(|node| node.drained_by_us || !node.ready);
            assignments.push(Assignment { host, steps, resumed });
        }
        assignments.reverse();
        assignments.sort_by_key(|assignment| !assignment.resumed);
        let group = state.options.inventory.worker_count();
        builder.add("workers", Pace::Rolling { group }, assignments);
    }

    /// One at a time, from the last to the first. One that is unwell goes before them, or their gates would wait for it.
    fn in_turn(&self, builder: &mut PlanBuilder, name: &str, steps: impl Fn(&Host) -> Vec<Action>) {
        let state = self.state;
        let mut hosts: Vec<&Host> =
            state.selected_nodes().map(|(host, _)| host).filter(|host| host.is_control_plane()).collect();
        hosts.reverse();
        hosts.sort_by_key(|host| {
            let node = state.survey.node(&host.name);
            node.is_none_or(|node| node.ready && !node.drained_by_us && node.components.values().all(|pod| pod.ready))
        });
        builder.stage(name, Pace::Serial, hosts.into_iter().map(|host| (host, steps(host))));
    }

    fn control_planes(&self, builder: &mut PlanBuilder) {
        self.in_turn(builder, "control-planes", |host| {
            let Some(backup) = self.point.backup(&host.name).filter(|_| self.control_plane_is_due(host)) else {
                return vec![];
            };
            let manifests = backup.manifests.clone();
            let revert = RevertControlPlane { hop: self.hop, manifests, with_etcd: self.reverts_etcd(host) }.action();
            if self.state.cluster().is_some() { vec![Action::Gate, revert, Action::Health] } else { vec![revert] }
        });
    }

    fn objects(&self, builder: &mut PlanBuilder, name: &str, addons: bool) {
        let is_addon = |object: &Value| object.text("/metadata/name").is_some_and(|name| ADDONS.contains(&name));
        let objects: Vec<Value> =
            self.recorded_objects().iter().filter(|object| is_addon(object) == addons).cloned().collect();
        if let Some((first, _)) = self.state.control_planes().next()
            && let Some(taken) = restoration::taken(self.state, self.point)
            && !objects.is_empty()
        {
            builder.stage(name, Pace::Serial, [(first, vec![RevertObjects { taken, objects }.action()])]);
        }
    }

    fn verify(&self, builder: &mut PlanBuilder) {
        let steps = |host: &Host| {
            if host.is_control_plane() {
                vec![Action::Health, Action::Ready]
            } else if self.point.kept(&host.name).is_some() {
                vec![Action::Ready]
            } else {
                vec![]
            }
        };
        builder.stage("verify", Pace::Bounded, self.state.selected_nodes().map(|(host, _)| (host, steps(host))));
    }

    fn clean_up(&self, builder: &mut PlanBuilder) {
        // Until the control plane is back, the hop stays open and may yet be finished.
        let closes = self.is_whole() || self.point.backups().next().is_none();
        let steps = |host: &Host, facts: &HostFacts| {
            let recorded = self.point.backup(&host.name).is_some() || self.point.kept(&host.name).is_some();
            let begun = facts.restoring.is_some() || !self.state.journal(host).is_empty();
            if !(self.is_whole() || recorded || begun) {
                vec![]
            } else if closes {
                vec![Retire { hop: self.hop }.action(), Action::CleanUp]
            } else {
                vec![Action::CleanUp]
            }
        };
        let hosts = self.state.selected_nodes().map(|(host, facts)| (host, steps(host, facts)));
        builder.stage("clean-up", Pace::Bounded, hosts);
    }
}
