//! Hosts that cannot be logged in to, or on which root is out of reach.

use super::Review;
use crate::{model::Severity, plan::Mode};

pub fn check(review: &mut Review) {
    let needs = review.needs;
    for host in &needs.request.inventory.hosts {
        let Some(Err(why)) = needs.survey.hosts.get(&host.name) else { continue };
        if why.check == review.check.name {
            // One dead host must not keep a command from the others.
            let matters = review.involved.contains(&host.name) && needs.request.mode != Mode::Exec;
            review.report(
                if matters { Severity::Blocker } else { Severity::Warning },
                Some(&host.name),
                &why.message,
                &why.fix,
            );
        }
    }
}
