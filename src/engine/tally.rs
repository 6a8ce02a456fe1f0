//! How a plan's steps came out.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::Cordon;
use crate::{
    action::Effect,
    facts::Stranded,
    model::{Finding, Host},
    plan::Task,
};

#[derive(Debug, Default)]
pub struct Tally {
    pub failures: Vec<FailedStep>,
    /// Whether any step of the plan did not succeed or was never reached.
    pub incomplete: bool,
    /// The window had no time for the next host, so none was started after that.
    pub out_of_time: bool,
    /// The hosts that still have a change of this plan ahead of them.
    pub unfinished: BTreeSet<String>,
    pub half_done: Vec<HalfDone>,
    pub findings: Vec<Finding>,
    pub lost: Vec<Lost>,
    /// How long the steps that succeeded took, by `stage/step`, less the time that they stood by.
    pub timings: BTreeMap<String, Vec<Duration>>,
}

#[derive(Clone, Debug)]
pub struct FailedStep {
    pub host: String,
    pub step: String,
    pub message: String,
}

/// A host that has stopped answering.
#[derive(Clone, Debug)]
pub struct Lost {
    pub host: Host,
    /// The run went on without it.
    pub is_set_aside: bool,
    /// `None` unless its Node is known to be down too.
    pub stranded: Option<Stranded>,
}

/// A host that this run or an earlier one has changed, and that is not at the end of its stage.
#[derive(Debug, PartialEq, Eq)]
pub struct HalfDone {
    pub host: String,
    pub step: String,
    pub cordon: Cordon,
}

impl Tally {
    #[cfg(test)]
    pub fn messages(&self) -> Vec<String> {
        self.failures.iter().map(|failure| failure.message.clone()).collect()
    }

    pub(super) fn never_started<'a>(&mut self, tasks: impl IntoIterator<Item = &'a Task>) {
        for task in tasks {
            self.left_undone(task);
            if let Some(step) = task.steps.first()
                && task.resumed
                && self.half_done.iter().all(|known| known.host != task.host)
            {
                let cordon = Cordon::at_start_of(task);
                self.half_done.push(HalfDone { host: task.host.clone(), step: step.name.clone(), cordon });
            }
        }
    }

    pub(super) fn left_undone(&mut self, task: &Task) {
        self.incomplete = true;
        if task.has(|action| action.spec().effect > Effect::Harmless) {
            self.unfinished.insert(task.host.clone());
        }
    }
}

impl Cordon {
    pub(super) fn at_start_of(task: &Task) -> Self {
        if task.cordoned { Self::Present } else { Self::Absent }
    }
}
