//! The laptop's side of a run: the screen, the run folder, and the person.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use parking_lot::Mutex;
use serde_json::json;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use super::{Audience, notifier::Notifier, privacy::Privacy};
use crate::{
    evidence::{Redactor, redact, redact_json},
    facts::{HostFacts, Survey},
    history::{Chronicle, Header, Item, RunLog},
    inventory::Inventory,
    model::{Event, Events, Finding, InputError, Version},
    plan::Plan,
    report::{self, Format, Reporter},
    ssh::Operator,
    steps::{CopyWriter, Laptop},
    store::{self, BackupCopy, RunFolder},
};

/// What a command does with its events.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Recording {
    /// They are remarks beside a result that is printed whole.
    Nothing,
    /// As `Nothing`, but there is a run folder.
    Folder,
    /// As `Folder`, and the steps' progress is shown and kept too.
    Progress,
    /// They are the result, and go to the run folder too.
    Events { yes: bool },
    /// As `Events`, and the steps' output is shown unredacted, since the admin asked for just that.
    Output,
}

pub struct Recorder {
    pub reporter: Reporter,
    pub run: String,
    pub admin: String,
    pub command: String,
    pub chronicle: Arc<Chronicle>,
    recording: Recording,
    folder: Option<RunFolder>,
    state: PathBuf,
    cluster: String,
    recipient: Option<String>,
    redactors: Mutex<HashMap<String, Redactor>>,
    privacy: Mutex<Privacy>,
    folder_failed: AtomicBool,
    /// The target of the first plan, which foresees the later hops.
    first_hop: std::sync::OnceLock<Version>,
    surveyed: std::sync::Once,
    /// The runs of the same change that came before this one.
    earlier_runs: Mutex<Vec<RunLog>>,
    notifier: Mutex<Option<Notifier>>,
}

