//! Questions that an earlier run asked, and that were answered "no".

use crate::{model::Journal, plan::Review};

pub fn check<F>(review: &mut Review<F>) {
    let state = review.state;
    let plan = review.plan;
    for host in state.options.inventory.hosts.iter().filter(|_| !plan.stages.is_empty()) {
        for key in state.journal(host).refused() {
            let step = Journal::step_of(key);
            let is_asked =
                plan.steps().any(|(task, own)| task.host == host.name && own.journal.as_deref() == Some(key));
            let fix = match (is_asked, state.options.can_ask) {
                (true, true) => continue,
                (true, false) => "run this at a terminal, where the question is asked again even with --yes",
                (false, _) => "include this host and that step, so that the question is asked again",
            };
            review.about(step).block(host, format!("the question of its step {step} was answered \"no\""), fix);
        }
    }
}
