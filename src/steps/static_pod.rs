//! What a script that stops or replaces a control plane's pods is told.

use std::collections::BTreeMap;

use super::HostStep;
use crate::{
    facts::{COMPONENTS, StaticPod, authority},
    host::TOP,
    model::Program,
    ssh::Script,
};

/// The control plane's own kubectl, or the one that was staged since it has none.
pub fn kubectl(here: HostStep<'_>) -> Option<String> {
    if let Some(installed) = here.facts.programs.get(&Program::Kubectl) {
        return Some(installed.path.clone());
    }
    let staged = here.plan.pushes.get(here.host.name())?.binary(Program::Kubectl, &here.facts.arch)?;
    Some(format!("{TOP}/stage/{}", staged.file.sha256))
}

/// The variables of `host/sh/step-out.sh`.
pub fn with_way_out(script: Script, here: HostStep<'_>) -> Script {
    let has_company = here.options.inventory.control_planes().count() > 1;
    let shared = here.survey.cluster.as_ref().ok().and_then(|cluster| cluster.shared_endpoint.as_ref()).map(authority);
    script
        .set("api_server", here.facts.endpoint("kube-apiserver"))
        .set("shared_endpoint", shared.filter(|_| has_company).unwrap_or_default())
        .set("kubectl", kubectl(here).unwrap_or_default())
}

/// With nothing to send them, the host goes by the port, and readiness is left to the step.
fn probes(here: HostStep<'_>, pod: &StaticPod) -> String {
    if kubectl(here).is_some() { pod.probes.join(" ") } else { String::new() }
}

/// The variables of `host/sh/static-pod.sh`.
pub fn about(script: Script, here: HostStep<'_>, component: &str) -> Script {
    let probes = here.facts.manifests.get(component).map(|pod| probes(here, pod));
    with_way_out(script, here)
        .set("component", component)
        .set("address", here.facts.endpoint(component))
        .set("probes", probes.unwrap_or_default())
}

/// The variables of `host/sh/control-plane.sh`. `replacements` has the pods that change.
pub fn about_all(script: Script, here: HostStep<'_>, replacements: &BTreeMap<String, StaticPod>) -> Script {
    let lines = |replacements: &BTreeMap<String, StaticPod>| {
        let line = |name: &str| {
            let pod = replacements.get(name).or(here.facts.manifests.get(name))?;
            let address = pod.endpoint.as_ref().map_or(":0".into(), authority);
            Some(format!("{name} {address} {}\n", probes(here, pod)))
        };
        ["etcd"].into_iter().chain(COMPONENTS).filter_map(line).collect::<String>()
    };
    with_way_out(script, here).set("new_pods", lines(replacements)).set("old_pods", lines(&BTreeMap::new()))
}
