//! What a change of its settings means for a kubelet and its pods.

use serde_json::Value;

use super::settings;
use crate::facts::HostInspection;

/// After a change of one of these the kubelet refuses its record of who has which processors and memory.
const ALLOCATIONS: [&str; 4] = ["cpuManagerPolicy", "memoryManagerPolicy", "reservedMemory", "reservedSystemCPUs"];
/// These take room from the pods, which a kubelet that starts may then turn away. They begin the settings' names.
const ROOM: [&str; 3] = ["kubeReserved", "systemReserved", "evictionHard"];
/// A pod gets these only as it starts, or is restarted over them.
const AT_A_PODS_START: [&str; 12] = [
    "allowedUnsafeSysctls",
    "clusterDNS",
    "clusterDomain",
    "cpuCFSQuota",
    "featureGates",
    "memorySwap",
    "podPidsLimit",
    "resolvConf",
    "seccompDefault",
    "singleProcessOOMKill",
    "topologyManager",
    "userNamespaces",
];
const USUAL_MAX_PODS: u64 = 110;

fn changed_among(before: &Value, after: &Value, starts: &[&str]) -> Vec<String> {
    let mut names: Vec<String> =
        settings::changes(before, after).iter().map(|change| settings::name(&change.path).to_owned()).collect();
    names.retain(|name| starts.iter().any(|start| name.starts_with(start)));
    names.dedup();
    names
}

/// The settings for which the Node must be drained. `pods` is how many it has.
pub fn needing_a_drain(before: &Value, after: &Value, pods: usize) -> Vec<String> {
    let mut names =
        changed_among(before, after, &[&ALLOCATIONS[..], &ROOM, &AT_A_PODS_START, &["podsPerCore"]].concat());
    let limit = |settings: &Value| settings["maxPods"].as_u64().filter(|most| *most > 0).unwrap_or(USUAL_MAX_PODS);
    // More pods may come before its turn does.
    if limit(after) < limit(before) && limit(after) < 2 * pods as u64 {
        names.push("maxPods".into());
    }
    names
}

/// Whether the kubelet's records of its allocations must go.
pub fn outdates_allocations(before: &Value, after: &Value) -> bool {
    let pins = ["cpuManagerPolicy", "memoryManagerPolicy"].iter().filter_map(|name| after[name].as_str());
    let is_pinning = pins.into_iter().any(|policy| policy.eq_ignore_ascii_case("static"));
    !changed_among(before, after, &ALLOCATIONS).is_empty()
        || (is_pinning && !changed_among(before, after, &ROOM).is_empty())
}

pub fn allocation_records(host: &HostInspection) -> Vec<String> {
    let folder = host.kubelet_flag("--root-dir").unwrap_or("/var/lib/kubelet");
    ["cpu_manager_state", "memory_manager_state"].map(|name| format!("{folder}/{name}")).to_vec()
}

/// The files that the changed settings name.
pub fn files_named(before: &Value, after: &Value) -> Vec<String> {
    let changes = settings::changes(before, after);
    let of_files = changes.iter().filter(|change| change.path.ends_with("File") || change.path == "resolvConf");
    of_files
        .filter_map(|change| change.after?.as_str())
        .filter(|path| path.starts_with('/'))
        .map(String::from)
        .collect()
}

/// A sentence for each changed setting that a flag or a drop-in overrides.
pub fn overridden(host: &HostInspection, before: &Value, after: &Value) -> Vec<String> {
    let letters = |name: &str| name.replace('-', "").to_lowercase();
    let by_drop_ins = settings::changes(before, &host.kubelet_config);
    let mut found = Vec::new();
    for change in settings::changes(before, after) {
        let path = &change.path;
        let is_its_flag = |flag: &str| letters(crate::facts::flag_name(flag)) == letters(settings::name(path));
        if let Some((flag, file)) = host.kubelet_flags.iter().find(|(flag, _)| is_its_flag(flag)) {
            found.push(format!("{flag} in {file} may override the kubelet's {path}"));
        } else if by_drop_ins.iter().any(|own| own.path == *path && own.after != change.after) {
            found.push(format!("a file in the kubelet's --config-dir overrides its {path}"));
        }
    }
    found
}
