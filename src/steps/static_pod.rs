//! What a script that replaces a static pod is told. `host/sh/static-pod.sh` has the other half.

use super::HostStep;
use crate::{host::TOP, model::Program, ssh::Script};

/// The control plane's own kubectl, or the one that was staged since it has none.
pub fn kubectl(here: HostStep<'_>) -> Option<String> {
    if let Some(installed) = here.facts.programs.get(&Program::Kubectl) {
        return Some(installed.path.clone());
    }
    let staged = here.plan.pushes.get(here.host.name())?.binary(Program::Kubectl, &here.facts.arch)?;
    Some(format!("{TOP}/stage/{}", staged.file.sha256))
}

/// Gives a script the variables that say which pod it replaces, and how that is seen to be ready.
pub fn about(script: Script, here: HostStep<'_>, component: &str) -> Script {
    let kubectl = kubectl(here);
    // With nothing to send them, the host goes by the port, and readiness is left to the step.
    let probes = here.facts.manifests.get(component).filter(|_| kubectl.is_some()).map(|pod| pod.probes.join(" "));
    script
        .set("component", component)
        .set("address", here.facts.endpoint(component))
        .set("probes", probes.unwrap_or_default())
        .set("api_server", here.facts.endpoint("kube-apiserver"))
        .set("etcd", here.facts.endpoint("etcd"))
        .set("kubectl", kubectl.unwrap_or_default())
}
