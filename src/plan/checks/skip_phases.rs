//! Phases that the target's kubeadm has no way to skip.

use super::Review;
use crate::model::{Action, Severity};

pub fn check(review: &mut Review) {
    let request = review.needs.request;
    let too_old = request.target.is_some_and(|target| !target.at_least(1, 32));
    if too_old
        && !request.inventory.kubeadm.skip_phases.is_empty()
        && !review.hosts_with(|a| *a == Action::KubeadmApply).is_empty()
    {
        let fix = "it leaves a removed addon alone if its ConfigMap is gone too; then pass --allow skip-phases";
        review.report(Severity::Blocker, None, "before 1.32, `kubeadm upgrade apply` cannot skip phases", fix);
    }
}
