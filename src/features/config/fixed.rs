//! What cannot be changed in a cluster that is running.

use serde_json::Value;

use super::{
    documents::{Documents, Kind},
    settings,
};
use crate::facts::{command, flag_name};

/// Of the ClusterConfiguration, only these can be changed, so that a field which a later kubeadm adds is refused.
const CHANGEABLE: [&str; 6] = [
    "apiServer",
    "controllerManager",
    "scheduler",
    "etcd.local.extraArgs",
    "etcd.local.extraEnvs",
    "certificateValidityPeriod",
];

const OF_THE_KUBELET: [&str; 5] =
    ["cgroupDriver", "cgroupRoot", "cgroupsPerQOS", "containerRuntimeEndpoint", "staticPodPath"];

/// The flags that say the same as a fixed field, or by which the hosts find each other. A `*` stands for any ending.
const FLAGS: [(&str, &str); 4] = [
    (
        "etcd",
        "data-dir wal-dir name initial-* advertise-* listen-client-* listen-peer-* force-new-cluster trusted-ca-file",
    ),
    (
        "kube-apiserver",
        "service-cluster-ip-range client-ca-file advertise-address bind-address secure-port etcd-servers* etcd-prefix emulated-version",
    ),
    (
        "kube-controller-manager",
        "cluster-cidr service-cluster-ip-range node-cidr-mask-size* root-ca-file cluster-signing-cert-file cluster-signing-key-file emulated-version",
    ),
    ("kube-scheduler", "emulated-version"),
];

fn is_within(path: &str, field: &str) -> bool {
    path.strip_prefix(field).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// A sentence for each fixed field that differs.
pub fn fields(present: &Documents, wanted: &Documents) -> Vec<String> {
    let mut refused = Vec::new();
    for kind in Kind::ALL {
        for change in settings::changes(present.get(kind), wanted.get(kind)) {
            let path = change.path.as_str();
            let is_fixed = match kind {
                Kind::Cluster => !CHANGEABLE.iter().any(|field| is_within(path, field)),
                Kind::Kubelet => OF_THE_KUBELET.contains(&path),
                // Only a reboot clears away what IPVS has set up.
                Kind::Proxy if path == "mode" => {
                    change.before.into_iter().chain(change.after).any(|mode| mode == "ipvs")
                }
                Kind::Proxy => path == "clusterCIDR",
            };
            if is_fixed {
                let [was, will] =
                    [change.before, change.after].map(|value| value.map_or("nothing".into(), Value::to_string));
                refused.push(format!("the {}'s {path} cannot be changed in place, from {was} to {will}", kind.name()));
            }
        }
    }
    refused
}

/// The names of the flags that one manifest has otherwise than the other.
pub fn changed_flags(before: &Value, after: &Value) -> Vec<String> {
    let (before, after) = (command(before), command(after));
    let differing = before.iter().chain(&after).filter(|word| before.contains(word) != after.contains(word));
    let mut names: Vec<String> = differing.map(|word| flag_name(word).to_owned()).collect();
    names.sort();
    names.dedup();
    names
}

pub fn is_fixed_flag(component: &str, flag: &str) -> bool {
    let name = flag.trim_start_matches('-').trim_start_matches("peer-");
    let patterns = FLAGS.iter().filter(|(own, _)| *own == component).flat_map(|(_, patterns)| patterns.split(' '));
    patterns
        .into_iter()
        .any(|pattern| pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start)))
}
