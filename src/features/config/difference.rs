//! A change as lines for the admin to read.

use serde_json::Value;

use super::{host_change::HostChange, settings};
use crate::{
    evidence::redact,
    model::merge::{Difference, differences},
};

fn lines(difference: &Difference) -> Vec<String> {
    // Every path of a manifest's own container would begin the same.
    let path = difference.path.strip_prefix("spec.containers[").and_then(|rest| rest.split_once("]."));
    let path = path.map_or(difference.path.as_str(), |(_, inside)| inside);
    let shown = |value: &Value| match value.as_str() {
        _ if path.starts_with("env") || path.starts_with("staticPodURLHeader") => {
            format!("{path}, whose value is not shown")
        }
        Some(flag) if path.starts_with("command[") => flag.to_owned(),
        _ => format!("{path}: {value}"),
    };
    let sides = [("-", difference.before), ("+", difference.after)];
    sides.into_iter().filter_map(|(sign, value)| Some(redact(&format!("  {sign} {}", shown(value?))))).collect()
}

pub fn of_settings(before: &Value, after: &Value) -> Vec<String> {
    settings::changes(before, after).iter().flat_map(lines).collect()
}

pub fn on_host(change: &HostChange) -> Vec<String> {
    let mut all = Vec::new();
    for (component, file) in &change.manifests {
        all.push(component.clone());
        all.extend(differences(&file.before, &file.after).iter().flat_map(lines));
    }
    if let Some(certificate) = &change.certificate {
        all.push("the names in the API server's certificate".into());
        all.extend(certificate.removed.iter().map(|name| format!("  - {name}")));
        all.extend(certificate.added.iter().map(|name| format!("  + {name}")));
    }
    if let Some(file) = &change.kubelet {
        all.push("the kubelet".into());
        all.extend(of_settings(&file.before, &file.after));
    }
    all
}
