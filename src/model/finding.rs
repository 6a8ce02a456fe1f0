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
    /// The value of `--allow` that overrides this blocker alone, if it can be overridden.
    pub allow: Option<String>,
    /// It may mend by itself in a minute or two.
    #[serde(skip)]
    pub passing: bool,
    #[serde(skip)]
    pub next: Next,
}

impl Finding {
    /// For what a step finds, since no check reports it.
    pub fn warning(check: &str, host: Option<String>, message: String, fix: String) -> Self {
        Self {
            check: check.into(),
            severity: Severity::Warning,
            host,
            message,
            fix,
            blocks: false,
            allow: None,
            passing: false,
            next: Next::Same,
        }
    }

    /// The same, for what no `--allow` passes.
    pub fn blocker(check: &str, host: Option<String>, message: String, fix: String) -> Self {
        Self { severity: Severity::Blocker, blocks: true, ..Self::warning(check, host, message, fix) }
    }
}

/// The command that can succeed once a blocker's fix has been followed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Next {
    #[default]
    Same,
    /// The same command with this flag added.
    With(&'static str),
    /// The same command, leaving these hosts out.
    Without(Vec<String>),
    /// upkeel with these arguments.
    Instead(Vec<String>),
    /// The arguments themselves are the blocker, and only the admin can choose others.
    Unknown,
}

/// The check whose findings come from a rehearsal.
pub const REHEARSAL: &str = "rehearsal";
