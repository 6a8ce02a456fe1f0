//! Compares and merges settings. Unlike in a manifest, a list is one value, whose order may matter.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::model::merge::Difference;

fn keys(maps: [Option<&Value>; 2]) -> BTreeSet<&String> {
    maps.into_iter().flatten().filter_map(Value::as_object).flat_map(Map::keys).collect()
}

fn below(path: &str, key: &str) -> String {
    if path.is_empty() { key.into() } else { format!("{path}.{key}") }
}

/// The first part of a path.
pub fn name(path: &str) -> &str {
    path.split('.').next().unwrap_or(path)
}

pub fn changes<'a>(before: &'a Value, after: &'a Value) -> Vec<Difference<'a>> {
    changes_at("", Some(before), Some(after))
}

fn changes_at<'a>(path: &str, before: Option<&'a Value>, after: Option<&'a Value>) -> Vec<Difference<'a>> {
    if before == after {
        return vec![];
    }
    let keys = keys([before, after]);
    if keys.is_empty() {
        return vec![Difference { path: path.into(), before, after }];
    }
    let part = |value: Option<&'a Value>, key: &str| value?.get(key);
    keys.into_iter().flat_map(|key| changes_at(&below(path, key), part(before, key), part(after, key))).collect()
}

/// Makes in `onto` the changes that lead from `from` to `to`, whatever it has there.
pub fn carry(from: &Value, to: &Value, onto: &mut Value) {
    let (true, true, Value::Object(fields)) = (from.is_object(), to.is_object(), &mut *onto) else {
        return onto.clone_from(to);
    };
    for key in keys([Some(from), Some(to)]).into_iter().filter(|key| from.get(key) != to.get(key)) {
        match to.get(key) {
            Some(value) => carry(&from[key], value, fields.entry(key).or_insert(Value::Null)),
            None => drop(fields.remove(key)),
        }
    }
}

/// A host's settings, brought to the wanted ones.
#[derive(Default)]
pub struct Merged {
    pub settings: Value,
    /// The paths at which the host has a value of its own, which stays although the wanted one is new.
    pub kept: Vec<String>,
}

/// A value is the host's own unless one of the `earlier` documents has it.
pub fn merge(earlier: &[&Value], wanted: &Value, live: &Value) -> Merged {
    let earlier: Vec<Option<&Value>> = earlier.iter().copied().map(Some).collect();
    let mut kept = Vec::new();
    let settings = merge_at("", &earlier, Some(wanted), Some(live), &mut kept).unwrap_or_default();
    Merged { settings, kept }
}

fn merge_at(
    path: &str,
    earlier: &[Option<&Value>],
    wanted: Option<&Value>,
    live: Option<&Value>,
    kept: &mut Vec<String>,
) -> Option<Value> {
    let is_new = earlier.iter().any(|value| *value != wanted);
    match live {
        _ if live == wanted || earlier.contains(&live) => wanted.cloned(),
        // kubeadm works the resolver out on each host.
        None => wanted.filter(|value| is_new || (!is_blank(value) && path != "resolvConf")).cloned(),
        Some(own) if own.is_object() && wanted.is_none_or(Value::is_object) => {
            let mut fields = Map::new();
            for key in keys([live, wanted]) {
                let earlier: Vec<_> = earlier.iter().map(|value| (*value)?.get(key)).collect();
                let value =
                    merge_at(&below(path, key), &earlier, wanted.and_then(|all| all.get(key)), own.get(key), kept);
                fields.extend(value.map(|value| (key.clone(), value)));
            }
            Some(fields.into())
        }
        Some(own) => {
            kept.extend(is_new.then(|| path.to_owned()));
            Some(own.clone())
        }
    }
}

/// Each kubeadm writes out a different set of these, and they say nothing.
fn is_blank(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_blank),
        _ => value.is_null() || *value == 0 || ["", "0", "0s"].iter().any(|blank| value == blank),
    }
}
