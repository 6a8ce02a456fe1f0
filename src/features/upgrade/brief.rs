//! What a change board is told of an upgrade: versions and images before and after, and the way back.

use std::collections::BTreeSet;

use super::{Hop, moves_kubernetes, needs::Needs};
use crate::{
    action::Goal,
    facts::{HostFacts, hop_name},
    features::upkeep,
    model::{Host, Program, Version, image_version, split_image, text},
    plan::{Brief, FleetState, Plan, Replacement, add_ons},
};

pub fn of(state: &FleetState, hop: &Hop, plan: &Plan) -> Option<Brief> {
    let mut brief = Brief::of(state, plan)?;
    let needs = Needs::new(state, hop);
    for goal in [Goal::Kubeadm, Goal::Kubelet, Goal::Runtime, Goal::OsPackages] {
        let hosts: BTreeSet<&String> = plan.hosts_with(|action| action.goal() == Some(goal)).collect();
        for (host, facts) in state.nodes().filter(|(host, _)| hosts.contains(&host.name)) {
            note_host(&mut brief, state, plan, goal, host, facts);
        }
    }
    if !needs.old_control_planes.is_empty() || !plan.later.is_empty() {
        let addons = state.cluster().into_iter().flat_map(|cluster| &cluster.addons);
        for (name, image) in addons.filter(|(name, _)| needs.manages_addon(name)) {
            note_image(&mut brief, plan, name, image, None);
        }
    }
    brief.add_ons = plan.last_hop().target.map(|target| add_ons(state, target)).unwrap_or_default();
    brief.way_back = way_back(state, plan);
    Some(brief)
}

fn note_host(brief: &mut Brief, state: &FleetState, plan: &Plan, goal: Goal, host: &Host, facts: &HostFacts) {
    let shown = |version: Option<Version>| version.map_or("unknown".into(), String::from);
    let number = |version: Option<Version>| version.map_or("unknown".into(), Version::number);
    let target = shown(plan.last_hop().target);
    let (what, before, after) = match goal {
        Goal::Kubeadm if host.is_control_plane() => {
            for (name, pod) in &facts.manifests {
                note_image(brief, plan, name, &pod.image, Some(&host.name));
            }
            let server = facts.manifests.get("kube-apiserver");
            let mut before = shown(server.and_then(|pod| pod.version()));
            before.extend(server.and_then(|pod| pod.emulates).map(|old| format!(", as {}", old.minor_release())));
            ("control plane", before, target)
        }
        Goal::Kubelet => ("kubelet", shown(facts.running_kubelet.or(facts.installed(Program::Kubelet))), target),
        Goal::Runtime => ("containerd", number(facts.containerd), number(state.options.inventory.containerd)),
        Goal::OsPackages => ("OS", format!("{}, kernel {}", facts.os, facts.kernel), "its latest packages".into()),
        _ => return,
    };
    Replacement::note(&mut brief.versions, what, &before, &after, Some(&host.name));
}

fn note_image(brief: &mut Brief, plan: &Plan, name: &str, image: &str, host: Option<&str>) {
    let after = plan.last_hop().images.iter().find(|after| split_image(after).0 == name);
    // kubeadm leaves a newer etcd alone.
    if let Some(after) = after.filter(|after| name != "etcd" || image_version(after) >= image_version(image)) {
        Replacement::note(&mut brief.images, name, image, after, host);
    }
}

fn way_back(state: &FleetState, plan: &Plan) -> Vec<String> {
    let mut sentences = Vec::new();
    let Some(target) = plan.last_hop().target else { return sentences };
    let running = state.control_planes().filter_map(|(_, facts)| facts.settled_version("kube-apiserver"));
    let hops: Vec<Version> = plan.hops().filter_map(|hop| hop.target).collect();
    let before_last = hops.iter().rev().nth(1).copied().or(running.min()).filter(|before| *before < target);
    let has_backup = state.survey.backups().iter().any(|(name, _)| **name == hop_name(target));
    if moves_kubernetes(plan) || (state.is_resumed() && has_backup) {
        sentences.extend(kubernetes(state, plan, before_last, target));
    } else {
        sentences.push("Kubernetes stays as it is, so `upkeel rollback` has no part in this change.".into());
    }
    if hops.len() > 1 {
        sentences.push(format!(
            "A rollback undoes only the hop that was begun last. Once the hop to {} has begun, there is no way back past {}.",
            hops[1], hops[0]
        ));
    }
    if plan.hosts_with(|action| action.is(&upkeep::RUNTIME_SWAP)).next().is_some() {
        let sentence = "A host whose Node does not return gets its old containerd back at once. \
            A rollback leaves containerd as it is; to go back later, name the old version under [runtime].";
        sentences.push(sentence.into());
    }
    if plan.hosts_with(|action| action.is(&upkeep::OS_PACKAGES)).next().is_some() {
        sentences.push("upkeel cannot undo the updates of the OS.".into());
    }
    sentences
}

/// `before` is the control plane's version before the last hop, unless it has made that hop already.
fn kubernetes(state: &FleetState, plan: &Plan, before: Option<Version>, target: Version) -> Vec<String> {
    let Some(before) = before else {
        return vec![format!(
            "`upkeel rollback --limit HOSTS` returns kubelets to what they were, and loses nothing. \
             The control plane is at {target} already."
        )];
    };
    let etcd_of = |images: &[String]| {
        images.iter().find(|image| split_image(image).0 == "etcd").and_then(|image| image_version(image))
    };
    let hop_before = plan.hops().take(plan.later.len()).last();
    let present = state.control_planes().find_map(|(_, facts)| facts.manifests.get("etcd")?.version());
    let etcd = (hop_before.map_or(present, |hop| etcd_of(&hop.images)), etcd_of(&plan.last_hop().images));
    let etcd_moves = matches!(etcd, (Some(old), Some(new)) if new.minors_ahead_of(old) > 0);
    let mut sentences = vec!["Each control plane is backed up before each hop, etcd included.".to_owned()];
    let restore = if state.cluster().is_some_and(|cluster| cluster.external_etcd) {
        "the way back needs etcd restored with its own tools, which"
    } else {
        "the way back is `upkeel rollback --restore-etcd`, which"
    };
    let loss = format!("{restore} loses every change made in the cluster since the hop to {target} began");
    sentences.push(match (target.minors_ahead_of(before) > 0, etcd_moves) {
        _ if plan.later.is_empty() && state.survey.trial() == Some(target) => {
            format!("Finishing the trial is the point of no return. Once an API server has run without the emulation, {loss}.")
        }
        (_, true) => format!("Once every member of etcd has moved to its new minor release, {loss}."),
        (true, false) => format!(
            "Until every API server is at {target}, `upkeel rollback` returns to {before} and keeps etcd's data. After that, {loss}."
        ),
        (false, false) => format!("`upkeel rollback` returns to {before} at any time, and keeps etcd's data."),
    });
    let nodes = state.cluster().map_or(0, |cluster| cluster.nodes.len());
    sentences.push(match nodes {
        0 | 1 => "A rollback drains no host.".into(),
        _ => format!("A rollback of the whole hop drains {} again.", text::count(nodes, "host")),
    });
    sentences
}
