//! Turns a playbook file into valid types.

mod file;
mod step;
#[cfg(test)]
mod tests;

use std::path::Path;

use serde::Deserialize;

use crate::{
    action::PlannedStep,
    inventory::Selector,
    model::{
        InputError,
        source::{self, Source},
    },
};

#[derive(Clone, Debug, Default)]
pub struct Playbook {
    /// Names this playbook in the hosts' journals. It outlasts edits, so a mended playbook resumes.
    pub name: String,
    /// It is part of upkeel, and not the admin's file.
    pub built_in: bool,
    pub stages: Vec<PlaybookStage>,
    /// Run for each host on which a step has failed.
    pub on_failure: Vec<PlaybookStep>,
    /// Run however the run ends.
    pub on_end: Vec<PlaybookStep>,
}

#[derive(Clone, Debug)]
pub struct PlaybookStage {
    pub name: String,
    pub hosts: Hosts,
    pub strategy: Strategy,
    pub steps: Vec<PlaybookStep>,
}

/// A `hosts` value, and where it was written.
#[derive(Clone, Debug)]
pub struct Hosts {
    pub selector: Selector,
    pub place: Option<String>,
}

#[derive(Clone, Debug)]
pub struct PlaybookStep {
    pub planned: PlannedStep,
    /// Narrows a hook to some of the stage's hosts.
    pub only: Option<Hosts>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    Parallel,
    #[default]
    Serial,
    Rolling,
}

/// Whether there is a version to upgrade to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Upgrade,
    Run,
}

impl Playbook {
    pub fn schema() -> serde_json::Value {
        crate::model::written::schema::<file::File>()
    }

    pub fn upgrade() -> Result<Self, InputError> {
        Self::built_in("upgrade", include_str!("../../playbooks/upgrade.toml"), Purpose::Upgrade)
    }

    pub fn built_in(name: &str, text: &str, purpose: Purpose) -> Result<Self, InputError> {
        Ok(Self { built_in: true, ..Self::parse(&Source::new(format!("{name}.toml"), text), purpose)? })
    }

    pub fn read(path: &Path, purpose: Purpose) -> Result<Self, InputError> {
        Self::parse(&Source::read(path, source::MAX_BYTES)?, purpose)
    }

    pub fn parse(source: &Source, purpose: Purpose) -> Result<Self, InputError> {
        file::parse(source, purpose)
    }

    /// The steps that come after the stages.
    pub fn closing_steps(&self) -> impl Iterator<Item = &PlaybookStep> {
        self.on_failure.iter().chain(&self.on_end)
    }

    pub fn steps(&self) -> impl Iterator<Item = &PlannedStep> {
        self.stages.iter().flat_map(|stage| &stage.steps).map(|step| &step.planned)
    }
}
