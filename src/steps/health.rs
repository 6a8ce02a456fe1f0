//! Waits for a control plane to run what its manifests say and to work, or for an external etcd member to be back.

use std::{collections::BTreeMap, time::Duration};

use super::{
    HostStep,
    wait::{self, Setback, met},
};
use crate::{
    cluster::{Components, Heartbeats},
    engine::{Done, Progress},
    facts::{ApiServer, StaticPod},
    model::{Answer, Failure},
};

const LOOK_EVERY: Duration = Duration::from_secs(20);

/// kubeadm can exit 0 over a component that is crashing, so its word is not taken.
pub async fn run(here: HostStep<'_>) -> Result<Done, Failure> {
    if !here.host.host().is_control_plane() {
        return super::quorum::member_is_back(here).await;
    }
    let manifests = wait::retry(here.context, || here.host.manifests()).await?;
    control_plane_works(here, &manifests, Heartbeats::next()).await
}

pub async fn control_plane_works(
    here: HostStep<'_>,
    manifests: &BTreeMap<String, StaticPod>,
    heartbeats: Heartbeats,
) -> Result<Done, Failure> {
    let host = here.host.name();
    let node = here.node_name()?;
    let manifest = manifests.get("kube-apiserver");
    let wanted = manifest.and_then(|pod| pod.version());
    let healthy = || async {
        let ApiServer { version, emulates, .. } = api_server(host, &here.cluster.api_servers().await)?;
        if let Some(wanted) = wanted.filter(|wanted| *wanted != version) {
            return Err(Setback::Passing(format!("waiting for its API server to be {wanted}, not {version}")));
        }
        // A trial's server and the one that finishes the trial differ in nothing else.
        if emulates.is_some() && manifest.is_some_and(|pod| pod.emulates.is_none()) {
            return Err(Setback::Passing("waiting for its API server to start without the emulation".into()));
        }
        let components = here.cluster.components().await?;
        manifests.iter().try_for_each(|(name, pod)| component(node, name, Some(&pod.image), &components))?;
        met(here.cluster.leaders_alive(&heartbeats).await?)
    };
    tokio::select! {
        result = wait::retry(here.context, healthy) => result.map(|()| Done::OK),
        never = report_crashes(here) => never,
    }
}

/// Says why a component is exiting, for as long as the step waits.
async fn report_crashes<T>(here: HostStep<'_>) -> T {
    let mut reported = std::collections::BTreeSet::new();
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        for (component, why) in here.host.crashes(2 * LOOK_EVERY).await.unwrap_or_default() {
            if reported.insert(component.clone()) {
                let usual = if why.contains("address already in use") {
                    " (after a kubelet swap, this passes by itself)"
                } else {
                    ""
                };
                here.context.report(Progress::Notice(format!("upkeel: {component} has crashed{usual}: {why}")));
            }
        }
    }
}

/// A host's API server, once that is ready.
pub fn api_server(host: &str, answers: &BTreeMap<String, Answer<ApiServer>>) -> Result<ApiServer, Setback> {
    let why = match answers.get(host) {
        Some(Ok(server @ ApiServer { unready: None, .. })) => return Ok(server.clone()),
        Some(Ok(ApiServer { unready: Some(why), .. }) | Err(why)) => why,
        None => "its admin.conf could not be used",
    };
    Err(Setback::Passing(format!("waiting for the API server on {host}: {why}")))
}

pub fn component(node: &str, name: &str, image: Option<&str>, components: &Components) -> Result<(), Setback> {
    let running = components.get(node).and_then(|pods| pods.get(name));
    let ready = running.is_some_and(|pod| pod.ready && image.is_none_or(|image| image == pod.image));
    met((!ready).then(|| format!("waiting for {name} on {node} to be ready")))
}
