//! The script that replaces the kubelet, puts it back and restarts it.

use crate::{
    host::{self, Payload, step_script},
    ssh::Script,
};

pub fn script() -> Script {
    step_script!("kubelet", after "runtime", after "owner", after "place", after "repositories",
        after "package-install", after "install", after "crash", after "replace", after "service")
}

pub fn only_restart() -> Result<Payload, host::Error> {
    Payload::of(&script().arg("restart"))
}
