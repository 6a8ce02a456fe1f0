//! Returns a kubelet, a control plane or kubeadm's objects to what was recorded before a hop.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};

use crate::{
    action::{Completion, Effect, Mark, Requires, RunsOn, StepSpec, USUAL_GRACE},
    cluster::describe,
    engine::Done,
    facts::{StaticPod, hop_name},
    host::{self, Payload, feature_script, step_script},
    model::{Failure, Json, Version, text},
    steps::{HostStep, Perform, Steps, addons, health, job, kubelet, ready, static_pod, wait},
};

pub const KUBELET: StepSpec = StepSpec {
    name: "revert-kubelet",
    effect: Effect::Disrupts,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(5),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    requires: Requires::Api,
    completion: Completion::Repeated,
    marks: &[],
};

pub const CONTROL_PLANE: StepSpec = StepSpec {
    name: "revert-control-plane",
    effect: Effect::Disrupts,
    timeout: Duration::from_mins(10),
    runs_on: RunsOn::ControlPlanes,
    ..KUBELET
};

pub const OBJECTS: StepSpec = StepSpec {
    name: "revert-objects",
    effect: Effect::Changes,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::ControlPlanes,
    requires: Requires::Api,
    completion: Completion::Repeated,
    marks: &[Mark::AwaitsAddons],
};

pub const RETIRE: StepSpec = StepSpec {
    name: "retire",
    effect: Effect::Harmless,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(2),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    requires: Requires::Nothing,
    completion: Completion::Chore,
    marks: &[Mark::ClosesTheHop],
};

/// The reverse of kubeadm's order, so that no component is ever newer than its API server.
const ORDER: [&[&str]; 2] = [&["kube-scheduler", "kube-controller-manager"], &["kube-apiserver", "etcd"]];

/// Returns the programs and the kubelet's files to those kept before the hop.
pub struct RevertKubelet {
    pub hop: Version,
    pub version: Version,
}

#[async_trait::async_trait]
impl Perform for RevertKubelet {
    fn spec(&self) -> &'static StepSpec {
        &KUBELET
    }

    fn fields(&self) -> Value {
        json!({"uses": KUBELET.name, "version": self.version})
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let Self { hop, version } = *self;
        let payload = Payload::of(&kubelet::script_for(here, version).args(["revert", &hop_name(hop)]).arg(version))?;
        job::run(here, &payload, job::Extent::Part).await?;
        // With the API down, the last stage does the waiting.
        if here.survey.cluster.is_ok() {
            ready::node_is_back(here, Some(version)).await?;
        }
        Ok(Done::OK)
    }
}

pub struct RevertControlPlane {
    pub hop: Version,
    /// As the hop's backup has them.
    pub manifests: BTreeMap<String, StaticPod>,
    /// A trial has not touched etcd.
    pub with_etcd: bool,
}

#[async_trait::async_trait]
impl Perform for RevertControlPlane {
    fn spec(&self) -> &'static StepSpec {
        &CONTROL_PLANE
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let api_is_up = here.survey.cluster.is_ok();
        for group in ORDER {
            let is_due = |name: &&str| self.manifests.contains_key(*name) && (self.with_etcd || *name != "etcd");
            let names: Vec<&str> = group.iter().copied().filter(is_due).collect();
            job::run(here, &revert_manifests(self.hop, here, api_is_up, &names)?, job::Extent::Part).await?;
            if !api_is_up {
                continue;
            }
            let back = || async {
                let node = here.node_name()?;
                let components = here.cluster.components_as_reported().await?;
                let mut own = self.manifests.iter().filter(|(name, _)| names.contains(&name.as_str()));
                own.try_for_each(|(name, pod)| health::component(node, name, Some(&pod.image), &components))
            };
            wait::retry(here.context, back).await?;
        }
        Ok(Done::OK)
    }
}

pub struct RevertObjects {
    pub objects: Vec<Value>,
    /// When they were recorded.
    pub taken: jiff::Timestamp,
}

#[async_trait::async_trait]
impl Perform for RevertObjects {
    fn spec(&self) -> &'static StepSpec {
        &OBJECTS
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let (context, cluster, objects) = (here.context, here.cluster, &self.objects);
        wait::retry(context, || cluster.release_addons()).await?;
        let mut changed = Vec::new();
        for object in objects {
            if wait::retry(context, || cluster.revert(object, self.taken)).await? {
                changed.push(describe(object));
            }
        }
        let present = wait::retry(context, || cluster.addons()).await?;
        let recorded = |name: &&String| objects.iter().any(|object| object.text("/metadata/name") == Some(name));
        for name in present.keys().filter(recorded) {
            addons::rolled_out(here, name).await?;
        }
        Ok(if changed.is_empty() {
            Done::Skipped("they are as recorded".into())
        } else {
            Done::Ok(text::list(changed, 4))
        })
    }
}

/// Closes a hop that has been undone.
pub struct Retire {
    pub hop: Version,
}

#[async_trait::async_trait]
impl Perform for Retire {
    fn spec(&self) -> &'static StepSpec {
        &RETIRE
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let script =
            step_script!("prune").arg(here.claim.generation).args(["undone", &hop_name(self.hop), &here.claim.run]);
        here.context.cancellable(here.host.call(&script)).await?;
        Ok(Done::OK)
    }
}

fn revert_manifests(
    hop: Version,
    here: HostStep<'_>,
    api_is_up: bool,
    components: &[&str],
) -> Result<Payload, host::Error> {
    let script = feature_script!("rollback/revert", after "runtime", after "place", after "processes", after "unblock",
        after "programs", after "step-out");
    let script = static_pod::with_way_out(script, here).arg(hop_name(hop)).arg(if api_is_up { "up" } else { "down" });
    Payload::of(&script.args(components))
}
