use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Blocker,
    /// The check could not run.
    Unknown,
    Warning,
    /// upkeel deals with it, and says how.
    Handled,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub check: String,
    pub severity: Severity,
    /// `None` for the cluster as a whole.
    pub host: Option<String>,
    pub message: String,
    pub fix: String,
    /// Whether this stops the run: a blocker, or a safety check that could not run.
    pub blocks: bool,
}
