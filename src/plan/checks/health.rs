//! Nodes and control planes that are unwell before anything has been done to them.

use super::Review;
use crate::model::{Effect, Severity};

pub fn check(review: &mut Review) {
    let needs = review.needs;
    let disrupted = review.hosts_with(|action| action.effect() == Effect::Disrupts);
    let Some(cluster) = needs.cluster().filter(|_| !disrupted.is_empty()) else { return };
    let control_plane_at_risk = disrupted.iter().any(|(host, _)| host.is_control_plane());
    let resumed = needs.is_resumed();
    let disrupted: std::collections::BTreeSet<&String> = disrupted.iter().map(|(host, _)| &host.name).collect();
    for (host, _) in needs.nodes() {
        let Some(node) = needs.survey.node(&host.name) else { continue };
        let mut troubles: Vec<String> = (!node.ready).then(|| "its Node is not Ready".into()).into_iter().collect();
        match cluster.api_servers.get(&host.name) {
            Some(Err(why)) => troubles.push(format!("its API server does not answer: {why}")),
            Some(Ok(server)) => {
                troubles.extend(server.unready.iter().map(|why| format!("its API server is not ready: {why}")))
            }
            None => {}
        }
        troubles.extend(
            node.components.iter().filter(|(_, pod)| !pod.ready).map(|(name, _)| format!("its {name} is not ready")),
        );
        if troubles.is_empty() {
            continue;
        }
        let (severity, fix) = if resumed {
            (Severity::Warning, "an interrupted run may be the cause; the health gates wait for it to recover")
        } else if needs.request.mode.is_way_back() {
            (Severity::Warning, "if the upgrade is not the cause, repair it first; the health gates wait for it")
        } else if disrupted.contains(&host.name) || (host.is_control_plane() && control_plane_at_risk) {
            (
                Severity::Blocker,
                "repair it first, with `upkeel logs` for the evidence; a worker can be left out with --exclude",
            )
        } else {
            (Severity::Warning, "repair it when you can")
        };
        review.report(severity, Some(&host.name), troubles.join("; "), fix);
    }
}
