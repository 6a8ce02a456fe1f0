//! What the admin can say to any operation.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crate::{
    inventory::{Inventory, MaxUnavailable},
    model::{Allowances, CommandLine, Deadline},
};

#[derive(Clone)]
pub struct Options {
    pub inventory: Inventory,
    /// The hosts that `--limit` and `--exclude` leave.
    pub selected: BTreeSet<String>,
    /// The host that `upkeel host` is about. It stays in the inventory even if it has been removed.
    pub subject: Option<String>,
    pub allow: Allowances,
    /// From `--timeout`, by step.
    pub timeouts: BTreeMap<String, Duration>,
    pub max_unavailable: MaxUnavailable,
    /// Kubelets are replaced under their running pods.
    pub no_drain: bool,
    /// A trial restarts no controller.
    pub skips_controllers: bool,
    /// The end of the maintenance window.
    pub until: Option<Deadline>,
    /// Whether there is a terminal to ask a question on.
    pub can_ask: bool,
    /// `user@laptop`.
    pub admin: String,
    /// This run's ID.
    pub run: String,
    pub command: CommandLine,
}

impl Options {
    /// Every host, with no flag given.
    pub fn new(inventory: Inventory) -> Self {
        Self {
            selected: inventory.hosts.iter().map(|host| host.name.clone()).collect(),
            subject: None,
            allow: Allowances::default(),
            timeouts: BTreeMap::new(),
            max_unavailable: inventory.max_unavailable,
            no_drain: false,
            skips_controllers: false,
            until: None,
            can_ask: false,
            admin: String::new(),
            run: String::new(),
            command: CommandLine::default(),
            inventory,
        }
    }

    /// The timeout that the flags or the inventory give a step.
    pub fn timeout(&self, step: &str) -> Option<Duration> {
        let in_inventory = self.inventory.timeouts.get(step).map(|(timeout, _)| timeout);
        self.timeouts.get(step).or(in_inventory).copied()
    }
}
