//! Returns a kubelet, a control plane or kubeadm's objects to what was recorded before a hop.

use std::time::Duration;

use serde_json::Value;

use super::{Completion, Effect, RunsOn, Site, StepSpec, USUAL_GRACE, addons, health, job, ready, wait};
use crate::{
    cluster::{Cluster, describe},
    engine::{Context, Done},
    facts::{Backup, HostFacts, Survey, hop_name},
    host::{self, Payload, step_script},
    model::{Failure, Json, Unready, Version, text},
};

pub const KUBELET: StepSpec = StepSpec {
    name: "revert-kubelet",
    effect: Effect::Disrupts,
    timeout: Duration::from_mins(5),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: false,
    completion: Completion::Repeated,
    records_itself: false,
};

pub const CONTROL_PLANE: StepSpec = StepSpec {
    name: "revert-control-plane",
    effect: Effect::Disrupts,
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::ControlPlanes,
    needs_api: true,
    needs_target: false,
    completion: Completion::Repeated,
    records_itself: false,
};

pub const OBJECTS: StepSpec = StepSpec {
    name: "revert-objects",
    effect: Effect::Changes,
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::ControlPlanes,
    needs_api: true,
    needs_target: false,
    completion: Completion::Repeated,
    records_itself: false,
};

/// The reverse of kubeadm's order, so that no component is ever newer than its API server.
const ORDER: [&[&str]; 3] = [&["kube-scheduler", "kube-controller-manager"], &["kube-apiserver"], &["etcd"]];

/// `api` is `None` if that was down when the plan was made. The last stage then does the waiting.
pub async fn kubelet(site: Site<'_>, api: Option<&Cluster>, hop: Version, version: Version) -> Result<Done, Failure> {
    job::run(site, &super::kubelet::revert(hop, version)?, job::Extent::Part).await?;
    if let Some(cluster) = api {
        ready::node_is_back(site, cluster, Some(version)).await?;
    }
    Ok(Done::OK)
}

pub async fn control_plane(
    site: Site<'_>,
    api: Option<&Cluster>,
    backup: &Backup,
    hop: Version,
    with_etcd: bool,
) -> Result<Done, Failure> {
    for group in ORDER.into_iter().filter(|group| with_etcd || *group != ["etcd"]) {
        let names: Vec<&str> = group.iter().copied().filter(|name| backup.manifests.contains_key(*name)).collect();
        job::run(site, &revert_manifests(hop, site.facts, api.is_some(), &names)?, job::Extent::Part).await?;
        let Some(cluster) = api else { continue };
        let back = || async {
            let node = site.node_name()?;
            let components = cluster.components_as_reported().await?;
            let mut own = backup.manifests.iter().filter(|(name, _)| names.contains(&name.as_str()));
            own.try_for_each(|(name, pod)| health::component(node, name, Some(&pod.image), &components))
        };
        wait::retry(site.context, back).await?;
    }
    Ok(Done::OK)
}

pub async fn objects(
    context: &Context,
    cluster: &Cluster,
    survey: &Survey,
    excused: &Unready,
    objects: &[Value],
    taken: jiff::Timestamp,
) -> Result<Done, Failure> {
    wait::retry(context, || cluster.release_addons()).await?;
    let mut changed = Vec::new();
    for object in objects {
        if wait::retry(context, || cluster.revert(object, taken)).await? {
            changed.push(describe(object));
        }
    }
    let present = wait::retry(context, || cluster.addons()).await?;
    let recorded = |name: &&String| objects.iter().any(|object| object.text("/metadata/name") == Some(name));
    for name in present.keys().filter(recorded) {
        addons::rolled_out(context, cluster, survey, excused, name).await?;
    }
    Ok(if changed.is_empty() { Done::Skipped("they are as recorded".into()) } else { Done::Ok(text::list(changed, 4)) })
}

fn revert_manifests(
    hop: Version,
    facts: &HostFacts,
    api_is_up: bool,
    components: &[&str],
) -> Result<Payload, host::Error> {
    let script = step_script!("revert", after "runtime", after "place", after "processes", after "unblock");
    let script = script.arg(hop_name(hop)).arg(if api_is_up { "up" } else { "down" });
    Payload::of(&script.args(["kube-apiserver", "etcd"].map(|name| facts.endpoint(name))).args(components))
}
