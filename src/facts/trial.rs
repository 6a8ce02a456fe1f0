//! A trial: a control plane's new programs, which run as the minor release before them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{COMPONENTS, HostFacts, StaticPod, Survey};
use crate::model::{Program, Version, text};

pub const EMULATION_FLAG: &str = "--emulated-version";
const API_SERVER: &str = COMPONENTS[0];
/// The minor releases that are known to add a default RBAC rule to the one before. 1.35 adds none.
const ADD_A_RULE: [u16; 4] = [33, 34, 36, 37];

/// What a control plane has noted of its trial.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrialRecord {
    pub version: Version,
    /// The release that it ran before.
    pub from: Version,
    pub since: Timestamp,
    /// Nobody has written to the API server's manifest since upkeel did, so every start has had the flag.
    pub untouched: bool,
    /// The latest of `DefaultWrites` once its API server was on trial.
    pub defaults: Option<Timestamp>,
}

/// When an API server last wrote each of the default RBAC objects. A server adds to them as it starts, for the
/// features that it has, and takes nothing away. So one start without the emulation shows for good.
pub type DefaultWrites = BTreeMap<String, Timestamp>;

/// Whether every API server of a trial's release has always emulated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Emulation {
    Unbroken,
    /// This says which runs without it now.
    Ended(String),
    /// All of them emulate now. This says why one may not always have.
    Doubtful(String),
}

impl StaticPod {
    /// The release whose APIs and stored forms it has. An emulated one has no patch number, and is given 0.
    pub fn acts_as(&self) -> Option<Version> {
        self.emulates.or(self.version())
    }
}

impl HostFacts {
    /// The version of a component's program, if that is on trial. Where kubeadm has put the flag, it is the admin's own.
    pub fn tried(&self, component: &str) -> Option<Version> {
        let pod = self.manifests.get(component).filter(|pod| pod.emulates.is_some())?;
        let version = pod.version()?;
        let is_recorded = self.trial_record.as_ref().is_some_and(|record| record.version == version);
        let kubeadm_is_older = self.installed(Program::Kubeadm).is_some_and(|own| version.minors_ahead_of(own) > 0);
        (is_recorded || kubeadm_is_older).then_some(version)
    }

    /// The version that any of its components is on trial with.
    pub fn trial(&self) -> Option<Version> {
        COMPONENTS.iter().find_map(|component| self.tried(component))
    }

    /// The release that a component's manifest was written for. A trial does not change that.
    pub fn settled_version(&self, component: &str) -> Option<Version> {
        let pod = self.manifests.get(component)?;
        match self.tried(component) {
            Some(_) => self.trial_record.as_ref().map(|record| record.from).or(pod.emulates),
            None => pod.version(),
        }
    }
}

impl Survey {
    /// The version that some control plane is on trial with.
    pub fn trial(&self) -> Option<Version> {
        self.reachable().find_map(|(_, facts)| facts.trial())
    }

    /// Judges the trial of `version`, by the manifests, by what the servers say, and by what they have written.
    pub fn emulation(&self, version: Version) -> Emulation {
        let is_new = |own: Version| own.minors_ahead_of(version) >= 0;
        let mut touched = Vec::new();
        for (host, facts) in self.reachable() {
            let answer = self.cluster.as_ref().ok().and_then(|cluster| cluster.api_servers.get(host)?.as_ref().ok());
            let manifest = facts.manifests.get(API_SERVER).and_then(StaticPod::acts_as);
            if answer.map(|server| server.emulates.unwrap_or(server.version)).into_iter().chain(manifest).any(is_new) {
                return Emulation::Ended(format!("the API server on {host} runs {version} without the emulation"));
            }
            if facts.tried(API_SERVER).is_some() && facts.trial_record.as_ref().is_none_or(|record| !record.untouched) {
                touched.push(host);
            }
        }
        let first = self.reachable().filter_map(|(_, facts)| facts.trial_record.as_ref()?.defaults).min();
        let writes = self.cluster.as_ref().ok().and_then(|cluster| cluster.default_writes.as_ref());
        let mut later = Vec::new();
        if let Some((first, writes)) = first.zip(writes) {
            later.extend(writes.iter().filter(|(_, time)| **time > first).map(|(name, _)| name));
        }
        if !later.is_empty() {
            return Emulation::Doubtful(format!(
                "an API server has written {} since the trial began, as one does that starts without the emulation",
                text::list(later, 4)
            ));
        }
        if touched.is_empty() || (first.is_some() && writes.is_some() && ADD_A_RULE.contains(&version.minor)) {
            return Emulation::Unbroken;
        }
        Emulation::Doubtful(format!(
            "the API server's manifest on {} is not as upkeel left it, and the API cannot show how the server has run",
            text::list(touched, 5)
        ))
    }
}