impl Recorder {
    pub fn open(
        format: Format,
        state: Option<PathBuf>,
        inventory: &Inventory,
        command: &str,
        recording: Recording,
    ) -> Result<Arc<Self>, InputError> {
        let user = ["SUDO_USER", "USER", "LOGNAME"]
            .into_iter()
            .find_map(|name| std::env::var(name).ok().filter(|user| !user.is_empty()));
        let user = user.unwrap_or_else(|| format!("uid{}", rustix::process::getuid().as_raw()));
        let admin = format!("{user}@{}", rustix::system::uname().nodename().to_string_lossy())
            .replace(char::is_whitespace, "_");
        let run = format!("{}-{:06x}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), fastrand::u32(..) >> 8);
        let state = state.or_else(store::default_folder).unwrap_or_else(|| ".upkeel".into());
        let unwritable = |error| {
            InputError::file(&state, format!("cannot keep runs here: {error}")).hint("choose another with --state-dir")
        };
        let folder = (recording != Recording::Nothing)
            .then(|| RunFolder::create(&state, &inventory.name, &run, command, &admin));
        let folder = folder.transpose().map_err(unwritable)?;
        if let Some(folder) = &folder {
            // Only upkeel's own: the libraries' traces can hold what was sent.
            let layer = tracing_subscriber::fmt::layer()
                .with_writer(folder.trace_file().map_err(unwritable)?)
                .log_internal_errors(false);
            let _ = tracing_subscriber::registry()
                .with(layer)
                .with(Targets::new().with_target("upkeel", tracing::Level::TRACE))
                .try_init();
        }
        Ok(Arc::new(Self {
            reporter: Reporter::new(format, recording == Recording::Output),
            cluster: inventory.name.clone(),
            recipient: inventory.recipient.clone(),
            redactors: Mutex::default(),
            privacy: Mutex::new(Privacy::new(inventory.gate.is_some())),
            folder_failed: AtomicBool::new(false),
            first_hop: std::sync::OnceLock::new(),
            surveyed: std::sync::Once::new(),
            earlier_runs: Mutex::default(),
            notifier: Mutex::default(),
            chronicle: Arc::new(Chronicle::new(Header::new(&run, &admin, command))),
            command: command.into(),
            run,
            admin,
            recording,
            folder,
            state,
        }))
    }

    pub fn folder(&self) -> String {
        self.folder.as_ref().map(|folder| folder.path.display().to_string()).unwrap_or_default()
    }

    pub fn report_on_too(&self, earlier_runs: Vec<RunLog>) {
        *self.earlier_runs.lock() = earlier_runs;
    }

    pub fn start_notifying(self: &Arc<Self>, command: &str, folder: &Path) {
        let recorder = self.clone();
        // Not an event, since it may come after the run's last.
        let complain = move |message: String| recorder.reporter.remark(&message);
        *self.notifier.lock() = Some(Notifier::start(command.into(), folder.into(), complain));
    }

    pub async fn finish_notifying(&self) {
        let notifier = self.notifier.lock().take();
        if let Some(notifier) = notifier {
            notifier.finish().await;
        }
    }

    fn notify(&self, event: &Event) {
        if let Some(notifier) = self.notifier.lock().as_ref().filter(|_| Notifier::wants(event)) {
            let mut message = serde_json::to_value(report::Stamped::now(event)).unwrap_or_default();
            let text = format!("upkeel {} on {}: {}", self.command, self.cluster, report::headline(event));
            let about = json!({"cluster": self.cluster, "run": self.run, "admin": self.admin, "text": text});
            json_patch::merge(&mut message, &about);
            notifier.send(message);
        }
    }

    /// Asks at the terminal, if there is one, and lets those who are not at it know.
    async fn ask(&self, question: &str) -> bool {
        self.emit(Event::Question { message: question.into() });
        self.reporter.confirm(question).await == Some(true)
    }

    pub fn events(self: &Arc<Self>) -> Events {
        let recorder = self.clone();
        Arc::new(move |event| recorder.emit(event))
    }

    pub fn emit(&self, mut event: Event) {
        let raw =
            (self.recording == Recording::Output && matches!(event, Event::StepOutput { .. })).then(|| event.clone());
        match &mut event {
            Event::StepOutput { host, line, .. } => {
                *line = self.redactors.lock().entry(host.clone()).or_default().line(line);
            }
            Event::StepFinished { host, last_lines, message, .. } => {
                // The lines may start in the middle of a key, so they are those that were redacted as a stream.
                let mut stream = self.redactors.lock().remove(host).unwrap_or_default();
                *last_lines = stream.recent(last_lines.len());
                *message = redact(message);
            }
            Event::Notice { message } | Event::Question { message } => *message = redact(message),
            Event::Finding(finding) => redact_each([&mut finding.message, &mut finding.fix]),
            Event::StepProgress { activity, .. } | Event::StepWaiting { activity, .. } => *activity = redact(activity),
            Event::Diagnosis { diagnosis, .. } => redact_each([&mut diagnosis.cause, &mut diagnosis.evidence]),
            Event::RunFinished { message, next, .. } => redact_each(next.iter_mut().chain([message])),
            Event::RunStarted { .. }
            | Event::StageStarted { .. }
            | Event::StageProgress { .. }
            | Event::PodEvicted { .. }
            | Event::WorkloadRestored { .. }
            | Event::StepStarted { .. } => {}
        }
        match (self.recording, &event) {
            (Recording::Nothing | Recording::Folder, Event::Notice { message }) => {
                return self.reporter.remark(message);
            }
            (Recording::Nothing | Recording::Folder, _) => return,
            (Recording::Progress, _) => self.reporter.progress(&event),
            _ => self.reporter.event(raw.as_ref().unwrap_or(&event)),
        }
        let for_others = self.privacy.lock().for_others(&event);
        self.chronicle.note(&for_others);
        self.notify(&for_others);
        if matches!(event, Event::RunFinished { .. }) {
            let mut runs = std::mem::take(&mut *self.earlier_runs.lock());
            runs.push(self.chronicle.log());
            self.write(|folder| folder.report(&report::html::render(&self.cluster, &runs)));
        }
        self.write(|folder| match &event {
            Event::StepOutput { host, step, line, .. } => folder.output(host, step, line),
            _ => {
                let line = report::json_line(&event);
                tracing::info!("{line}");
                folder.event(&line)
            }
        });
    }

    /// A full disk on the laptop is no reason to leave a cluster half upgraded.
    fn write(&self, write: impl FnOnce(&RunFolder) -> io::Result<()>) {
        if let Some(Err(error)) = self.folder.as_ref().map(write)
            && !self.folder_failed.swap(true, Ordering::Relaxed)
        {
            self.reporter.remark(&format!("the run folder will be incomplete: {error}"));
        }
    }

    pub fn prune(&self) {
        if let Some(runs) = self.folder.as_ref().and_then(|folder| folder.path.parent()) {
            store::prune::runs(runs);
        }
        store::prune::downloads(&store::cached_bundles());
    }

    fn copy_path(&self, host: &str, facts: &HostFacts, name: &str, taken: jiff::Timestamp) -> PathBuf {
        let identity = facts.authorities.first().map_or("", String::as_str);
        BackupCopy::path(&self.state, &self.cluster, identity, host, name, taken)
    }
}

impl Audience for Recorder {
    fn notice(&self, message: String) {
        self.emit(Event::notice(message));
    }

