use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// What a host remembers of one piece of work: the steps begun and done there, as `stage/step`.
///
/// It lives on the host, so that any laptop can finish the work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Journal {
    pub begun: BTreeSet<String>,
    pub done: BTreeSet<String>,
}

impl Journal {
    pub fn key(stage: &str, step: &str) -> String {
        format!("{stage}/{step}")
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
        self.begun.iter().any(|key| key.split_once('/').is_some_and(|(name, _)| name == stage))
    }

    /// Whether a step of this name was begun, in any stage.
    pub fn began(&self, step: &str) -> bool {
        self.begun.iter().any(|key| names(key, step))
    }

    /// Whether a step of this name was begun, in any stage, and did not finish.
    pub fn interrupted(&self, step: &str) -> bool {
        self.unfinished().any(|key| names(key, step))
    }

    pub fn unfinished(&self) -> impl Iterator<Item = &String> {
        self.begun.difference(&self.done)
    }
}

fn names(key: &str, step: &str) -> bool {
    key.split_once('/').is_some_and(|(_, name)| name == step)
}
