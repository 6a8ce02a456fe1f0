//! The script that replaces the kubelet, puts it back and restarts it.

use super::{HostStep, static_pod};
use crate::{
    host::{self, Payload, step_script},
    model::Version,
    ssh::Script,
};

/// For a host on which nothing else has to stop.
pub fn script() -> Script {
    let script = step_script!("kubelet", after "runtime", after "owner", after "place", after "repositories",
        after "package-install", after "install", after "crash", after "replace", after "service", after "programs",
        after "processes", after "unblock", after "step-out", after "kubelet-files");
    script.set("api_server", "").set("shared_endpoint", "").set("kubectl", "")
}

/// For a change to this version. A kubelet of another minor release starts a control plane's pods afresh.
pub fn script_for(here: HostStep<'_>, version: Version) -> Script {
    let restarts_pods = here.facts.running_kubelet.is_some_and(|running| running.minors_ahead_of(version) != 0);
    if restarts_pods && here.host.host().is_control_plane() {
        static_pod::with_way_out(script(), here)
    } else {
        script()
    }
}

pub fn only_restart() -> Result<Payload, host::Error> {
    Payload::of(&script().arg("restart"))
}
