//! What will slow the workers down, or be felt while they are drained.

use std::collections::{BTreeMap, BTreeSet};

use super::Review;
use crate::model::{Action, Resources, Severity, text};

/// The relay is suggested when it would keep this much off the laptop's uplink, and the fleet is no handful.
const WORTH_RELAYING: (usize, u64) = (8, 1 << 30);

pub fn replicas(review: &mut Review) {
    let allowed = review.plan.remedies.allowed.contains("replicas");
    for (host, _) in review.hosts_with(|action| *action == Action::Drain) {
        let Some(node) = review.needs.survey.node(&host.name) else { continue };
        let mut warn = |message: String, fix: &str| review.report(Severity::Warning, Some(&host.name), message, fix);
        if !node.singletons.is_empty() {
            let message =
                format!("{} has no other replica, and will be down while it moves", text::list(&node.singletons, 10));
            warn(message, "add a replica, if that matters");
        }
        if !node.last_replicas.is_empty() && !allowed {
            let message = format!("{} is its workload's only ready replica", text::list(&node.last_replicas, 10));
            warn(message, "the drain waits for another to be ready; --allow replicas evicts it anyway");
        }
    }
}

pub fn capacity(review: &mut Review) {
    let (needs, drained) = (review.needs, review.hosts_with(|action| *action == Action::Drain));
    if drained.iter().all(|(host, _)| host.is_control_plane()) {
        return;
    }
    let down = needs.workers_down();
    if !down.is_empty() {
        let message = format!(
            "{} is out of service, and counts against max_unavailable",
            text::list(down.iter().map(|(name, _)| name), 10)
        );
        review.report(
            Severity::Warning,
            None,
            message,
            "the window is narrower by that much, but one host at a time always goes",
        );
    }
    let pools = needs.free_room();
    let rollout = &needs.request.inventory.rollout;
    for (host, node) in drained.iter().filter_map(|(host, _)| Some((host, needs.survey.node(&host.name)?))) {
        // Pods on a tainted Node may go to an untainted one too.
        let kinds = BTreeSet::from([node.taints.as_slice(), &[]]);
        let room =
            kinds.iter().filter_map(|taints| pools.get(taints)).fold(Resources::default(), |sum, room| sum + *room);
        if node.in_service() && !(node.evictable + node.free).fits_in(room) {
            let fix = "add capacity, or some will be pending; a workload's last replica then holds up the drain, unless you --allow replicas";
            review.report(Severity::Warning, Some(&host.name), "the other Nodes have no room for all its pods", fix);
        }
        if rollout.max_per_zone.is_some() && !host.is_control_plane() && !node.labels.contains_key(&rollout.zone_label)
        {
            let message = format!("its Node has no label {}", rollout.zone_label);
            review.report(Severity::Warning, Some(&host.name), message, "label it; Nodes without count as one zone");
        }
    }
}

pub fn relay(review: &mut Review) {
    let files = || review.plan.pushes.values().flat_map(|lacks| lacks.files());
    let once: BTreeMap<&String, u64> = files().map(|file| (&file.sha256, file.size)).collect();
    let (all, once): (u64, u64) = (files().map(|file| file.size).sum(), once.values().sum());
    let pays = review.plan.pushes.len() >= WORTH_RELAYING.0 && all - once >= WORTH_RELAYING.1;
    if pays && review.needs.request.inventory.rollout.relay.is_none() {
        let message =
            format!("this machine will send up to {} MiB, which is {} MiB many times over", all >> 20, once >> 20);
        review.report(Severity::Warning, None, message, "set relay = true under [rollout], and the hosts pass it on");
    }
}
