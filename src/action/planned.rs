//! A step in its place in a plan or a playbook.

use std::time::Duration;

use serde::{Serialize, Serializer};

use super::Action;

#[derive(Clone, Debug, Serialize)]
pub struct PlannedStep {
    pub stage: String,
    #[serde(rename = "step")]
    pub name: String,
    #[serde(flatten)]
    pub action: Action,
    #[serde(rename = "timeout_seconds", serialize_with = "seconds")]
    pub timeout: Duration,
    #[serde(rename = "grace_seconds", serialize_with = "seconds")]
    pub grace: Duration,
    /// The key under which the host's journal records this step, if it does.
    #[serde(skip)]
    pub journal: Option<String>,
    /// The admin's command that says whether the step is to run.
    #[serde(skip)]
    pub condition: Option<String>,
    /// An earlier run began it, and did not finish it.
    #[serde(skip)]
    pub was_begun: bool,
    /// It asks a question that an earlier run got "no" for.
    #[serde(skip)]
    pub was_refused: bool,
    /// Variables for its command, beyond the usual ones.
    #[serde(skip)]
    pub environment: Vec<(&'static str, String)>,
    /// How long it should take, and whether that comes from this cluster's past.
    #[serde(skip)]
    pub expected: Duration,
    #[serde(skip)]
    pub was_timed: bool,
}

impl PlannedStep {
    /// A step with its default name and times.
    pub fn new(stage: &str, action: Action) -> Self {
        Self {
            stage: stage.to_owned(),
            name: action.spec().name.to_owned(),
            timeout: action.spec().timeout,
            grace: action.spec().grace,
            journal: None,
            condition: None,
            was_begun: false,
            was_refused: false,
            environment: vec![],
            expected: Duration::ZERO,
            was_timed: false,

            action,
        }
    }
}

fn seconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(duration.as_secs())
}
