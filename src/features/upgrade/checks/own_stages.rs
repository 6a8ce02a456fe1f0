//! Stages of the admin's own that the limit leaves no host for.

use super::Review;
use crate::{features::upgrade::stages::own_stages, model::text, plan::playbook::members};

pub fn check(review: &mut Review) {
    let state = review.state;
    if review.plan.stages.is_empty() {
        return;
    }
    for stage in own_stages(&review.facts.playbook) {
        let hosts = members(state, &stage.hosts);
        if !hosts.is_empty() && hosts.is_disjoint(&state.options.selected) {
            let message = format!("the stage {} does not run, since the limit leaves out all its hosts", stage.name);
            let fix = format!("include {}, if this command should run it", text::list(hosts, 5));
            review.warn(None, message, fix);
        }
    }
}
