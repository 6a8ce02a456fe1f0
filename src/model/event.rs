use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Cost, Finding, Version};

/// Where events go.
pub type Events = std::sync::Arc<dyn Fn(Event) + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    Skipped,
    Failed,
    TimedOut,
    Cancelled,
}

/// How a whole run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Done,
    Failed,
    Blocked,
    Cancelled,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Blocked => "blocked",
            Self::Cancelled => "cancelled",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub cause: String,
    /// The lines that show it.
    pub evidence: String,
    pub fix: String,
}

/// Everything that a run has to say.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    RunStarted {
        run: String,
        folder: String,
        target: Option<Version>,
    },
    Notice {
        message: String,
    },
    Finding(Finding),
    StageStarted {
        stage: String,
        hosts: usize,
    },
    StepStarted {
        host: String,
        stage: String,
        step: String,
    },
    /// What the step is doing now.
    StepProgress {
        host: String,
        step: String,
        activity: String,
    },
    StepOutput {
        host: String,
        step: String,
        line: String,
        /// The terminal shows it even for a step whose output goes only to the run folder.
        #[serde(skip)]
        urgent: bool,
    },
    /// The step has gone quiet.
    StepWaiting {
        host: String,
        step: String,
        activity: String,
        quiet_seconds: u64,
        timeout_seconds: u64,
        /// The step has asked a question, which is on the screen already.
        #[serde(skip)]
        asking: bool,
    },
    StepFinished {
        host: String,
        stage: String,
        step: String,
        outcome: Outcome,
        seconds: f64,
        message: String,
        /// The last lines of output of a step that did not succeed.
        last_lines: Vec<String>,
    },
    /// A host has come to the end of its part in a stage.
    StageProgress {
        stage: String,
        finished: usize,
        hosts: usize,
        seconds_left: u64,
    },
    /// The admin is being asked this.
    Question {
        message: String,
    },
    PodEvicted {
        host: String,
        pod: String,
        workload: String,
        /// It was given time to finish, and had not.
        cut_short: bool,
    },
    /// A workload that a host's drain disturbed has its replicas ready again.
    WorkloadRestored {
        host: String,
        workload: String,
        /// From its first eviction until its last replacement was ready.
        since: Timestamp,
        seconds: u64,
    },
    Diagnosis {
        host: String,
        #[serde(flatten)]
        diagnosis: Diagnosis,
        folder: String,
    },
    RunFinished {
        outcome: Verdict,
        message: String,
        unfinished: Vec<String>,
        /// The command to run next.
        next: Option<String>,
        #[serde(default)]
        cost: Cost,
    },
}

impl Event {
    pub fn notice(message: impl Into<String>) -> Self {
        Self::Notice { message: message.into() }
    }
}
