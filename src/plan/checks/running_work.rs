//! Pods whose work an eviction would cut short.

use crate::{
    action::{Action, Mark},
    facts::Hold,
    model::{clock, text},
    plan::Review,
};

pub fn check<F>(review: &mut Review<F>) {
    let state = review.state;
    let options = state.options;
    let plan = review.plan;
    for (task, step) in plan.steps().filter(|(_, step)| step.action == Action::Drain) {
        let host = &task.host;
        let time = clock::show(options.inventory.drain.patience.unwrap_or(step.timeout));
        let evicted = if options.allow.covers("running-work", host) {
            "it is evicted at once, as you have allowed".into()
        } else {
            format!(
                "unless it finishes in {time} on the cordoned Node, the host is set aside; \
                 drain.patience sets that time, and --allow running-work={host} evicts it at once"
            )
        };
        let never = format!("it is never evicted; unless it finishes in {time}, the host is set aside");
        let kinds = [
            (Hold::Job, "is a Job's pod, and has not finished", &evicted),
            (Hold::Marked, "is marked as not to be evicted", &evicted),
            (Hold::WaitFor, "is selected by drain.wait_for", &never),
        ];
        for (kind, what, fix) in kinds {
            let held = state.survey.node(host).into_iter().flat_map(|node| &node.held);
            let pods: Vec<&String> = held.filter(|(_, hold)| **hold == kind).map(|(pod, _)| pod).collect();
            if !pods.is_empty() {
                review.warn(host, format!("{} {what}", text::list(pods, 10)), fix);
            }
        }
    }
    for (task, _) in plan.steps().filter(|(_, step)| step.action.has(Mark::Reboots)) {
        let is_drained = task.has(|action| *action == Action::Drain);
        let Some(node) = state.survey.node(&task.host).filter(|node| !is_drained && !node.held.is_empty()) else {
            continue;
        };
        let host = &task.host;
        let message = format!("a reboot with no drain before it would end {}", text::list(node.held.keys(), 10));
        if node.held.values().any(|hold| *hold == Hold::WaitFor) {
            review.block(host, message, "wait until it has finished");
        } else if options.allow.covers("running-work", host) {
            review.warn(host, message, "it is not waited for, as you have allowed");
        } else {
            let fix = format!(
                "the reboot waits for it, and is not made unless it finishes; \
                 drain.patience sets that time, and --allow running-work={host} reboots at once"
            );
            review.warn(host, message, fix);
        }
    }
}
