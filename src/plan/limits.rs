//! Works out what the hosts of a rolling stage compete for.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{FleetState, Plan, Stage};
use crate::{
    action::{Action, Effect, Mark},
    facts::NodeFacts,
    model::{Footprint, Limits, Resources},
};

/// Numbers things in the order in which they are first met.
fn number<K: Ord>(known: &mut BTreeMap<K, usize>, key: K) -> usize {
    let next = known.len();
    *known.entry(key).or_insert(next)
}

impl Plan {
    /// Whether its gates wait for storage. Work on the control plane alone stops no storage, and a rollback cannot wait.
    pub fn minds_storage(&self) -> bool {
        let stops_pods = self.steps().any(|(task, step)| match step.action {
            Action::Drain => true,
            Action::Gate => !task.exclusive,
            _ => step.action.has(Mark::Reboots),
        });
        stops_pods && self.undoes.is_none()
    }
}

impl<'a> FleetState<'a> {
    /// Workers that are out of service, other than half-done ones that this run will finish.
    pub fn workers_down(&self) -> Vec<(&'a String, &'a NodeFacts)> {
        let selected = self.selected_nodes();
        let ours: HashSet<&String> = selected.filter_map(|(_, facts)| facts.node_name.as_ref()).collect();
        let nodes = self.cluster().into_iter().flat_map(|cluster| &cluster.nodes);
        let down = |(name, node): &(&String, &NodeFacts)| {
            (!node.ready || node.cordoned) && !(node.drained_by_us && ours.contains(name))
        };
        nodes.filter(|(_, node)| !node.control_plane).filter(down).collect()
    }

    /// What no pod has requested on the Nodes in service, by their taints.
    pub fn free_room(&self) -> BTreeMap<&'a [String], Resources> {
        let mut pools: BTreeMap<&[String], Resources> = BTreeMap::new();
        for node in self.cluster().iter().flat_map(|cluster| cluster.nodes.values()) {
            let room = pools.entry(&node.taints).or_default();
            if node.in_service() {
                *room = *room + node.free;
            }
        }
        pools
    }

    pub(super) fn limit(&self, stage: &mut Stage) {
        let mut shared = stage.tasks.iter().filter(|task| !task.exclusive);
        let disrupts = shared.any(|task| task.has(|action| action.spec().effect == Effect::Disrupts));
        let Some(cluster) = self.cluster().filter(|_| stage.concurrency.canary && disrupts) else { return };
        let rollout = &self.options.inventory.rollout;
        let down = self.workers_down();
        let zone = |node: &'a NodeFacts| rollout.max_per_zone.and_then(|_| node.labels.get(&rollout.zone_label));
        let mut zones = BTreeMap::new();
        let mut pools = BTreeMap::new();
        let mut limits = Limits::default();
        for node in cluster.nodes.values() {
            number(&mut zones, zone(node));
        }
        for (taints, room) in self.free_room() {
            number(&mut pools, taints);
            limits.pools.push(room);
        }
        limits.zones = rollout.max_per_zone.map(|most| vec![most; zones.len()]).unwrap_or_default();
        for (_, node) in &down {
            if let Some(most) = limits.zones.get_mut(number(&mut zones, zone(node))) {
                *most = most.saturating_sub(1);
            }
        }
        let mut covered: HashMap<&String, Vec<(usize, u32)>> = HashMap::new();
        for (index, budget) in self.survey.inspection.iter().flat_map(|all| all.budgets.iter().flatten()).enumerate() {
            limits.budgets.push(budget.allowed.try_into().unwrap_or(0));
            for (_, node) in &budget.pods {
                let own = covered.entry(node).or_default();
                match own.last_mut().filter(|(last, _)| *last == index) {
                    Some((_, pods)) => *pods += 1,
                    None => own.push((index, 1)),
                }
            }
        }
        let operators = cluster.storage.keys().filter(|operator| !self.options.allow.covers("storage", operator));
        let mut drains = 0;
        for task in stage.tasks.iter_mut().filter(|task| !task.exclusive) {
            let name = self.survey.node_name(&task.host);
            let (Some(name), Some(node)) = (name, self.survey.node(&task.host)) else { continue };
            let drained = task.has(|action| *action == Action::Drain);
            drains += usize::from(drained);
            task.footprint = Footprint {
                down: !node.in_service() && !node.drained_by_us,
                zone: number(&mut zones, zone(node)),
                pool: number(&mut pools, &node.taints[..]),
                room: if drained { node.evictable + node.free } else { Resources::default() },
                budgets: covered.remove(name).filter(|_| drained).unwrap_or_default(),
                storage: operators.clone().any(|operator| cluster.holds_data(name, operator)),
                waits: drained && !node.held.is_empty(),
            };
        }
        stage.limits = Limits { down: down.len(), steer: rollout.steer && drains > 1, ..limits };
    }
}
