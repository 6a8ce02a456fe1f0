//! Nodes with no kubelet behind them, over which kubeadm stumbles.

use super::Review;
use crate::{action::specs, model::text};

pub fn check(review: &mut Review) {
    let Some(cluster) = review.needs().cluster().filter(|cluster| !cluster.virtual_nodes.is_empty()) else { return };
    if !review.hosts_with(|action| action.is(&specs::KUBEADM_APPLY)).is_empty() {
        let message = format!(
            "{} has no real kubelet, and kubeadm would refuse to upgrade",
            text::list(cluster.virtual_nodes.keys(), 10)
        );
        let fix = "upkeel leaves it out of skew, drains and health, and forces kubeadm only once its own skew check has passed";
        review.handle(None, message, fix);
    }
}
