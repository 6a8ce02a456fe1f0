//! Which hosts a stage, `--limit` or `--exclude` means.

use std::collections::BTreeSet;

use wildmatch::WildMatch;

use super::{
    Inventory, MAX_HOSTS,
    range::{self, Pattern},
};
use crate::model::{Host, Role, text};

const GROUPS: [&str; 6] = ["all", "master0", "other-control-planes", "control-planes", "workers", "etcd"];

/// Groups, names, ranges and `*` patterns, separated by commas or spaces. Those after a `!` are left out of the others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector(Vec<String>);

impl std::str::FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // Ansible puts a colon before one that is left out.
        let text = text.replace(":!", ",!").replace(',', " ");
        let terms: Vec<String> = text.split_whitespace().map(String::from).collect();
        if terms.is_empty() {
            return Err("no hosts are named".into());
        }
        for term in &terms {
            if term.len() > 253 || Pattern::parse(term)?.count() > MAX_HOSTS {
                return Err(format!("a host pattern may have 253 characters and name {MAX_HOSTS} hosts at most"));
            }
        }
        Ok(Self(terms))
    }
}

impl Selector {
    pub fn control_planes() -> Self {
        Self(vec!["control-planes".into()])
    }

    pub fn all() -> Self {
        Self(vec!["all".into()])
    }

    /// As `resolve`, for hosts that the admin has picked out. A word that could mean a host or a group is refused.
    pub fn resolve_choice(&self, inventory: &Inventory) -> Result<BTreeSet<String>, String> {
        let terms = self.0.iter().map(|term| term.trim_start_matches('!'));
        for name in terms.filter(|term| inventory.hosts.iter().any(|host| host.name == *term)) {
            let group = Self(vec![name.into()]).resolve(inventory)?;
            if !group.iter().eq([name]) {
                let members = if group.is_empty() { "no host".into() } else { text::list(&group, 5) };
                let mut start = name.to_owned();
                let last = start.pop().unwrap_or_default();
                return Err(format!(
                    "`{name}` is ambiguous: it is a host's name, and also a group that has {members}; \
                     write `{start}[{last}:{last}]` for the host, or name the group's hosts"
                ));
            }
        }
        self.resolve(inventory)
    }

    /// The hosts meant. A name or pattern that matches nothing is a mistake; a group may be empty.
    pub fn resolve(&self, inventory: &Inventory) -> Result<BTreeSet<String>, String> {
        let mut chosen = BTreeSet::new();
        let mut left_out = BTreeSet::new();
        if self.0.iter().all(|term| term.starts_with('!')) {
            chosen.extend(inventory.hosts.iter().map(|host| host.name.clone()));
        }
        for written in &self.0 {
            let term = written.trim_start_matches('!');
            let names = |keep: &dyn Fn(&Host) -> bool| -> Vec<String> {
                inventory.hosts.iter().filter(|host| keep(host)).map(|host| host.name.clone()).collect()
            };
            let found = match term {
                "all" => names(&|_| true),
                "master0" => names(&|host| inventory.is_master0(host)),
                "other-control-planes" => names(&|host| host.is_control_plane() && !inventory.is_master0(host)),
                "control-planes" | "control-plane" | "control_planes" | "masters" => names(&Host::is_control_plane),
                "workers" | "worker" => names(&|host| host.role == Role::Worker),
                "etcd" => names(&|host| host.role == Role::Etcd),
                _ => {
                    let is_a_name =
                        inventory.hosts.iter().any(|host| host.name == term) || inventory.removed.contains(term);
                    let spelt = if is_a_name { term.into() } else { range::in_brackets(term)? };
                    let (globs, exact): (BTreeSet<_>, BTreeSet<_>) =
                        Pattern::parse(&spelt)?.expand().into_iter().partition(|name| name.contains(['*', '?']));
                    let globs: Vec<WildMatch> = globs.iter().map(|glob| WildMatch::new(glob)).collect();
                    let is_meant = |name: &String| exact.contains(name) || globs.iter().any(|glob| glob.matches(name));
                    let found = names(&|host| is_meant(&host.name));
                    if found.is_empty() && !inventory.removed.iter().any(is_meant) {
                        let known = GROUPS.into_iter().chain(inventory.hosts.iter().map(|host| host.name.as_str()));
                        return Err(format!(
                            "no host in the inventory matches `{term}`; {}",
                            text::suggest(term, known)
                        ));
                    }
                    found
                }
            };
            if written.starts_with('!') { left_out.extend(found) } else { chosen.extend(found) }
        }
        Ok(&chosen - &left_out)
    }
}
