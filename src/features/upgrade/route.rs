//! An upgrade over several minor releases: which hops it takes, and how the cluster will look after each.

use std::collections::BTreeSet;

use crate::{
    action::specs,
    facts::{COMPONENTS, Survey},
    features::upkeep,
    model::{Program, Version, image_version, split_image},
    plan::{Options, Plan},
};

/// A minor release on the way to the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waypoint {
    /// The cluster has begun to move to this version, and must finish that.
    Begun(Version),
    /// Any patch release of this minor one will do.
    Minor(u16),
}

/// Only the control planes decide this. A kubelet may skip minor releases, within the skew policy.
pub fn waypoints(options: &Options, survey: &Survey, target: Version) -> Vec<Waypoint> {
    let control_planes = options.inventory.control_planes().filter_map(|host| survey.host(&host.name));
    let running: BTreeSet<Version> = control_planes
        .flat_map(|facts| COMPONENTS.iter().filter_map(|name| facts.settled_version(name)).chain(facts.trial()))
        .collect();
    let (Some(oldest), Some(newest)) = (running.first(), running.last()) else {
        return vec![];
    };
    let journals = options.selected.iter().filter_map(|host| survey.host(host)).flat_map(|facts| facts.journals.keys());
    let begun: BTreeSet<Version> = journals.filter_map(|work| work.strip_prefix("upgrade-")?.parse().ok()).collect();
    let waypoint = |minor: u16| {
        let of_minor = |version: &&Version| version.minor == minor && *version >= newest;
        match (begun.iter().rfind(of_minor), minor > oldest.minor) {
            (Some(version), _) => Some(Waypoint::Begun(*version)),
            (None, true) if newest.minor == minor => Some(Waypoint::Begun(*newest)),
            (None, true) => Some(Waypoint::Minor(minor)),
            (None, false) => None,
        }
    };
    // A target that is absurdly far is left for the skew check to refuse.
    if target.minors_ahead_of(*oldest) > 20 {
        vec![]
    } else {
        (oldest.minor..target.minor).filter_map(waypoint).collect()
    }
}

/// Changes a survey as a hop's plan will change the cluster, as far as planning the next hop depends on it.
pub fn project(survey: &mut Survey, plan: &Plan, containerd: Option<Version>) {
    let (Some(version), Ok(cluster)) = (plan.target, &mut survey.cluster) else { return };
    let listed = survey.release.iter().flatten().flat_map(|release| &release.images);
    let retag = |image: &mut String| {
        let name = split_image(image).0;
        let next = listed.clone().find(|next| split_image(next).0 == name).cloned();
        let guess = (name.starts_with("kube-"))
            .then(|| format!("{}:{version}", image.rsplit_once(':').map_or(&**image, |(path, _)| path)));
        *image = next.or(guess).unwrap_or(image.clone());
    };
    for (task, step) in plan.steps() {
        let Some(Ok(facts)) = survey.hosts.get_mut(&task.host) else { continue };
        let node = facts.node_name.as_ref().and_then(|name| cluster.nodes.get_mut(name));
        let mut install = |program| {
            if let Some(installed) = facts.programs.get_mut(&program) {
                installed.version = Some(version);
            }
        };
        match *step.action.spec() {
            specs::KUBEADM_APPLY | specs::KUBEADM_NODE => {
                install(Program::Kubeadm);
                for pod in facts.manifests.values_mut() {
                    retag(&mut pod.image);
                    pod.emulates = None;
                }
                node.into_iter().flat_map(|node| node.components.values_mut()).for_each(|pod| retag(&mut pod.image));
                if let Some(Ok(server)) = cluster.api_servers.get_mut(&task.host) {
                    server.version = version;
                    server.emulates = None;
                }
                cluster.addons.values_mut().for_each(retag);
                cluster.configured = Some(version);
            }
            specs::KUBELET => {
                install(Program::Kubelet);
                facts.running_kubelet = Some(version);
                if let Some(node) = node {
                    node.kubelet = Some(version);
                    node.drained_by_us = false;
                    node.cordoned &= !std::mem::take(&mut node.cordoned_by_us);
                }
            }
            specs::PUSH | specs::PULL => {
                let coming = listed.clone().filter(|image| plan.will_have_image(&task.host, facts, image));
                let coming: Vec<_> = coming.map(|image| (image.clone(), String::new())).collect();
                if let Some(images) = &mut facts.images {
                    images.extend(coming);
                }
            }
            upkeep::RUNTIME_SWAP => facts.containerd = containerd,
            specs::CLEAN_UP => {
                facts.journals.clear();
                facts.jobs.clear();
            }
            _ => {}
        }
    }
}

/// etcd's members answer with today's version, while a later hop starts from the one that the hop before it left.
pub fn project_etcd(survey: &mut Survey) {
    for (host, member) in survey.inspection.iter_mut().flat_map(|inspection| &mut inspection.etcd.0) {
        let pod = survey.hosts.get(host).and_then(|facts| facts.as_ref().ok()?.manifests.get("etcd"));
        if let Ok(member) = member {
            member.version = pod.and_then(|pod| image_version(&pod.image)).or(member.version);
        }
    }
}
