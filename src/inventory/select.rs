//! Which hosts a stage, `--limit` or `--exclude` means.

use std::collections::BTreeSet;

use wildmatch::WildMatch;

use super::{Inventory, MAX_HOSTS, range::Pattern};
use crate::model::{Host, Role, text};

const GROUPS: [&str; 6] = ["all", "master0", "other-control-planes", "control-planes", "workers", "etcd"];

/// Groups, names, ranges and `*` patterns, separated by commas.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector(Vec<String>);

impl std::str::FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let terms: Vec<String> = text.split([',', ' ']).filter(|term| !term.is_empty()).map(str::to_owned).collect();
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
        for name in self.0.iter().filter(|term| inventory.hosts.iter().any(|host| host.name == **term)) {
            let group = Self(vec![name.clone()]).resolve(inventory)?;
            if !group.iter().eq([name]) {
                let members = if group.is_empty() { "no host".into() } else { text::list(&group, 5) };
                let mut start = name.clone();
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
        for term in &self.0 {
            let names = |keep: &dyn Fn(&Host) -> bool| -> Vec<String> {
                inventory.hosts.iter().filter(|host| keep(host)).map(|host| host.name.clone()).collect()
            };
            let found = match term.as_str() {
                "all" => names(&|_| true),
                "master0" => names(&|host| inventory.is_master0(host)),
                "other-control-planes" => names(&|host| host.is_control_plane() && !inventory.is_master0(host)),
                "control-planes" | "control-plane" | "control_planes" => names(&Host::is_control_plane),
                "workers" | "worker" => names(&|host| host.role == Role::Worker),
                "etcd" => names(&|host| host.role == Role::Etcd),
                _ => {
                    let (globs, exact): (BTreeSet<_>, BTreeSet<_>) =
                        Pattern::parse(term)?.expand().into_iter().partition(|name| name.contains(['*', '?']));
                    let globs: Vec<WildMatch> = globs.iter().map(|glob| WildMatch::new(glob)).collect();
                    let found =
                        names(&|host| exact.contains(&host.name) || globs.iter().any(|g| g.matches(&host.name)));
                    if found.is_empty() {
                        let known = GROUPS.into_iter().chain(inventory.hosts.iter().map(|host| host.name.as_str()));
                        return Err(format!(
                            "no host in the inventory matches `{term}`; {}",
                            text::suggest(term, known)
                        ));
                    }
                    found
                }
            };
            chosen.extend(found);
        }
        Ok(chosen)
    }
}
