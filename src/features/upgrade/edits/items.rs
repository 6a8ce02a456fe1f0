//! A manifest as a set of named items, so that order and layout do not count as differences.

use std::{collections::BTreeMap, fmt};

use serde_json::{Value, json};

use super::defaults;
use crate::{
    facts::{command, flag_name},
    model::Json,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    /// Its value is every word that sets it.
    Flag(String),
    /// An entry of one of `LISTS`, by index, and its name.
    Entry(usize, String),
    /// A member of one of `MAPS`, by index, and its name.
    Member(usize, String),
    /// What has no safe patch.
    Other(&'static str),
}

/// Each list's path, the field that names an entry, and what to call one.
pub const LISTS: [(&str, &str, &str); 3] = [
    ("/spec/containers/0/env", "name", "the variable"),
    ("/spec/containers/0/volumeMounts", "mountPath", "the mount"),
    ("/spec/volumes", "name", "the volume"),
];

/// Each map's path, what to call a member, and the members that are dealt with otherwise.
pub const MAPS: [(&str, &str, &[&str]); 4] = [
    ("/spec/containers/0", "the container's", &["command", "args", "env", "volumeMounts", "image", "name"]),
    ("/spec", "the pod's", &["containers", "volumes"]),
    ("/metadata/labels", "the label", &[]),
    ("/metadata/annotations", "the annotation", &[]),
];

pub fn of(pod: &Value) -> BTreeMap<Key, Value> {
    let pod = &defaults::without(pod);
    let mut items = BTreeMap::new();
    let (flags, words): (Vec<String>, Vec<String>) = command(pod).into_iter().partition(|word| word.starts_with("--"));
    for word in flags {
        if let Value::Array(words) = items.entry(Key::Flag(flag_name(&word).into())).or_insert(json!([])) {
            words.push(word.into());
        }
    }
    for (index, (path, field, _)) in LISTS.iter().enumerate() {
        for entry in pod.pointer(path).and_then(Value::as_array).into_iter().flatten() {
            items.insert(
                Key::Entry(index, entry.get(field).and_then(Value::as_str).unwrap_or_default().into()),
                entry.clone(),
            );
        }
    }
    for (index, (path, _, elsewhere)) in MAPS.iter().enumerate() {
        let members = pod.pointer(path).and_then(Value::as_object).into_iter().flatten();
        let members = members
            .filter(|(name, value)| !elsewhere.contains(&name.as_str()) && !value.is_null() && **value != json!({}));
        items.extend(members.map(|(name, value)| (Key::Member(index, name.clone()), value.clone())));
    }
    let at = |path: &str| pod.pointer(path).cloned().unwrap_or_default();
    let image = pod.text("/spec/containers/0/image").unwrap_or_default();
    let repository =
        image.split('@').next().and_then(|name| name.rsplit_once(':')).map_or(image, |(repository, _)| repository);
    items.extend([
        (Key::Other("the command, apart from its flags,"), json!(words)),
        (Key::Other("the image's repository"), repository.into()),
        (Key::Other("a name"), json!([at("/metadata/name"), at("/metadata/namespace"), at("/spec/containers/0/name")])),
        (Key::Other("the list of containers"), at("/spec/containers/1")),
    ]);
    items
}

impl Key {
    /// A joined member's etcd manifest has these from its join, and an upgrade rightly drops them.
    pub(super) fn varies_by_itself(&self, component: &str) -> bool {
        component == "etcd"
            && matches!(self, Self::Flag(name) if name == "--initial-cluster" || name == "--initial-cluster-state")
    }

    /// Whether a component's section of the ClusterConfiguration sets this item.
    pub(super) fn is_configured(&self, settings: &Value) -> bool {
        let lists = |list: &str, field: &str, name: &str| match settings.get(list) {
            Some(Value::Array(entries)) => {
                entries.iter().any(|entry| entry.get(field).and_then(Value::as_str) == Some(name))
            }
            Some(Value::Object(map)) => map.contains_key(name),
            _ => false,
        };
        match self {
            Self::Flag(name) => lists("extraArgs", "name", name.trim_start_matches('-')),
            Self::Entry(0, name) => lists("extraEnvs", "name", name),
            Self::Entry(1, path) => lists("extraVolumes", "mountPath", path),
            Self::Entry(_, name) => lists("extraVolumes", "name", name),
            Self::Member(..) | Self::Other(_) => false,
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(name) => f.write_str(name),
            Self::Entry(index, name) => write!(f, "{} {name}", LISTS.get(*index).map_or("", |list| list.2)),
            Self::Member(index, name) => write!(f, "{} {name}", MAPS.get(*index).map_or("", |map| map.1)),
            Self::Other(what) => f.write_str(what),
        }
    }
}
