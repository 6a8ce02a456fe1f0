//! Turns an inventory file into valid types.

mod draft;
mod file;
mod hosts;
mod import;
mod maintenance;
mod range;
mod select;
mod support;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

pub use draft::Draft;
pub use import::import;
pub use select::Selector;
pub use support::Support;

use crate::model::{
    Host, InputError, Role, Sources, SshSettings, Version,
    consent::Consent,
    labels::PodRules,
    source::{self, Source},
};

/// The most hosts that an inventory may list.
pub const MAX_HOSTS: usize = 20_000;

#[derive(Clone, Debug)]
pub struct Inventory {
    pub name: String,
    pub path: PathBuf,
    pub folder: PathBuf,
    /// In run order: control planes, workers, etcd.
    pub hosts: Vec<Host>,
    /// The names that the file lists and `hosts` lacks, since `host remove` has taken them out of the cluster.
    pub removed: BTreeSet<String>,
    pub ssh: SshSettings,
    pub sources: Sources,
    pub max_unavailable: MaxUnavailable,
    pub rollout: Rollout,
    pub gate: Option<String>,
    pub drain: DrainSettings,
    pub os: OsSettings,
    /// The version of containerd that the Nodes are to run.
    pub containerd: Option<Version>,
    /// The command that is told of a run's progress.
    pub notify: Option<String>,
    pub kubeadm: KubeadmSettings,
    /// The age recipient of the laptop's copy of the backup.
    pub recipient: Option<String>,
    pub support: Support,
    /// By step name, each with its line in the file.
    pub timeouts: BTreeMap<String, (Duration, usize)>,
}

#[derive(Clone, Debug)]
pub struct Rollout {
    pub zone_label: String,
    pub max_per_zone: Option<usize>,
    pub steer: bool,
    /// The port on which hosts pass files to each other, if they do.
    pub relay: Option<u16>,
    /// The workers that go first, if the admin has chosen them.
    pub canaries: BTreeSet<String>,
    pub soak: Option<Duration>,
    /// Workers are upgraded at each hop, rather than as late as skew allows.
    pub drain_every_hop: bool,
    /// How many workers may be lost before a run stops.
    pub tolerate_lost: usize,
}

#[derive(Clone, Debug, Default)]
pub struct DrainSettings {
    pub delete_emptydir_data: Consent,
    pub evict_unmanaged: Consent,
    pub pods: PodRules,
    /// How long pods are given to finish. Unset, it is the drain's timeout.
    pub patience: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct OsSettings {
    pub update: bool,
    pub reboot: Reboot,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Reboot {
    #[default]
    Never,
    IfNeeded,
    Always,
}

#[derive(Clone, Debug, Default)]
pub struct KubeadmSettings {
    pub skip_phases: Vec<String>,
    pub patches: Option<PathBuf>,
    pub ignore_preflight_errors: Vec<String>,
    /// Unset, kubeadm renews a host's certificates unless that would shorten one.
    pub renew_certificates: Option<bool>,
}

impl KubeadmSettings {
    pub fn skips_addon(&self, name: &str) -> bool {
        skips_addon(&self.skip_phases, name)
    }
}

impl Inventory {
    pub fn schema() -> serde_json::Value {
        crate::model::written::schema::<file::File>()
    }

    pub fn read(path: &Path) -> Result<Self, InputError> {
        Self::parse(&Source::read(path, source::MAX_BYTES)?)
    }

    pub fn parse(source: &Source) -> Result<Self, InputError> {
        file::parse(source)
    }

    pub fn control_planes(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().take_while(|host| host.is_control_plane())
    }

    pub fn worker_count(&self) -> usize {
        self.hosts.iter().filter(|host| host.role == Role::Worker).count()
    }

    /// Whether it asks for work on the hosts beyond Kubernetes' own.
    pub fn has_upkeep(&self) -> bool {
        self.containerd.is_some() || self.os.update || self.os.reboot != Reboot::Never
    }

    pub fn is_master0(&self, host: &Host) -> bool {
        self.hosts.first().is_some_and(|first| first.name == host.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MaxUnavailable {
    Hosts(usize),
    Percent(usize),
}

impl MaxUnavailable {
    /// A percentage rounds down, but never to nothing.
    pub fn of(self, hosts: usize) -> usize {
        match self {
            Self::Hosts(count) => count,
            Self::Percent(percent) => (hosts * percent / 100).max(1),
        }
    }
}

impl FromStr for MaxUnavailable {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = match text.trim().strip_suffix('%') {
            Some(number) => number.trim().parse().ok().filter(|n| (1..=100).contains(n)).map(Self::Percent),
            None => text.trim().parse().ok().filter(|&n| n > 0).map(Self::Hosts),
        };
        parsed
            .ok_or_else(|| format!("{text:?} is neither a number of hosts from 1 up nor a percentage from 1% to 100%"))
    }
}

pub fn skips_addon(phases: &[String], name: &str) -> bool {
    phases.iter().any(|phase| phase == "addon" || phase.strip_prefix("addon/") == Some(name))
}
