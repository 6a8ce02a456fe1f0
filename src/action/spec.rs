//! What the planner and the engine know of a step. A step gives every field, or says which other step it is like.

use std::time::Duration;

use crate::model::Role;

#[derive(Debug, PartialEq, Eq)]
pub struct StepSpec {
    pub name: &'static str,
    pub effect: Effect,
    /// What it is taken to need on a cluster that has never run it.
    pub usual_time: Duration,
    pub timeout: Duration,
    /// How long it has to end once it has been asked to.
    pub grace: Duration,
    pub runs_on: RunsOn,
    pub requires: Requires,
    pub completion: Completion,

    pub marks: &'static [Mark],
}

/// What a step cannot do without: the API, or a version to upgrade to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requires {
    Nothing,
    Api,
    Target,
    ApiAndTarget,
}

impl StepSpec {
    pub fn needs_api(&self) -> bool {
        matches!(self.requires, Requires::Api | Requires::ApiAndTarget)
    }

    pub fn needs_target(&self) -> bool {
        matches!(self.requires, Requires::Target | Requires::ApiAndTarget)
    }
}

/// What sets a few steps apart from the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// It only looks, and runs before the admin is asked.
    BeforeTheQuestion,
    /// It changes nothing, but takes so long that a maintenance window may end before it.
    Lengthy,
    BacksUp,
    RestartsControlPlane,
    /// It gives a Node new settings, which are probed after the canaries as an upgrade is.
    Reconfigures,
    Reboots,
    /// If it takes long, the gate is passed again before the next disruption.
    OutdatesTheGate,
    /// It waits for kube-proxy and CoreDNS to roll out.
    AwaitsAddons,
    /// It spreads the replicas that the drains have gathered.
    Spreads,
    /// After it, the hop can no longer be finished.
    ClosesTheHop,
    /// It ends a drain in place of `uncordon`, since the host is to stay out of service.
    KeepsOut,
    /// Its one job records it in the journal, so the laptop need not.
    RecordsItself,
}

/// What a step does to a host, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// Reads, or writes only what nothing uses yet. It can be dropped at any moment.
    Harmless,
    /// Changes something in use. A host that has begun one is taken to the end of its stage.
    Changes,
    /// The admin's own command or file, which may do anything to the host.
    Unknown,
    /// Takes the host, or its control plane, out of service.
    Disrupts,
}

/// The hosts of a stage that a step is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunsOn {
    AnyHost,
    Nodes,
    ControlPlanes,
}

impl RunsOn {
    pub fn includes(self, role: Role) -> bool {
        match self {
            Self::AnyHost => true,
            Self::Nodes => role != Role::Etcd,
            Self::ControlPlanes => role == Role::ControlPlane,
        }
    }
}

/// How a rerun knows whether a step is still to be done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// The cluster shows whether this goal of an upgrade has been reached.
    Goal(Goal),
    /// Only the host's journal shows it. These are a playbook's own steps, which it may name.
    Journal,
    /// It is done again whenever its host has work left in the stage.
    Repeated,
    /// As `Repeated`, but it leaves no trace in the journal.
    Unrecorded,
    /// It prepares for other work or follows it up, and the operation says when that is needed.
    Chore,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Goal {
    EtcdPatch,
    Kubeadm,
    /// The objects that `kubeadm upgrade apply` writes, with the admin's edits.
    Objects,
    /// The addons that kubeadm was kept from writing.
    Addons,
    Runtime,
    Kubelet,
    OsPackages,
    Reboot,
    Manifests,
}

pub const USUAL_GRACE: Duration = Duration::from_secs(30);
