//! What will slow the workers down, or be felt while they are drained.

use std::collections::BTreeSet;

use crate::{
    action::Action,
    model::{Next, Resources, Severity, text},
    plan::Review,
};

pub fn replicas<F>(review: &mut Review<F>) {
    for (host, _) in review.hosts_with(|action| *action == Action::Drain) {
        let Some(node) = review.state.survey.node(&host.name) else { continue };
        let allowed = review.state.options.allow.covers("replicas", &host.name);
        let mut warn = |message: String, fix: &str| review.warn(host, message, fix);
        if !node.singletons.is_empty() {
            let verb = if node.singletons.len() == 1 { "has" } else { "have" };
            let message =
                format!("{} {verb} no other replica, and will be down while moving", text::list(&node.singletons, 10));
            warn(message, "add a replica, if that matters");
        }
        if !node.last_replicas.is_empty() && !allowed {
            let message = format!("{} is its workload's only ready replica", text::list(&node.last_replicas, 10));
            warn(
                message,
                &format!("the drain waits for another to be ready; --allow replicas={} evicts it anyway", host.name),
            );
        }
    }
}

pub fn capacity<F>(review: &mut Review<F>) {
    let state = review.state;
    let drained = review.hosts_with(|action| *action == Action::Drain);
    if drained.iter().all(|(host, _)| host.is_control_plane()) {
        return;
    }
    // A rollback may be what mends the shortage.
    let shortage = if review.plan.undoes.is_some() { Severity::Warning } else { Severity::Blocker };
    // Other checks have named the hosts that are out or lost, and the admin has agreed to go on without some.
    let lost = state.survey.hosts.keys().filter(|host| state.survey.is_lost(host));
    let lost: BTreeSet<&String> = lost.filter_map(|host| Some(state.survey.node_of(host)?.0)).collect();
    let tolerated: BTreeSet<&String> =
        state.set_aside.lost.iter().filter_map(|host| Some(state.survey.node_of(host)?.0)).collect();
    let mut down = state.workers_down();
    down.retain(|(name, node)| node.out().is_none() && !tolerated.contains(name));
    let is_lost = |(name, _): &(&String, _)| lost.contains(name);
    let names = text::list(down.iter().map(|(name, _)| name), 10);
    let workers = state.options.inventory.worker_count();
    let most = state.options.max_unavailable.of(workers);
    if down.len() > most {
        let message = format!("{names} are out of service already, and max_unavailable is {most}");
        // Leaving a lost host out does not get past this.
        let next = if down.iter().any(is_lost) { Next::Unknown } else { Next::Same };
        review.about("down").then(next).report(shortage, None, message, "bring them back, or raise --max-unavailable");
    } else if !down.iter().all(is_lost) {
        let message = format!("{names} is out of service, and counts against max_unavailable");
        let fix = "the window is narrower by that much, but one host at a time always goes";
        review.warn(None, message, fix);
    }
    let pools = state.free_room();
    let rollout = &state.options.inventory.rollout;
    for (host, node) in drained.iter().filter_map(|(host, _)| Some((host, state.survey.node(&host.name)?))) {
        if !node.unreadable_amounts.is_empty() {
            let message = format!("the room for its pods is not known: {}", text::list(&node.unreadable_amounts, 3));
            review.report(shortage, host, message, "see for yourself that the other Nodes have room, and allow this");
        }
        // Pods on a tainted Node may go to an untainted one too.
        let kinds = BTreeSet::from([node.taints.as_slice(), &[]]);
        let room =
            kinds.iter().filter_map(|taints| pools.get(taints)).fold(Resources::default(), |sum, room| sum + *room);
        if node.in_service() && !(node.evictable + node.free).fits_in(room) {
            let fix = "add capacity, or allow this and some will be pending; a workload's last replica then holds up the drain, unless you --allow replicas";
            review.report(shortage, host, "the other Nodes have no room for all its pods", fix);
        }
        if rollout.max_per_zone.is_some() && !host.is_control_plane() && !node.labels.contains_key(&rollout.zone_label)
        {
            let message = format!("its Node has no label {}", rollout.zone_label);
            review.warn(host, message, "label it; Nodes without count as one zone");
        }
    }
}
