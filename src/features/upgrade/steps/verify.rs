//! The last look: what is running is the target, and it works.

use crate::{
    action::{StepSpec, specs},
    cluster::Heartbeats,
    engine::Done,
    facts::COMPONENTS,
    inventory::skips_addon,
    model::{Failure, Program, Version, image_version},
    steps::{HostStep, Perform, Steps, addons::rolled_out, health, ready, wait},
};

pub struct Verify {
    pub target: Version,
    /// One control plane does, once all of them are upgraded.
    pub judges_addons: bool,
    /// kubeadm's.
    pub skipped_phases: Vec<String>,
}

#[async_trait::async_trait]
impl Perform for Verify {
    fn spec(&self) -> &'static StepSpec {
        &specs::VERIFY
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let (cluster, target) = (here.cluster, self.target);
        let host = here.host.host();
        ready::node_is_back(here, Some(target)).await?;
        let facts = wait::retry(here.context, || here.host.facts()).await?;
        let mut versions =
            vec![("kubeadm", facts.installed(Program::Kubeadm)), ("kubelet", facts.installed(Program::Kubelet))];
        if host.is_control_plane() {
            versions.extend(COMPONENTS.map(|name| (name, facts.settled_version(name))));
            health::control_plane_works(here, &facts.manifests, Heartbeats::last_or_next()).await?;
            let reported = || async {
                let (node, components) = (here.node_name()?, cluster.components_as_reported().await?);
                facts.manifests.keys().try_for_each(|name| health::component(node, name, None, &components))
            };
            wait::retry(here.context, reported).await?;
        }
        if self.judges_addons {
            versions.extend(addons(here, &self.skipped_phases).await?);
        }
        match versions.into_iter().find(|(_, version)| *version != Some(target)) {
            Some((name, version)) => Err(Failure::Failed(format!(
                "{name} is at {}, not {target}",
                version.map_or("no version".into(), String::from)
            ))),
            None => Ok(Done::OK),
        }
    }
}

/// Waits for the addons that kubeadm manages, and returns kube-proxy's version if it is one.
async fn addons(
    here: HostStep<'_>,
    skipped_phases: &[String],
) -> Result<Option<(&'static str, Option<Version>)>, Failure> {
    let before = here.survey.cluster.as_ref().map_err(|why| Failure::Failed(why.clone()))?;
    wait::retry(here.context, || here.cluster.release_addons()).await?;
    let mut addons = wait::retry(here.context, || here.cluster.addons()).await?;
    if let Some(name) = addons.keys().find(|name| !before.addons.contains_key(*name)) {
        return Err(Failure::Failed(format!("{name} was not in the cluster, and kubeadm has installed it")));
    }
    addons.retain(|name, _| !skips_addon(skipped_phases, name) && !before.disabled_addons.contains(name));
    for name in addons.keys() {
        rolled_out(here, name).await?;
    }
    Ok(addons.get("kube-proxy").map(|image| ("kube-proxy", image_version(image))))
}
