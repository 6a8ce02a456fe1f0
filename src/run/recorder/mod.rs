//! Takes each of a run's events to the screen, the run folder and the history.

mod audience;
mod laptop;
mod notifications;

use std::{
    io,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use parking_lot::Mutex;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use super::{notifier::Notifier, privacy::Privacy, redaction::Redaction};
use crate::{
    history::{Chronicle, Header, RunLog},
    inventory::Inventory,
    model::{Event, Events, InputError, Version},
    report::{self, Format, Reporter},
    store::{self, RunFolder},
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
    redaction: Mutex<Redaction>,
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
            redaction: Mutex::default(),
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

    pub fn events(self: &Arc<Self>) -> Events {
        let recorder = self.clone();
        Arc::new(move |event| recorder.emit(event))
    }

    pub fn emit(&self, mut event: Event) {
        let raw =
            (self.recording == Recording::Output && matches!(event, Event::StepOutput { .. })).then(|| event.clone());
        self.redaction.lock().apply(&mut event);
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
}
