//! Every step by name, with the values that the plan gives it.

use super::{
    Completion, Goal, StepSpec, adopt, apply, backup, clean_up, command, confirm, copy, drain, gate, health, kubeadm,
    kubelet, local, objects, patch_etcd, probe, pull, push, ready, reboot, rehearse, restore, revert, runtime, soak,
    spread, trial, uncordon, until, updates, verify,
};
use crate::{
    facts::Restoration,
    model::{Artifact, Version},
};
use serde::Serialize;
use std::{collections::BTreeSet, path::PathBuf, time::Duration};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WaitFor {
    /// A command that exits 0, as root on the host.
    Command(String),
    /// A Deployment, DaemonSet or StatefulSet that has rolled out.
    Rollout { kind: String, namespace: String, name: String },
}

/// Everything that a step can be.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "uses", rename_all = "kebab-case")]
pub enum Action {
    Push,
    Pull,
    Backup,
    Gate,
    KubeadmApply,
    KubeadmNode,
    Health,
    Drain,
    Kubelet,
    Uncordon,
    Ready,
    Manifests,
    Verify,
    CleanUp,
    Reboot,
    Run {
        #[serde(skip)]
        command: String,
    },
    Local {
        #[serde(skip)]
        command: String,
        folder: PathBuf,
    },
    Copy {
        from: Artifact,
        to: String,
        mode: u32,
        /// The mode is only for a file that is new.
        #[serde(skip)]
        keeps_mode: bool,
    },
    Apply {
        path: PathBuf,
        #[serde(skip)]
        objects: Vec<serde_json::Value>,
    },
    Wait {
        #[serde(skip)]
        until: WaitFor,
    },
    Confirm {
        message: String,
    },
    Rehearse {
        #[serde(skip)]
        rehearsal: rehearse::Rehearsal,
    },
    Probe {
        #[serde(skip)]
        moment: probe::Moment,
    },
    /// `earlier` has the workers that earlier runs finished.
    Soak {
        #[serde(skip)]
        time: Duration,
        #[serde(skip)]
        earlier: BTreeSet<String>,
    },
    Spread {
        workload: String,
    },
    Snapshot,
    #[serde(rename = "backup")]
    BackupFiles,
    FetchUpdates,
    RuntimeSwap,
    OsPackages,
    OsReboot,
    PatchEtcd,
    TryFlags,
    Emulate,
    WriteObjects,
    WriteAddons,
    /// Stands in for `Kubelet` on a host where only kubectl is out of date.
    Kubectl,
    /// Follows a job that an earlier run left on the host.
    Adopt {
        job: String,
    },
    /// Puts back the files that kubeadm had moved away or half written when its host went down.
    Recover {
        job: String,
    },
    /// Records that every host has finished, so that an interrupted clean-up repeats nothing.
    Seal,
    /// Returns the programs and the kubelet's files to those kept before the hop.
    RevertKubelet {
        #[serde(skip)]
        hop: Version,
        version: Version,
    },
    RevertControlPlane {
        #[serde(skip)]
        hop: Version,
        /// A trial has not touched etcd.
        #[serde(skip)]
        with_etcd: bool,
    },
    RevertObjects {
        /// When they were recorded.
        #[serde(skip)]
        taken: jiff::Timestamp,
        #[serde(skip)]
        objects: Vec<serde_json::Value>,
    },
    /// Closes a hop that has been undone.
    Retire {
        #[serde(skip)]
        hop: Version,
    },
    EtcdPrepare(Restoration),
    EtcdStop,
    /// With a hop, the control plane starts again from that one's backup of the manifests.
    EtcdReplace {
        #[serde(skip)]
        hop: Option<Version>,
    },
    RestartKubelet,
}

impl Action {
    /// The built-in steps that take no settings.
    pub const PLAIN: [Self; 15] = [
        Self::Push,
        Self::Pull,
        Self::Backup,
        Self::Gate,
        Self::KubeadmApply,
        Self::KubeadmNode,
        Self::Health,
        Self::Drain,
        Self::Kubelet,
        Self::Uncordon,
        Self::Ready,
        Self::Manifests,
        Self::Verify,
        Self::CleanUp,
        Self::Reboot,
    ];

    /// The steps that only a rollback or a restore has.
    const WAY_BACK: [&StepSpec; 8] = [
        &revert::KUBELET,
        &revert::CONTROL_PLANE,
        &revert::OBJECTS,
        &clean_up::RETIRE,
        &restore::PREPARE,
        &restore::STOP,
        &restore::REPLACE,
        &kubelet::RESTART,
    ];

