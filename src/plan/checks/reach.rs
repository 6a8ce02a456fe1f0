//! Hosts that cannot be logged in to, or on which root is out of reach.

use crate::{model::Severity, plan::Review};

pub fn check<F>(review: &mut Review<F>) {
    let state = review.state;
    for host in &state.options.inventory.hosts {
        let Some(Err(why)) = state.survey.hosts.get(&host.name) else { continue };
        if why.check != review.check.name {
            continue;
        }
        let matters = review.plan.involved.contains(&host.name);
        let fix = if why.check != "ssh" {
            why.fix.clone()
        } else if host.is_control_plane() && review.plan.undoes.is_some() {
            lost_control_plane(&host.name)
        } else if matters {
            format!("{}, or leave the host out with --exclude", why.fix)
        } else {
            format!("{}; this run goes on without it", why.fix)
        };
        review.report(if matters { Severity::Blocker } else { Severity::Warning }, Some(&host.name), &why.message, fix);
    }
}

/// The fix for a control plane that a rollback needs.
pub fn lost_control_plane(name: &str) -> String {
    format!(
        "bring it back; if it is gone for good, remove it from the inventory, and {}",
        super::node_match::removal(name)
    )
}
