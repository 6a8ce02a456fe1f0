//! What a script that replaces a static pod is told. `host/sh/static-pod.sh` has the other half.

use super::Site;
use crate::{host::TOP, model::Program};

/// The control plane's own kubectl, or the one that was staged since it has none.
pub fn kubectl(site: Site<'_>) -> Option<String> {
    if let Some(installed) = site.facts.programs.get(&Program::Kubectl) {
        return Some(installed.path.clone());
    }
    let staged = site.plan.pushes.get(site.host.name())?.binary(Program::Kubectl, &site.facts.arch)?;
    Some(format!("{TOP}/stage/{}", staged.file.sha256))
}

/// The arguments API_SERVER, ETCD, KUBECTL and PROBES.
pub fn arguments(site: Site<'_>, component: &str) -> [String; 4] {
    let kubectl = kubectl(site);
    // With nothing to send them, the host goes by the port, and readiness is left to the step.
    let probes = site.facts.manifests.get(component).filter(|_| kubectl.is_some()).map(|pod| pod.probes.join(" "));
    let [api_server, etcd] = ["kube-apiserver", "etcd"].map(|name| site.facts.endpoint(name));
    [api_server, etcd, kubectl.unwrap_or_default(), probes.unwrap_or_default()]
}
