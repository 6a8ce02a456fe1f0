//! What SSH and the steps ask of the admin and of this machine's disk.

use std::{io, path::PathBuf};

use super::{Recorder, Recording};
use crate::{
    facts::HostFacts,
    model::{Event, Finding, Version},
    plan::Plan,
    run::Audience,
    ssh::Prompter,
    steps::Laptop,
    store::{self, BackupCopy},
};

impl Recorder {
    /// Asks at the terminal, if there is one, and lets those who are not at it know.
    async fn ask(&self, question: &str) -> bool {
        self.emit(Event::Question { message: question.into() });
        self.reporter.confirm(question).await == Some(true)
    }

    fn copy_path(&self, host: &str, facts: &HostFacts, name: &str, taken: jiff::Timestamp) -> PathBuf {
        let identity = facts.authorities.first().map_or("", String::as_str);
        BackupCopy::path(&self.state, &self.cluster, identity, host, name, taken)
    }
}

#[async_trait::async_trait]
impl Prompter for Recorder {
    async fn confirm(&self, question: &str) -> Option<bool> {
        self.reporter.confirm(question).await
    }

    async fn secret(&self, question: &str) -> Option<String> {
        self.reporter.secret(question).await
    }

    async fn lend_terminal<'a>(&'a self) -> Option<Box<dyn Send + 'a>> {
        Some(Box::new(self.reporter.take_terminal().await?))
    }

    fn notice(&self, message: String) {
        self.emit(Event::notice(message));
    }
}

#[async_trait::async_trait]
impl Laptop for Recorder {
    fn show_findings(&self, findings: &[Finding]) {
        // A command whose result is the plan prints them with that.
        if self.recording != Recording::Progress {
            self.show(&Plan { findings: findings.to_vec(), ..Plan::default() });
        }
    }

    async fn confirm(&self, question: &str) -> bool {
        self.recording != Recording::Events { yes: false } || self.ask(question).await
    }

    async fn insist(&self, question: &str) -> bool {
        self.ask(question).await
    }

    fn last_unfinished_upgrade(&self) -> Option<(jiff::Timestamp, Option<Version>)> {
        store::last_unfinished_upgrade(self.folder.as_ref()?.path.parent()?)
    }

    fn keep_evidence(&self, host: &str, pieces: &[(String, String)]) -> io::Result<PathBuf> {
        self.folder.as_ref().ok_or(io::ErrorKind::NotFound)?.evidence(host, pieces)
    }

    fn keep_documents(&self, text: &str) -> io::Result<PathBuf> {
        store::keep_documents(&self.state, &self.cluster, text)
    }

    fn lacks_copy(&self, host: &str, facts: &HostFacts, name: &str, taken: jiff::Timestamp) -> bool {
        self.recipient.is_some() && !self.copy_path(host, facts, name, taken).exists()
    }

    fn backup_copy(
        &self,
        host: &str,
        facts: &HostFacts,
        name: &str,
        taken: jiff::Timestamp,
    ) -> io::Result<Option<BackupCopy>> {
        let path = self.copy_path(host, facts, name, taken);
        let Some(recipient) = self.recipient.as_ref().filter(|_| !path.exists()) else { return Ok(None) };
        Ok(Some(BackupCopy::create(&path, recipient)?))
    }
}
