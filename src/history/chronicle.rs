//! Keeps this run's log, and copies it to the control planes as it grows. A copy that fails never holds up the run.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{Header, Item, RunLog, log::Entry};
use crate::{
    host::Remote,
    model::{Event, Timings, clock},
};

const BETWEEN_COPIES: Duration = Duration::from_secs(2);
const COPYING_TIME: Duration = Duration::from_secs(60);

/// A step in flight.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wait {
    pub step: String,
    pub activity: String,
    /// When the step began, and when it began this activity.
    pub began: Timestamp,
    pub since: Timestamp,
}

/// The steps in flight by host, and the time by the clock that theirs are from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Waits {
    pub time: Timestamp,
    pub hosts: BTreeMap<String, Wait>,
}

pub struct Chronicle {
    state: Mutex<State>,
    copiers: Mutex<JoinSet<()>>,
    closed: CancellationToken,
}

struct State {
    log: RunLog,
    /// The entries, as lines.
    text: String,
    waits: BTreeMap<String, Wait>,
    timings: String,
    /// Counts the changes.
    revision: u64,
    /// The log's name on the control planes, once it is copied to them.
    name: Option<String>,
}

impl Chronicle {
    pub fn new(header: Header) -> Self {
        let log = RunLog { header, entries: vec![] };
        let state =
            State { log, text: String::new(), waits: BTreeMap::new(), timings: String::new(), revision: 0, name: None };
        Self { state: Mutex::new(state), copiers: Mutex::default(), closed: CancellationToken::new() }
    }

    pub fn log(&self) -> RunLog {
        self.state.lock().log.clone()
    }

    pub fn name(&self) -> Option<String> {
        self.state.lock().name.clone()
    }

    /// The event must have been redacted.
    pub fn note(&self, event: &Event) {
        let now = Timestamp::now();
        let mut state = self.state.lock();
        match event {
            Event::StepOutput { .. } | Event::StepWaiting { .. } | Event::StageProgress { .. } => return,
            Event::StepStarted { host, step, .. } => {
                let wait = Wait { step: step.clone(), activity: String::new(), began: now, since: now };
                state.waits.insert(host.clone(), wait);
            }
            Event::StepProgress { host, activity, .. } => {
                if let Some(wait) = state.waits.get_mut(host) {
                    wait.activity.clone_from(activity);
                    wait.since = now;
                }
            }
            Event::StepFinished { host, .. } => {
                state.waits.remove(host);
                state.add(Item::Event(event.clone()));
            }
            Event::RunFinished { .. } => {
                state.waits.clear();
                state.add(Item::Event(event.clone()));
            }
            _ => state.add(Item::Event(event.clone())),
        }
        state.revision += 1;
    }

    pub fn add(&self, item: Item) {
        self.state.lock().add(item);
    }

    pub fn keep_timings(&self, timings: &Timings) {
        let mut state = self.state.lock();
        state.timings = serde_json::to_string(timings).unwrap_or_default();
        state.revision += 1;
    }

    /// Begins to copy the log, unless that has begun already. The lock's generation orders the runs whatever the clocks say.
    pub fn publish(self: &Arc<Self>, remotes: Vec<Remote>, generation: u64, subject: &str, arguments: Vec<String>) {
        let mut state = self.state.lock();
        if state.name.is_some() {
            return;
        }
        state.log.header.subject = subject.into();
        state.log.header.arguments = arguments;
        let name = log_name(generation, &state.log.header.run);
        let header = serde_json::to_string(&state.log.header).unwrap_or_default();
        state.text.insert_str(0, &format!("{header}\n"));
        state.name = Some(name.clone());
        for remote in remotes {
            self.copiers.lock().spawn(self.clone().copy_to(remote, name.clone()));
        }
    }

    /// Gives the copies this long to be completed.
    pub async fn close(&self, time: Duration) {
        self.closed.cancel();
        let copiers = std::mem::take(&mut *self.copiers.lock());
        clock::within(time, copiers.join_all()).await;
    }

    async fn copy_to(self: Arc<Self>, remote: Remote, name: String) {
        let mut copy = Copy::default();
        loop {
            let is_last = self.closed.is_cancelled();
            let size_before = copy.size;
            let is_current = self.catch_up(&remote, &name, &mut copy).await;
            // A host that has lost a part says so, and is sent that at once.
            if is_last && (is_current || copy.size == size_before) {
                return;
            }
            self.closed.run_until_cancelled(tokio::time::sleep(BETWEEN_COPIES)).await;
        }
    }

    /// Returns whether the host's copy is now as the log was.
    async fn catch_up(&self, remote: &Remote, name: &str, copy: &mut Copy) -> bool {
        let (text, waits, timings, revision) = {
            let state = self.state.lock();
            if copy.revision == Some(state.revision) {
                return true;
            }
            let waits = Waits { time: Timestamp::now(), hosts: state.waits.clone() };
            let waits = serde_json::to_string(&waits).ok().filter(|_| !state.waits.is_empty());
            let timings = if copy.timings == state.timings { String::new() } else { state.timings.clone() };
            let text = state.text.get(copy.size..).unwrap_or_default().to_owned();
            (text, waits.unwrap_or_default(), timings, state.revision)
        };
        let written = clock::within(COPYING_TIME, remote.write_log(name, copy.size, &text, &waits, &timings)).await;
        let Some(Ok(size)) = written else { return false };
        if size < copy.size + text.len() {
            copy.size = 0;
            return false;
        }
        copy.size += text.len();
        copy.revision = Some(revision);
        if !timings.is_empty() {
            copy.timings = timings;
        }
        true
    }
}

/// What one control plane has.
#[derive(Default)]
struct Copy {
    size: usize,
    revision: Option<u64>,
    timings: String,
}

impl State {
    fn add(&mut self, item: Item) {
        let entry = Entry { time: Timestamp::now(), item };
        self.text.push_str(&serde_json::to_string(&entry).unwrap_or_default());
        self.text.push('\n');
        self.log.entries.push(entry);
        self.revision += 1;
    }
}

pub fn log_name(generation: u64, run: &str) -> String {
    format!("{generation:010}-{}", crate::model::text::file_name(run))
}
