//! Matches each host to the Node that its kubelet says it is.

use std::collections::BTreeMap;

use super::absent::if_gone_for_good;
use crate::{
    facts::COMPONENTS,
    model::{Next, Severity, text},
    plan::Review,
};

pub fn check<F>(review: &mut Review<F>) {
    let state = review.state;
    let mut claimed = BTreeMap::new();
    for (host, facts) in state.nodes() {
        let severity = if review.plan.involved.contains(&host.name) || host.is_control_plane() {
            Severity::Blocker
        } else {
            Severity::Warning
        };
        let mut report = |message: String, fix: &str| review.report(severity, host, message, fix);
        let Some(name) = &facts.node_name else {
            let message = "it has no kubelet certificate in /etc/kubernetes/kubelet.conf, so it is not a kubeadm node";
            report(message.into(), "join it to the cluster, or remove it from the inventory");
            continue;
        };
        if state.survey.node(&host.name).is_none() {
            report(
                format!("its kubelet is {name}, and the cluster has no such Node"),
                "join it again, or remove it from the inventory",
            );
        }
        if let Some(other) = claimed.insert(name, &host.name) {
            report(format!("it and {other} are both the Node {name}"), "list each machine once");
        }
        let missing: Vec<&str> = COMPONENTS.into_iter().filter(|name| !facts.manifests.contains_key(*name)).collect();
        if host.is_control_plane() && missing.len() == COMPONENTS.len() {
            report("it is listed as a control plane, but has none of the manifests".into(), "move it to workers");
        } else if host.is_control_plane() && !missing.is_empty() {
            let fix = "put it back from the newest /etc/kubernetes/tmp/kubeadm-backup-manifests-* that has it";
            report(format!("/etc/kubernetes/manifests lacks {}", missing.join(" and ")), fix);
        }
    }
    let (removed, unclaimed): (Vec<_>, Vec<_>) =
        state.unclaimed_nodes().into_iter().partition(|(name, _)| state.survey.removed_host_of(name).is_some());
    let is_restoring = state.control_planes().any(|(_, facts)| facts.restoring.is_some());
    for (name, node) in removed {
        let Some(host) =
            state.survey.removed_host_of(name).filter(|host| Some(*host) != state.options.subject.as_ref())
        else {
            continue;
        };
        // Straight after a restore, a Node shows as it was in the snapshot.
        if node.ready && !is_restoring && review.plan.undoes.is_none() {
            let message = format!("{host} was removed and does not answer as a Node, but its Node {name} is Ready");
            review.block(None, message, "if it has joined again, make `ssh HOST` work; otherwise power it off");
            continue;
        }
        let message = format!("{host} was removed, and the cluster has its Node {name}, as it does after a restore");
        let arguments = state.options.host_arguments("remove", host, &["--powered-off"]);
        let fix = format!("finish with `{}`", state.options.command.with(&arguments));
        // kubeadm upgrades no cluster with a control plane that is down.
        let stops_kubeadm = node.control_plane && review.plan.target.is_some() && review.plan.undoes.is_none();
        let severity = if stops_kubeadm { Severity::Blocker } else { Severity::Warning };
        review.then(Next::Instead(arguments)).report(severity, None, message, fix);
    }
    // A host that did not answer may be any of the unclaimed Nodes.
    let silent = |control_plane| {
        let hosts = state.options.inventory.hosts.iter();
        hosts.filter(|host| host.is_control_plane() == control_plane && state.survey.host(&host.name).is_none()).count()
    };
    let (control_planes, workers): (Vec<_>, Vec<_>) =
        unclaimed.into_iter().partition(|(_, node)| node.components.contains_key("kube-apiserver"));
    if workers.len() > silent(false) {
        let names = text::list(workers.iter().map(|(name, _)| name), 10);
        review.warn(None, format!("no host in the inventory is the Node {names}"), "add it to workers");
    }
    if let Some((first, _)) = control_planes.first().filter(|_| control_planes.len() > silent(true)) {
        let names = text::list(control_planes.iter().map(|(name, _)| name), 10);
        let message = format!("no host in the inventory is the Node {names}");
        let removal = if_gone_for_good(state.options, first);
        if is_restoring {
            review.warn(None, message, format!("the snapshot has brought it back; afterwards, {removal}"));
        } else {
            review.block(None, message, format!("add it to control_planes; {removal}"));
        }
    }
}
