//! What the hosts keep for the way back: backups, and the programs that an upgrade replaced.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{COMPONENTS, StaticPod};
use crate::model::{Answer, Program, Version};

/// Names the backup, and the kept programs, of the hop to `target`.
pub fn hop_name(target: Version) -> String {
    format!("before-{target}")
}

/// The version that a backup's hop went to, whether or not that has been undone.
pub fn hop_of(backup: &str) -> Option<Version> {
    backup.strip_prefix("before-")?.split(".undone").next()?.parse().ok()
}

/// All that the hosts hold under one backup's name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RestorePoint {
    pub name: String,
    /// When the hosts were asked.
    pub now: Timestamp,
    pub hosts: BTreeMap<String, Answer<Records>>,
    /// What has been written since the backup's snapshot. `None` if the API would not say.
    pub since: Option<Writes>,
    /// Those of the backup's objects that somebody has edited since.
    pub altered: Vec<String>,
    /// The version of etcd as a cluster, which is that of its oldest member once they have all been seen.
    #[serde(default)]
    pub etcd_version: Option<Version>,
}

/// Objects by kind and name. Pods, events, leases and the like, which come and go, are left out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Writes {
    pub created: Vec<String>,
    pub changed: Vec<String>,
    /// The same two for custom resources.
    pub custom_created: Vec<String>,
    pub custom_changed: Vec<String>,
    /// How many others seem to have been written only in their status, or by Kubernetes itself.
    pub routine: usize,
    /// The kinds that could not be listed.
    pub unreadable: Vec<String>,
}

/// A client certificate that stands for another user or other groups than its copy in a backup does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reissued {
    /// The first holds the certificate.
    pub files: Vec<String>,
    /// The two subjects.
    pub before: String,
    pub now: String,
    /// When the backup's ends.
    pub ends: Timestamp,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Records {
    pub backup: Option<Backup>,
    pub kept: Option<Kept>,
    /// Manifests and kubelet files that are neither as recorded nor as kubeadm left them.
    pub edited: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Backup {
    /// The checksum and size of a snapshot that is intact.
    pub snapshot: Option<(String, u64)>,
    pub damaged: bool,
    /// The last of etcd's revisions that the snapshot has.
    pub revision: Option<u64>,
    pub reissued: Vec<Reissued>,
    pub authorities: BTreeSet<String>,
    pub manifests: BTreeMap<String, StaticPod>,
    /// Its files that the host no longer has as they were.
    pub changed: BTreeSet<String>,
    /// kubeadm's ConfigMaps and addons. There are none if the API was down.
    #[serde(skip)]
    pub objects: Vec<Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Kept {
    /// `None` for one that does not run.
    pub programs: BTreeMap<Program, Option<Version>>,
    pub packages: BTreeSet<Program>,
    /// Whether any of the kubelet's files differs from its kept copy.
    pub configuration_differs: bool,
}

impl RestorePoint {
    pub fn records(&self, host: &str) -> Option<&Records> {
        self.hosts.get(host)?.as_ref().ok()
    }

    pub fn backup(&self, host: &str) -> Option<&Backup> {
        self.records(host)?.backup.as_ref()
    }

    pub fn kept(&self, host: &str) -> Option<&Kept> {
        self.records(host)?.kept.as_ref()
    }

    pub fn backups(&self) -> impl Iterator<Item = (&String, &Backup)> {
        self.hosts.keys().filter_map(|host| Some((host, self.backup(host)?)))
    }

    /// The control plane's version when the backup was taken.
    pub fn version(&self) -> Option<Version> {
        self.backups()
            .flat_map(|(_, backup)| COMPONENTS.map(|name| backup.manifests.get(name)?.acts_as()))
            .flatten()
            .min()
    }

    /// The host's files that a restore takes from the backup, since the snapshot's RBAC was written for those.
    pub fn credentials(&self, host: &str) -> Vec<&String> {
        let reissued = self.backup(host).into_iter().flat_map(|backup| &backup.reissued);
        reissued.filter(|one| one.ends > self.now).flat_map(|one| &one.files).collect()
    }

    pub fn objects(&self) -> &[Value] {
        self.backups().map(|(_, backup)| &backup.objects[..]).find(|objects| !objects.is_empty()).unwrap_or_default()
    }
}

impl Kept {
    pub fn version(&self, program: Program) -> Option<Version> {
        *self.programs.get(&program)?
    }
}

/// How far a control plane has got with a restore of etcd.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Restoring {
    /// `rollback` or `etcd-restore`.
    pub work: String,
    pub backup: String,
    pub phase: RestorePhase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RestorePhase {
    Begun,
    Prepared,
    Stopped,
    Replacing,
    Done,
}
