//! Nodes and control planes that are unwell before anything has been done to them.

use crate::{action::Effect, model::Severity, plan::Review};

pub fn blocking<F>(review: &mut Review<F>) {
    check(review, false);
}

/// For work that may be what mends them.
pub fn advisory<F>(review: &mut Review<F>) {
    check(review, true);
}

fn check<F>(review: &mut Review<F>, advisory: bool) {
    let state = review.state;
    let disrupted = review.hosts_with(|action| action.spec().effect == Effect::Disrupts);
    let Some(cluster) = state.cluster().filter(|_| !disrupted.is_empty()) else { return };
    let control_plane_at_risk = disrupted.iter().any(|(host, _)| host.is_control_plane());
    let resumed = state.is_resumed();
    let disrupted: std::collections::BTreeSet<&String> = disrupted.iter().map(|(host, _)| &host.name).collect();
    for (host, _) in state.nodes() {
        let Some(node) = state.survey.node(&host.name) else { continue };
        if state.set_aside.contains(&host.name) {
            continue;
        }
        let mut troubles: Vec<String> = Vec::new();
        if !node.ready {
            troubles.push("its Node is not Ready".into());
        }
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
        } else if advisory {
            (Severity::Warning, "if the upgrade is not the cause, repair it first; the health gates wait for it")
        } else if disrupted.contains(&host.name) || (host.is_control_plane() && control_plane_at_risk) {
            (
                Severity::Blocker,
                "repair it first, with `upkeel logs` for the evidence; a worker can be left out with --exclude",
            )
        } else {
            (Severity::Warning, "repair it when you can")
        };
        review.report(severity, host, troubles.join("; "), fix);
    }
}
