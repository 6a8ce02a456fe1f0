//! Whether the Job that `kubeadm upgrade apply` runs as a health check can be admitted and scheduled.

use super::Review;
use crate::{action::specs, model::Severity};

pub fn check(review: &mut Review) {
    let needs = review.needs();
    let wanted = !review.hosts_with(|action| action.is(&specs::KUBEADM_APPLY)).is_empty()
        && needs.kubeadm_options().runs_health_job();
    let (true, Some(inspection), Some(cluster)) = (wanted, &needs.survey.inspection, needs.cluster()) else { return };
    // Just after an API server restart a policy can refuse everything. The step waits for that to pass.
    let severity = if needs.is_resumed() { Severity::Warning } else { Severity::Blocker };
    match &inspection.admission {
        Ok(None) => {}
        Ok(Some(why)) => {
            let fix = "exempt kube-system from that policy or webhook, or pass --allow CreateJob";
            let message = format!("kubeadm's health-check Job would be refused: {why}");
            review.about("admission").report(severity, None, message, fix);
        }
        Err(why) => review.unsure(format!("kubeadm's health-check Job could not be tried: {why}")),
    }
    // kubeadm leaves the Job out if every Node is cordoned.
    let open: Vec<_> = cluster.nodes.values().filter(|node| !node.cordoned).collect();
    if !open.is_empty()
        && !open.iter().any(|node| node.taints.iter().all(|taint| taint == "node-role.kubernetes.io/control-plane"))
    {
        let message = "every Node has a taint that kubeadm's health-check Job does not tolerate";
        review.about("taints").report(severity, None, message, "untaint one, or pass --allow CreateJob");
    }
}
