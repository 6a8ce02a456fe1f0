//! Ansible's YAML form, in which the order of keys picks the first control plane.

use indexmap::IndexMap;
use serde::Deserialize;

use super::{
    ansible::{Groups, Variables},
    documents,
};
use crate::model::{InputError, source::Source};

type Written = IndexMap<String, Option<Group>>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    hosts: Option<IndexMap<String, Option<Variables>>>,
    vars: Option<Variables>,
    children: Option<Written>,
}

pub fn read(source: &Source) -> Result<Groups, InputError> {
    let mut groups = Groups::default();
    for written in documents::<Written>(source, &source.text, "an Ansible inventory")? {
        add(&mut groups, written).map_err(|why| InputError::file(&source.path, why))?;
    }
    Ok(groups)
}

fn add(groups: &mut Groups, written: Written) -> Result<(), String> {
    for (name, group) in written {
        let Group { hosts, vars, children } = group.unwrap_or_default();
        groups.group(&name).variables.extend(vars.unwrap_or_default());
        for (pattern, variables) in hosts.unwrap_or_default() {
            groups.add_hosts(&name, &pattern, &variables.unwrap_or_default())?;
        }
        let children = children.unwrap_or_default();
        groups.group(&name).children.extend(children.keys().cloned());
        add(groups, children)?;
    }
    Ok(())
}
