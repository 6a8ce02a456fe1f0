//! Hosts of another cluster, and hosts listed under the wrong role.

use crate::{model::Role, plan::Review};

pub fn check<F>(review: &mut Review<F>) {
    let state = review.state;
    let Some((first, reference)) = state.nodes().find(|(_, facts)| !facts.authorities.is_empty()) else { return };
    for (host, facts) in state.nodes() {
        if !facts.authorities.is_empty() && facts.authorities.is_disjoint(&reference.authorities) {
            let message = format!("it belongs to another cluster than {}: they trust different CAs", first.name);
            review.block(host, message, "correct its address, or remove it from the inventory");
        }
        if host.role == Role::Worker && facts.manifests.contains_key("kube-apiserver") {
            review.block(host, "it is listed as a worker, but runs an API server", "move it to control_planes");
        }
    }
}
