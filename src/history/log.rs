//! One run's log: a header, and then a line of JSON for each thing that a report needs.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    facts::{HostFacts, Survey},
    model::{Event, Verdict, Version},
};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    format: u32,
    pub run: String,
    pub admin: String,
    pub command: String,
    /// Runs that share it go on with each other's work.
    pub subject: String,
    pub upkeel: String,
    /// Of the command that goes on with its work. An earlier release gave none.
    #[serde(default)]
    pub arguments: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub time: Timestamp,
    #[serde(flatten)]
    pub item: Item,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Item {
    Event(Event),
    /// What the hosts said of themselves at that time.
    Versions {
        versions: BTreeMap<String, HostVersions>,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HostVersions {
    pub kubelet: Option<Version>,
    pub api_server: Option<Version>,
    /// The minor release that the API server emulates.
    pub emulates: Option<Version>,
    pub containerd: Option<Version>,
    pub kernel: String,
}

#[derive(Clone, Debug)]
pub struct RunLog {
    pub header: Header,
    pub entries: Vec<Entry>,
}

impl Header {
    pub fn new(run: &str, admin: &str, command: &str) -> Self {
        Self {
            format: FORMAT,
            run: run.into(),
            admin: admin.into(),
            command: command.into(),
            subject: command.into(),
            upkeel: env!("CARGO_PKG_VERSION").into(),
            arguments: vec![],
        }
    }

    /// `None` for a later format too.
    pub fn parse(line: &str) -> Option<Self> {
        serde_json::from_str::<Self>(line).ok().filter(|header| header.format == FORMAT)
    }
}

impl Entry {
    /// `None` for a line that is cut short, or is of a kind that a later release has added.
    pub fn parse(line: &str) -> Option<Self> {
        serde_json::from_str(line).ok()
    }

    /// Whether it ends a run that has left nothing to do.
    pub fn completes(&self) -> bool {
        matches!(&self.item, Item::Event(Event::RunFinished { outcome: Verdict::Done, unfinished, .. }) if unfinished.is_empty())
    }
}

impl Item {
    pub fn versions(survey: &Survey) -> Self {
        let of_host = |facts: &HostFacts| HostVersions {
            kubelet: facts.running_kubelet,
            api_server: facts.manifests.get("kube-apiserver").and_then(|pod| pod.version()),
            emulates: facts.manifests.get("kube-apiserver").and_then(|pod| pod.emulates),
            containerd: facts.containerd,
            kernel: facts.kernel.clone(),
        };
        Self::Versions { versions: survey.reachable().map(|(host, facts)| (host.clone(), of_host(facts))).collect() }
    }
}

impl RunLog {
    pub fn parse(text: &str) -> Option<Self> {
        let mut lines = text.lines();
        Some(Self { header: Header::parse(lines.next()?)?, entries: lines.filter_map(Entry::parse).collect() })
    }

    pub fn events(&self) -> impl DoubleEndedIterator<Item = (Timestamp, &Event)> {
        self.entries.iter().filter_map(|entry| match &entry.item {
            Item::Event(event) => Some((entry.time, event)),
            Item::Versions { .. } => None,
        })
    }
}
