//! What a control plane's restarts and the drains will cost, where the plan does not take the cheapest way.

use super::Review;
use crate::{
    action::{Action, Goal, Mark, specs},
    features::upkeep,
    model::{Next, clock, text},
};

pub fn control_planes(review: &mut Review) {
    let needs = review.needs();
    for (host, _) in review.hosts_with(|action| action.goal() == Some(Goal::Kubeadm)) {
        if host.is_control_plane()
            && needs.has_old_manifests(&host.name)
            && let Some(why) = needs.why_kubeadm_swaps(host)
        {
            let how = "kubeadm restarts etcd and each component in turn, and the kubelet follows in a second pass. \
                Clients of this API server may lose some seconds each time";
            review.handle(host, format!("this control plane cannot be upgraded in one restart: {why}"), how);
        }
    }
}

const RISK: &str = "Pods keep running, so a fix in the kubelet reaches only those that start later. Before 1.35 a kubelet's \
    restart marks pods with readiness probes unready for a moment, and can fail pods that hold devices";

pub fn no_drain(review: &mut Review) {
    let (plan, is_given) = (review.plan, review.state.options.no_drain);
    let swapped = review.hosts_with(|action| action.is(&specs::KUBELET));
    let is_minor = swapped.iter().any(|(host, facts)| {
        let reported = review.state.survey.node(&host.name).and_then(|node| node.kubelet);
        let mut versions = [reported, facts.running_kubelet].into_iter().flatten();
        versions.any(|own| plan.target.is_some_and(|target| target.minors_ahead_of(own) != 0))
    });
    let has = |wanted: fn(&Action) -> bool| plan.hosts_with(wanted).next().is_some();
    let obstacle = if is_minor || !plan.later.is_empty() {
        Some("a kubelet's new minor release")
    } else if has(|action| action.is(&upkeep::RUNTIME_SWAP)) {
        Some("a new container runtime")
    } else if has(|action| action.has(Mark::Reboots) || action.is(&upkeep::OS_PACKAGES)) {
        Some("the OS's updates or a reboot")
    } else {
        None
    };
    let drains: Vec<_> = plan.steps().filter(|(_, step)| step.action == Action::Drain).collect();
    match obstacle {
        Some(obstacle) if is_given => {
            let message = format!("--no-drain is only for a patch release, and {obstacle} needs a drain");
            review.then(Next::Unknown).block(None, message, "leave the flag out");
        }
        None if is_given && !swapped.is_empty() => review.handle(None, "no host is drained", RISK),
        None if !drains.is_empty() && !swapped.is_empty() => {
            let time = clock::show(drains.iter().map(|(_, step)| step.expected).sum());
            let message = format!(
                "this is a patch release, so --no-drain would save {}, of about {time} in all, and move no pod",
                text::count(drains.len(), "drain")
            );
            review.handle(None, message, format!("upkeel drains, as Kubernetes advises. With the flag: {RISK}"));
        }
        _ => {}
    }
}
