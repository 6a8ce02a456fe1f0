//! Builds the JSON patch that repeats hand edits on a manifest that kubeadm has rendered.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    Edit, Key,
    items::{LISTS, MAPS},
};
use crate::facts::flag_name;

const COMMAND: &str = "/spec/containers/0/command";

/// Whatever is removed is tested first, so a manifest that is not as foreseen fails the patch instead of losing a flag.
pub fn build(edits: &[Edit], rendered: &Value) -> Value {
    let mut removals = Vec::new();
    let mut additions = Vec::new();
    let mut created = BTreeSet::new();
    for Edit { key, value } in edits {
        let mut ensure = |path: &'static str, empty: Value, additions: &mut Vec<Value>| {
            if value.is_some() && rendered.pointer(path).is_none() && created.insert(path) {
                additions.push(json!({"op": "add", "path": path, "value": empty}));
            }
        };
        let (list, field, name, entries) = match key {
            Key::Flag(name) => {
                (COMMAND, None, name, value.as_ref().and_then(Value::as_array).cloned().unwrap_or_default())
            }
            Key::Entry(index, name) => {
                let Some((path, field, _)) = LISTS.get(*index) else { continue };
                (*path, Some(*field), name, value.iter().cloned().collect())
            }
            Key::Member(index, name) => {
                let Some((map, ..)) = MAPS.get(*index) else { continue };
                ensure(map, json!({}), &mut additions);
                let path = format!("{map}/{}", name.replace('~', "~0").replace('/', "~1"));
                additions.push(match value {
                    Some(value) => json!({"op": "add", "path": path, "value": value}),
                    None => json!({"op": "remove", "path": path}),
                });
                continue;
            }
            Key::Other(_) => continue,
        };
        let name_of = |entry: &Value| match field {
            Some(field) => entry.get(field)?.as_str().map(str::to_owned),
            None => entry.as_str().map(|word| flag_name(word).to_owned()),
        };
        let existing = rendered.pointer(list).and_then(Value::as_array).into_iter().flatten().enumerate();
        let replaced = existing.filter(|(_, entry)| name_of(entry).as_ref() == Some(name));
        removals.extend(replaced.map(|(index, entry)| (list, index, entry)));
        ensure(list, json!([]), &mut additions);
        additions
            .extend(entries.into_iter().map(|entry| json!({"op": "add", "path": format!("{list}/-"), "value": entry})));
    }
    // From the end, so that each index still means what it did.
    removals.sort_by_key(|(list, index, _)| std::cmp::Reverse((*list, *index)));
    let remove = |(list, index, entry): (&str, usize, &Value)| {
        let path = format!("{list}/{index}");
        [json!({"op": "test", "path": path, "value": entry}), json!({"op": "remove", "path": path})]
    };
    removals.into_iter().flat_map(remove).chain(additions).collect()
}
