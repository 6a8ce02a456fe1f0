//! Names and addresses that do not mean what they seem to.

use serde_json::Value;

use super::Review;
use crate::{action::Effect, model::Severity};

pub fn node_name(review: &mut Review) {
    let restarted = review.hosts_with(|action| action.spec().effect == Effect::Disrupts);
    for (host, inspection) in review.inspected() {
        let Some(facts) = review.needs().survey.host(&host.name) else { continue };
        let own = inspection.kubelet_flag("--hostname-override").unwrap_or(&facts.hostname).to_lowercase();
        if let Some(name) = facts.node_name.as_ref().filter(|name| **name != own) {
            let message = format!("its Node is {name}, but a restarted kubelet would call itself {own}");
            let has_provider = inspection.kubelet_flag("--cloud-provider").is_some_and(|name| !name.is_empty());
            let is_restarted = restarted.iter().any(|(other, _)| other.name == host.name);
            let fix = format!("give its kubelet --hostname-override={name}, unless a cloud provider names it");
            let severity = if is_restarted && !has_provider { Severity::Blocker } else { Severity::Warning };
            review.report(severity, host, message, fix);
        }
    }
}

pub fn floating_address(review: &mut Review) {
    let needs = review.needs();
    let Some(settings) = review.settings().filter(|_| needs.options.inventory.control_planes().count() > 1) else {
        return;
    };
    let shared = settings.cluster.get("controlPlaneEndpoint").and_then(Value::as_str).unwrap_or_default();
    let Ok(shared) = shared.parse::<std::net::SocketAddr>().map(|socket| socket.ip()).or_else(|_| shared.parse())
    else {
        return;
    };
    for (host, inspection) in review.inspected() {
        let own = needs
            .survey
            .host(&host.name)
            .and_then(|facts| facts.manifests.get("kube-apiserver")?.endpoint.as_ref()?.0.parse().ok());
        if inspection.dialled.parse() == Ok(shared) && own != Some(shared) {
            let message =
                format!("it is reached at {shared}, the control plane's shared address, which can move in mid-upgrade");
            review.block(host, message, "give the inventory the host's own address");
        }
    }
}
