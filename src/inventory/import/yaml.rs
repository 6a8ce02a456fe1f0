//! Ansible's YAML form, in which the order of keys picks the first control plane.

use indexmap::IndexMap;
use serde_json::Value;

use super::{
    WHAT_IS_READ,
    ansible::Groups,
    document::{self, Node},
};
use crate::model::{InputError, source::Source};

pub fn read(source: &Source, groups: &mut Groups) -> Result<(), InputError> {
    // After a colon, a no-break space turns a key and its value into one text.
    let odd_space = || source.odd_space(1 + source.text.lines().position(|line| line.contains(":\u{a0}"))?, false);
    let error = |why: String| odd_space().unwrap_or_else(|| InputError::file(&source.path, why).hint(WHAT_IS_READ));
    for document in document::parse(source, &source.text, "an Ansible inventory")? {
        let written = document.into_entries().ok_or_else(|| error("this is not an Ansible inventory".into()))?;
        if matches!(written.get("plugin"), Some(Node::Scalar(Value::String(_)))) {
            return Err(super::dynamic(source));
        }
        for (name, group) in written {
            add(groups, &name, group).map_err(error)?;
        }
    }
    Ok(())
}

/// As with Ansible, a group that is not a map is passed over, and so is a key that means nothing.
fn add(groups: &mut Groups, name: &str, group: Node) -> Result<(), String> {
    let Some(sections) = group.into_entries() else { return Ok(()) };
    groups.group(name);
    for (key, section) in sections.into_iter().filter(|(key, _)| matches!(&**key, "vars" | "hosts" | "children")) {
        let entries = match section {
            Node::Scalar(Value::String(only)) if !only.is_empty() => {
                IndexMap::from([(only, Node::Scalar(Value::Null))])
            }
            other => other.into_entries().ok_or(format!("the `{key}` of {name} must be a map, with no dashes"))?,
        };
        for (own, value) in entries {
            match &*key {
                "vars" => {
                    groups.group(name).variables.insert(own, value.into());
                }
                "hosts" => {
                    let variables = value.into_variables().ok_or(format!("the variables of {own} must be a map"))?;
                    groups.add_hosts(name, &own, &variables)?;
                }
                _ => {
                    add(groups, &own, value)?;
                    groups.group(name).children.insert(own);
                }
            }
        }
    }
    Ok(())
}
