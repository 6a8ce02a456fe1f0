//! The names of upkeel's own steps, whichever feature they belong to. The flags, the inventory and playbooks go by them.

use super::Action;

/// The steps that only a rollback or a restore has.
const WAY_BACK: [&str; 8] = [
    "revert-kubelet",
    "revert-control-plane",
    "revert-objects",
    "retire",
    "etcd-prepare",
    "etcd-stop",
    "etcd-replace",
    "restart-kubelet",
];

/// The steps that no playbook names. upkeel adds them where the cluster or the inventory calls for them.
const ADDED: [&str; 17] = [
    "rehearse",
    "try-kubelet",
    "restart-controllers",
    "probe",
    "patch-etcd",
    "write-objects",
    "write-addons",
    "fresh-snapshot",
    "fetch-updates",
    "runtime-swap",
    "os-packages",
    "os-reboot",
    "canary-soak",
    "spread",
    "spread-replicas",
    "try-flags",
    "emulate",
];

/// The steps of `upkeel host`.
const OF_HOSTS: [&str; 11] = [
    "pods-moved",
    "take-out",
    "bring-in",
    "note-removal",
    "stop-node",
    "remove-member",
    "delete-node",
    "undo-join",
    "join-node",
    "label-node",
    "note-return",
];

/// The steps of `upkeel config apply`.
const OF_SETTINGS: [&str; 5] = ["note-config", "configure", "configure-kubelet", "write-config", "restart-proxy"];

/// The names that `--timeout` always takes.
pub fn built_in_names() -> impl Iterator<Item = &'static str> {
    reserved_names().chain(ADDED).chain(OF_HOSTS).chain(OF_SETTINGS)
}

/// The names that a playbook's own steps may not have. The list is part of the format, and so never grows.
pub fn reserved_names() -> impl Iterator<Item = &'static str> {
    Action::PLAIN.into_iter().map(|action| action.spec().name).chain(WAY_BACK)
}
