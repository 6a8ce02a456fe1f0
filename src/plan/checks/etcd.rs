//! What the gates would wait for in etcd.

use crate::{model::Severity, plan::Review};

/// For work that restarts control planes, and moves etcd to no other version.
pub fn etcd_hazards<F>(review: &mut Review<F>) {
    let state = review.state;
    let severity = if state.is_resumed() { Severity::Warning } else { Severity::Blocker };
    for hazard in state.survey.inspection.iter().flat_map(|inspection| inspection.etcd.hazards(None)) {
        review.about(&hazard.subject).report(severity, None, hazard.message, hazard.fix);
    }
}
