//! Hand edits that kubeadm would drop, and the patches that carry them over.

pub mod defaults;
mod items;
pub mod kubelet;
mod patch;
#[cfg(test)]
mod tests;

pub use items::Key;
use serde_json::Value;

use crate::facts::Rendering;

/// One thing that the live manifest has otherwise than kubeadm wrote it. `None` means that it was removed.
#[derive(Debug, PartialEq)]
pub struct Edit {
    pub key: Key,
    pub value: Option<Value>,
}

#[derive(Debug, Default)]
pub struct Edits {
    pub carried: Vec<Edit>,
    /// Those that cannot be carried over, each with the reason.
    pub stuck: Vec<String>,
    /// What the ClusterConfiguration has and the manifest does not have yet.
    pub newly_applied: Vec<Edit>,
    /// A JSON patch that carries the others over, to be applied after the admin's own.
    pub patch: Option<String>,
}

/// The section of the ClusterConfiguration that configures a component.
pub fn section(component: &str) -> &'static str {
    match component {
        "etcd" => "/etcd/local",
        "kube-apiserver" => "/apiServer",
        "kube-controller-manager" => "/controllerManager",
        _ => "/scheduler",
    }
}

/// The live manifest, less what kubeadm renders.
pub fn find(component: &str, live: &Value, rendering: &Rendering, configuration: &Value) -> Edits {
    let [Some(current), Some(target), Some(patched)] =
        [&rendering.current, &rendering.target, &rendering.patched].map(|pods| pods.get(component))
    else {
        return Edits::default();
    };
    let [have, was, plain, will] = [live, current, target, patched].map(items::of);
    let settings = configuration.pointer(section(component)).unwrap_or(&Value::Null);
    let bare = rendering.bare.get(component).map(items::of);
    let mut edits = Edits::default();
    for key in have.keys().chain(was.keys()).collect::<std::collections::BTreeSet<_>>() {
        let value = have.get(key);
        // A manifest that an interrupted run has replaced already is the target's, not an edit.
        if [&was, &plain, &will].iter().any(|items| items.get(key) == value) || key.varies_by_itself(component) {
            continue;
        }
        let configured = key.is_configured(settings);
        let predates_extra_flags = bare.as_ref().is_some_and(|bare| bare.get(key) == value);
        let why = match key {
            // The admin has changed the configuration, and means the upgrade to apply it.
            _ if configured && (value.is_none() || predates_extra_flags) => {
                edits.newly_applied.push(Edit { key: key.clone(), value: will.get(key).cloned() });
                continue;
            }
            // It goes with such a flag, as a probe's address does with --bind-address.
            _ if predates_extra_flags => continue,
            Key::Other(_) => "which no patch can carry over",
            _ if configured => "and kubeadm-config says otherwise",
            _ if will.get(key) != plain.get(key) => "and a patch says otherwise",
            _ if was.get(key) != plain.get(key) => "and the new kubeadm changes it too",
            _ => {
                edits.carried.push(Edit { key: key.clone(), value: value.cloned() });
                continue;
            }
        };
        edits.stuck.push(format!("{key} was edited by hand, {why}"));
    }
    edits.patch = (!edits.carried.is_empty()).then(|| patch::build(&edits.carried, patched).to_string());
    edits
}

impl std::fmt::Display for Edit {
    /// An environment variable's value is left out, since it may be a secret.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.key, &self.value) {
            (key, None) => write!(f, "the removal of {key}"),
            (Key::Flag(_), Some(Value::Array(words))) => {
                f.write_str(&words.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "))
            }
            (key, Some(_)) => key.fmt(f),
        }
    }
}
