//! What a rehearsal has seen, and why it may stop short.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{
    cluster, host,
    model::{Allowances, Failure, Finding, REHEARSAL, Severity},
};

/// A finding before `--allow` has been applied.
#[derive(Clone, Serialize, Deserialize)]
pub struct Observation {
    pub severity: Severity,
    /// What `--allow rehearsal=` calls it.
    subject: String,
    host: Option<String>,
    message: String,
    fix: String,
}

impl Observation {
    pub fn blocker(subject: &str, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            severity: Severity::Blocker,
            subject: subject.into(),
            host: None,
            message: message.into(),
            fix: fix.into(),
        }
    }

    pub fn warning(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::blocker("", message, fix) }
    }

    pub fn remark(message: impl Into<String>, more: impl Into<String>) -> Self {
        Self { severity: Severity::Handled, ..Self::blocker("", message, more) }
    }

    /// A blocker that is not `certain` is a warning.
    pub fn only_if(self, certain: bool) -> Self {
        if certain { self } else { Self { severity: self.severity.max(Severity::Warning), ..self } }
    }

    pub fn on(self, host: &str) -> Self {
        Self { host: Some(host.into()), ..self }
    }

    /// For what only the copy of another control plane shows. Its remarks would repeat the first copy's.
    pub(super) fn of_another(self, host: &str) -> Option<Self> {
        (self.severity == Severity::Blocker).then(|| self.on(host))
    }

    pub fn finding(&self, allow: &Allowances) -> Finding {
        let is_blocker = self.severity == Severity::Blocker;
        let on_any_host = self.subject.split('@').next().unwrap_or_default();
        let allowed = is_blocker && (allow.covers(REHEARSAL, &self.subject) || allow.covers(REHEARSAL, on_any_host));
        let blocks = is_blocker && !allowed;
        let message = format!("{}{}", self.message, if allowed { " (allowed)" } else { "" });
        Finding {
            severity: if allowed { Severity::Warning } else { self.severity },
            blocks,
            allow: blocks.then(|| format!("{REHEARSAL}={}", self.subject)),
            ..Finding::warning(REHEARSAL, self.host.clone(), message, self.fix.clone())
        }
    }
}

#[derive(Default)]
pub struct Observations(Mutex<Vec<Observation>>);

impl Observations {
    pub fn add(&self, observation: Observation) {
        self.0.lock().push(observation);
    }

    /// Notes a fault that the copy cannot go on from.
    pub fn fault(&self, observation: Observation) -> Halt {
        self.add(observation);
        Halt::Fault
    }

    pub fn all(&self) -> Vec<Observation> {
        self.0.lock().clone()
    }
}

pub enum Halt {
    /// The upgrade failed in the copy, and that has been noted.
    Fault,
    /// The trouble is the rehearsal's own, and says nothing about the upgrade.
    Cannot(String),
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Cannot(failure.text().into())
    }
}

impl From<host::Error> for Halt {
    fn from(error: host::Error) -> Self {
        Self::Cannot(error.to_string())
    }
}

impl From<cluster::Error> for Halt {
    fn from(error: cluster::Error) -> Self {
        Self::Cannot(format!("in the copy, {}", error.message))
    }
}