    fn record(&self, plan: &Plan, survey: &Survey) {
        self.privacy.lock().learn(plan);
        // The first plan of an upgrade in hops foresees them all, so the later ones are kept beside it.
        if let Some(target) = plan.target.filter(|_| !plan.later.is_empty()) {
            self.first_hop.get_or_init(|| target);
        }
        let suffix = match (self.first_hop.get(), plan.target) {
            (Some(first), Some(target)) if *first != target => format!("-{target}"),
            _ => String::new(),
        };
        self.write(|folder| folder.save(&format!("survey{suffix}.json"), &redact_json(serde_json::to_value(survey)?)));
        self.write(|folder| folder.save(&format!("plan{suffix}.json"), &redacted(plan)));
        self.surveyed.call_once(|| self.chronicle.add(Item::versions(survey)));
    }

    fn show(&self, plan: &Plan) {
        let plan = redacted(plan);
        for finding in &plan.findings {
            self.emit(Event::Finding(finding.clone()));
        }
        let only_output = self.recording == Recording::Output;
        let text = if only_output || plan.is_blocked() {
            report::plan::findings(&plan.findings)
        } else {
            report::plan::render(&plan)
        };
        if text.is_empty() {
            return;
        }
        if self.reporter.format == Format::Text && !only_output {
            self.reporter.result(&text);
        } else {
            self.reporter.remark(&text);
        }
    }

    async fn agrees(&self, question: &str) -> bool {
        Laptop::confirm(self, question).await
    }

    fn record_afterwards(&self, survey: &Survey) {
        self.chronicle.add(Item::versions(survey));
    }
}

fn redact_each<'a>(texts: impl IntoIterator<Item = &'a mut String>) {
    for text in texts {
        *text = redact(text);
    }
}

pub fn redacted(plan: &Plan) -> Plan {
    let mut plan = plan.clone();
    redact_each(plan.findings.iter_mut().flat_map(|finding| [&mut finding.message, &mut finding.fix]));
    plan
}

#[async_trait::async_trait]
impl Operator for Recorder {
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

    fn lacks_copy(&self, host: &str, facts: &HostFacts, name: &str, taken: jiff::Timestamp) -> bool {
        self.recipient.is_some() && !self.copy_path(host, facts, name, taken).exists()
    }

    fn backup_copy(
        &self,
        host: &str,
        facts: &HostFacts,
        name: &str,
        taken: jiff::Timestamp,
    ) -> io::Result<Option<Box<dyn CopyWriter>>> {
        let path = self.copy_path(host, facts, name, taken);
        let Some(recipient) = self.recipient.as_ref().filter(|_| !path.exists()) else { return Ok(None) };
        Ok(Some(Box::new(BackupCopy::create(&path, recipient)?)))
    }
}

impl CopyWriter for BackupCopy {
    fn finish(self: Box<Self>) -> io::Result<PathBuf> {
        BackupCopy::finish(*self)
    }
}
