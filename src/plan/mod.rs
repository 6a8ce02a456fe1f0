//! A survey goes in; findings and steps come out. There is no I/O here.

mod checks;
mod needs;
mod push;
mod settle;
mod stages;
#[cfg(test)]
mod tests;
mod validate;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

pub use settle::settle;
pub use validate::{check_timeouts, validate};

use crate::{
    inventory::{Inventory, MaxUnavailable},
    model::{Contents, Plan, Survey, Version, text},
    playbook::Playbook,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Upgrade,
    /// Only stage the artifacts.
    Push,
    Run,
    /// One command, with no lock, journal or gate.
    Exec,
}

/// What the admin asked for.
#[derive(Clone)]
pub struct Request {
    pub mode: Mode,
    pub inventory: Inventory,
    pub playbook: Playbook,
    pub target: Option<Version>,
    pub contents: Contents,
    /// The hosts that `--limit` and `--exclude` leave.
    pub selected: BTreeSet<String>,
    pub allow: Vec<String>,
    pub timeouts: BTreeMap<String, Duration>,
    pub max_unavailable: MaxUnavailable,
    /// `user@laptop`, and this run's ID.
    pub admin: String,
    pub run: String,
    /// Pay no heed to what an earlier run of the playbook did.
    pub restart: bool,
}

impl Request {
    /// Names the hosts' journals. Any playbook can finish an upgrade that another began.
    pub fn work(&self) -> String {
        match self.target {
            Some(target) => format!("upgrade-{target}"),
            None => format!("run-{}", text::file_name(&self.playbook.name)),
        }
    }

    /// The inventory's ignored preflight errors, and those of `--allow` that are kubeadm's.
    pub fn ignored_by_kubeadm(&self) -> Vec<String> {
        let allowed = self.allow.iter().filter(|name| validate::is_kubeadms(name));
        self.inventory.kubeadm.ignore_preflight_errors.iter().chain(allowed).cloned().collect()
    }
}

pub fn build(request: &Request, survey: &Survey) -> Plan {
    let needs = needs::Needs::new(request, survey);
    let mut plan = stages::build(&needs);
    plan.findings = checks::run(&needs, &plan);
    plan
}
