use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Version;

const REFUSED: &str = "=no";

/// What a host remembers of one piece of work: the steps begun and done there, as `stage/step`.
///
/// It lives on the host, so that any laptop can finish the work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Journal {
    pub begun: BTreeSet<String>,
    pub done: BTreeSet<String>,
    /// Release 0.1.0 wrote none.
    #[serde(default)]
    pub note: Option<Note>,
}

/// What a run writes down before its first step on a host, because a rerun could not find it out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    pub unready: Unready,
    pub expected: Expected,
    pub playbook: Option<PlaybookNote>,
    /// For each replicated workload with a pod here, how concentrated its replicas were.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub concentrations: BTreeMap<String, usize>,
}

/// What was not ready before the work began, and so is not waited for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Unready {
    /// DaemonSets on this host's Node, as `namespace/name`.
    pub daemons: BTreeSet<String>,
    pub addons: BTreeSet<String>,
    /// Mirror pods on this host's Node, as `namespace/name`.
    pub static_pods: BTreeSet<String>,
    /// The subjects of the cluster's storage faults that no drain makes worse.
    pub storage: BTreeSet<String>,
}

/// What was ready on this host's Node before the work began, and leaves no pending pod behind if it goes missing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Expected {
    /// Mirror pods, as `namespace/name`.
    pub static_pods: BTreeSet<String>,
    /// The storage operators that had a pod here.
    pub operators: BTreeSet<String>,
    pub parts: super::Parts,
}

/// The playbook that the work was begun with. Steps are given by their keys in the journal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlaybookNote {
    pub name: String,
    /// The arguments of the command that ran it.
    pub arguments: Vec<String>,
    /// Its own steps, which nothing in the cluster shows to be done.
    pub steps: BTreeSet<String>,
    /// Those of its own steps that this host was to run.
    pub owed: BTreeSet<String>,
}

impl Journal {
    pub fn key(stage: &str, step: &str) -> String {
        format!("{stage}/{step}")
    }

    pub fn step_of(key: &str) -> &str {
        key.split_once('/').map_or(key, |(_, step)| step)
    }

    pub fn begin(&mut self, key: &str) {
        self.done.remove(key);
        self.begun.insert(key.to_owned());
    }

    pub fn finish(&mut self, key: &str) {
        self.done.insert(key.to_owned());
    }

    pub fn is_empty(&self) -> bool {
        self.begun.is_empty() && self.done.is_empty()
    }

    pub fn began_stage(&self, stage: &str) -> bool {
        self.begun_in(stage).next().is_some()
    }

    /// The names of the steps that were begun in a stage.
    pub fn begun_in(&self, stage: &str) -> impl Iterator<Item = &str> {
        self.begun.iter().filter_map(move |key| key.strip_prefix(stage)?.strip_prefix('/'))
    }

    /// Whether a step of this name was begun, in any stage.
    pub fn began(&self, step: &str) -> bool {
        self.begun.iter().any(|key| names(key, step))
    }

    /// Whether a step of this name was begun, in any stage, and did not finish.
    pub fn interrupted(&self, step: &str) -> bool {
        self.unfinished().any(|key| names(key, step))
    }

    /// Whether a step of this name has finished, in any stage.
    pub fn finished(&self, step: &str) -> bool {
        self.done.iter().any(|key| names(key, step))
    }

    /// The key that says a question was answered "no". No stage's name has a `=`.
    pub fn refusal_of(key: &str) -> String {
        Self::key(REFUSED, key)
    }

    /// The keys of the questions that were answered "no", and never "yes".
    pub fn refused(&self) -> impl Iterator<Item = &str> {
        let keys = self.done.iter().filter_map(|key| key.strip_prefix(REFUSED)?.strip_prefix('/'));
        keys.filter(|key| !self.done.contains(*key))
    }

    /// The keys of the steps that were begun and did not finish.
    pub fn unfinished(&self) -> impl Iterator<Item = &String> {
        self.begun.difference(&self.done)
    }
}

fn names(key: &str, step: &str) -> bool {
    Journal::step_of(key) == step
}

/// Names the hosts' journals of the hop to `target`.
pub fn upgrade_journal(target: Version) -> String {
    format!("upgrade-{target}")
}

pub fn trial_journal(target: Version) -> String {
    format!("trial-{target}")
}