    /// The steps that no playbook names. upkeel adds them where the cluster or the inventory calls for them.
    const ADDED: [&StepSpec; 14] = [
        &rehearse::SPEC,
        &probe::SPEC,
        &patch_etcd::SPEC,
        &objects::OBJECTS,
        &objects::ADDONS,
        &backup::SNAPSHOT,
        &updates::FETCH,
        &runtime::SPEC,
        &updates::INSTALL,
        &reboot::AFTER_UPDATES,
        &soak::SPEC,
        &spread::SPEC,
        &trial::ASK,
        &trial::EMULATE,
    ];

    /// The steps that the inventory's `[runtime]` and `[os]` add beside the kubelet's.
    pub const UPKEEP: [Self; 3] = [Self::RuntimeSwap, Self::OsPackages, Self::OsReboot];

    /// The names that `--timeout` always takes.
    pub fn built_in_names() -> impl Iterator<Item = &'static str> {
        Self::reserved_names().chain(Self::ADDED.map(|spec| spec.name))
    }

    /// The names that a playbook's own steps may not have. The list is part of the format, and so never grows.
    pub fn reserved_names() -> impl Iterator<Item = &'static str> {
        let plain = Self::PLAIN.into_iter().map(|action| action.spec());
        plain.chain(Self::WAY_BACK).map(|spec| spec.name)
    }

    pub fn spec(&self) -> &'static StepSpec {
        match self {
            Self::Push => &push::SPEC,
            Self::Pull => &pull::SPEC,
            Self::Backup => &backup::SPEC,
            Self::Gate => &gate::SPEC,
            Self::KubeadmApply => &kubeadm::APPLY,
            Self::KubeadmNode => &kubeadm::NODE,
            Self::Rehearse { .. } => &rehearse::SPEC,
            Self::Probe { .. } => &probe::SPEC,
            Self::Soak { .. } => &soak::SPEC,
            Self::Spread { .. } => &spread::SPEC,
            Self::BackupFiles => &backup::FILES,
            Self::Snapshot => &backup::SNAPSHOT,
            Self::FetchUpdates => &updates::FETCH,
            Self::RuntimeSwap => &runtime::SPEC,
            Self::OsPackages => &updates::INSTALL,
            Self::OsReboot => &reboot::AFTER_UPDATES,
            Self::PatchEtcd => &patch_etcd::SPEC,
            Self::TryFlags => &trial::ASK,
            Self::Emulate => &trial::EMULATE,
            Self::WriteObjects => &objects::OBJECTS,
            Self::WriteAddons => &objects::ADDONS,
            Self::Health => &health::SPEC,
            Self::Drain => &drain::SPEC,
            Self::Kubelet => &kubelet::SWAP,
            Self::Kubectl => &kubelet::KUBECTL,
            Self::RestartKubelet => &kubelet::RESTART,
            Self::Uncordon => &uncordon::SPEC,
            Self::Ready => &ready::SPEC,
            Self::Manifests => &apply::MANIFESTS,
            Self::Verify => &verify::SPEC,
            Self::CleanUp => &clean_up::SPEC,
            Self::Seal => &clean_up::SEAL,
            Self::Retire { .. } => &clean_up::RETIRE,
            Self::Reboot => &reboot::SPEC,
            Self::Run { .. } => &command::SPEC,
            Self::Local { .. } => &local::SPEC,
            Self::Copy { .. } => &copy::SPEC,
            Self::Apply { .. } => &apply::APPLY,
            Self::Wait { until: WaitFor::Command(_) } => &until::COMMAND,
            Self::Wait { until: WaitFor::Rollout { .. } } => &until::ROLLOUT,
            Self::Confirm { .. } => &confirm::SPEC,
            Self::Adopt { .. } => &adopt::ADOPT,
            Self::Recover { .. } => &adopt::RECOVER,
            Self::RevertKubelet { .. } => &revert::KUBELET,
            Self::RevertControlPlane { .. } => &revert::CONTROL_PLANE,
            Self::RevertObjects { .. } => &revert::OBJECTS,
            Self::EtcdPrepare(_) => &restore::PREPARE,
            Self::EtcdStop => &restore::STOP,
            Self::EtcdReplace { .. } => &restore::REPLACE,
        }
    }

    pub fn reboots(&self) -> bool {
        matches!(self, Self::Reboot | Self::OsReboot)
    }

    /// The goal of an upgrade that the step reaches, if any.
    pub fn goal(&self) -> Option<Goal> {
        match self.spec().completion {
            Completion::Goal(goal) => Some(goal),
            Completion::Journal | Completion::Repeated | Completion::Unrecorded | Completion::Chore => None,
        }
    }
}
