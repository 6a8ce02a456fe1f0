//! A node's own kubelet settings, which kubeadm would overwrite from the cluster's ConfigMap.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

/// The settings in which the node differs from the ConfigMap, less those that the admin's patches set.
///
/// A setting that only the ConfigMap has is taken to be new there, not removed here.
pub fn own_settings(live: &Value, shared: &Value, patched: &BTreeSet<String>) -> Map<String, Value> {
    // kubeadm works the socket and the resolver out for each node by itself.
    let kubeadms = ["apiVersion", "kind", "containerRuntimeEndpoint"];
    let by_kubeadm = |name: &str, value: &Value| {
        kubeadms.contains(&name) || (name == "resolvConf" && value == "/run/systemd/resolve/resolv.conf")
    };
    let mut own = difference(live, shared);
    own.retain(|name, value| !by_kubeadm(name, value) && !patched.contains(name));
    own
}

/// Each kubeadm writes out a different set of blanks. Elsewhere "0" may be a processor, and an empty `resolvConf` means none.
fn is_blank(name: &str, value: &Value) -> bool {
    value == "0s" || (value == "" && name != "resolvConf") || (value == "0" && name == "infoBufferSize")
}

fn difference(live: &Value, shared: &Value) -> Map<String, Value> {
    let differing = |(name, value): (&String, &Value)| {
        let other = shared.get(name).unwrap_or(&Value::Null);
        let value = match value {
            Value::Object(_) => Some(difference(value, other)).filter(|nested| !nested.is_empty())?.into(),
            _ if value == other || value.is_null() || (other.is_null() && is_blank(name, value)) => return None,
            _ => value.clone(),
        };
        Some((name.clone(), value))
    };
    live.as_object().into_iter().flatten().filter_map(differing).collect()
}

/// A setting as the kubelet will have it after the upgrade, unless a patch sets it.
pub fn effective<'a>(live: &'a Value, shared: &'a Value, name: &str) -> Option<&'a Value> {
    live.get(name).or(shared.get(name))
}
