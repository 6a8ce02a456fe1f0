//! Walks the plan and holds it to the promised order, whatever the playbook and the limit say.

use std::collections::BTreeSet;

use super::Review;
use crate::{
    action::{Action, Effect, Goal, specs},
    features::upkeep,
    model::text,
    steps::backup::SNAPSHOT,
};

pub fn check(review: &mut Review) {
    let needs = review.needs();
    let plan = review.plan;
    let order: Vec<&str> = needs.options.inventory.control_planes().map(|host| host.name.as_str()).collect();
    let mut old = needs.old_control_planes.clone();
    let mut unpushed: BTreeSet<&str> = plan.pushes.keys().map(String::as_str).collect();
    let mut unpulled: BTreeSet<&str> = plan.pulls.keys().map(String::as_str).collect();
    let mut backed_up = needs.control_planes().any(|(host, _)| needs.has_backup(host));
    // Upkeep alone has a snapshot in place of a hop's backup, and its repair goes on from the earlier run's.
    let is_upkeep_alone =
        plan.steps().all(|(_, step)| step.action.goal().is_none() || upkeep::STEPS.contains(&step.action.spec()));
    backed_up |= is_upkeep_alone && needs.is_resumed();
    // An unreachable control plane that is selected has no steps, and is a blocker already.
    old.retain(|name| needs.survey.host(name).is_some() || !needs.options.selected.contains(*name));
    for stage in &plan.stages {
        for (task, step) in stage.tasks.iter().flat_map(|task| task.steps.iter().map(move |step| (task, step))) {
            let host = task.host.as_str();
            let action = &step.action;
            let runs_kubeadm = action.goal() == Some(Goal::Kubeadm);
            let place = order.iter().position(|name| *name == host);
            let is_in_its_drain =
                needs.one_pass.contains(host) && (action.is(&specs::KUBELET) || upkeep::STEPS.contains(&action.spec()));
            let ahead = order.iter().take(place.filter(|_| runs_kubeadm || is_in_its_drain).unwrap_or(order.len()));
            let needs_none = matches!(action.goal(), Some(Goal::EtcdPatch | Goal::Objects));
            let waits_for: Vec<&&str> = ahead.filter(|name| old.contains(**name) && !needs_none).collect();
            let core = action.goal().is_some();
            let fault = if action.spec().effect > Effect::Harmless && !(unpushed.is_empty() && unpulled.is_empty()) {
                Some((
                    "before every host has its artifacts".into(),
                    "put a stage with the push and pull steps, for all hosts, first",
                ))
            } else if core && !backed_up {
                Some((
                    "before the backup".into(),
                    "put a stage with the backup step, for the control planes, before it",
                ))
            } else if runs_kubeadm && action.is(&specs::KUBEADM_APPLY) != (place == Some(0)) {
                Some(("on the wrong host".into(), "use kubeadm-apply on master0 and kubeadm-node on the others"))
            } else if core && !waits_for.is_empty() {
                let fix = match waits_for.iter().all(|name| needs.options.selected.contains(**name)) {
                    true => "upgrade the control planes, in order, in an earlier stage of the playbook",
                    false => "upgrade the control planes first, in order, as with --limit control-planes",
                };
                Some((format!("before the control plane of {} is upgraded", text::list(waits_for, 5)), fix))
            } else {
                None
            };
            if let Some((when, fix)) = fault {
                return review.block(&task.host, format!("{} would run {when}", step.name), fix);
            }
            if runs_kubeadm {
                old.remove(host);
            }
        }
        // Hosts in one stage overlap, so its pushes and backups count only once it has ended.
        for task in &stage.tasks {
            backed_up |= task.has(|action| action.is(&specs::BACKUP) || (action.is(&SNAPSHOT) && is_upkeep_alone));
            if task.steps.iter().any(|step| step.action.is(&specs::PUSH)) {
                unpushed.remove(task.host.as_str());
            }
            if task.steps.iter().any(|step| step.action == Action::Pull) {
                unpulled.remove(task.host.as_str());
            }
        }
    }
}
