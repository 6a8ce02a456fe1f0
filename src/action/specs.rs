//! The specs of the steps that a playbook can name, and of those that the planner itself adds.

use std::time::Duration;

use super::{Completion, Effect, Goal, Mark, Requires, RunsOn, StepSpec, USUAL_GRACE};

/// It covers one of kubeadm's own five-minute waits, and the rollback after it.
const KUBEADM_GRACE: Duration = Duration::from_mins(6);

pub const PUSH: StepSpec = StepSpec {
    name: "push",
    effect: Effect::Harmless,
    usual_time: Duration::from_mins(1),
    timeout: Duration::from_mins(60),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    requires: Requires::ApiAndTarget,
    completion: Completion::Chore,
    marks: &[Mark::Lengthy],
};

pub const PULL: StepSpec = StepSpec { name: "pull", timeout: Duration::from_mins(30), ..PUSH };

pub const BACKUP: StepSpec = StepSpec {
    name: "backup",
    effect: Effect::Harmless,
    usual_time: Duration::from_secs(30),
    timeout: Duration::from_mins(15),
    grace: USUAL_GRACE,
    runs_on: RunsOn::ControlPlanes,
    requires: Requires::ApiAndTarget,
    completion: Completion::Chore,
    marks: &[Mark::BacksUp],
};

pub const GATE: StepSpec = StepSpec {
    name: "gate",
    effect: Effect::Harmless,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    requires: Requires::Api,
    completion: Completion::Unrecorded,
    marks: &[],
};

pub const KUBEADM_APPLY: StepSpec = StepSpec {
    name: "kubeadm-apply",
    effect: Effect::Disrupts,
    usual_time: Duration::from_mins(3),
    timeout: Duration::from_mins(20),
    grace: KUBEADM_GRACE,
    runs_on: RunsOn::Nodes,
    requires: Requires::ApiAndTarget,
    completion: Completion::Goal(Goal::Kubeadm),
    marks: &[Mark::RestartsControlPlane],
};

pub const KUBEADM_NODE: StepSpec =
    StepSpec { name: "kubeadm-node", usual_time: Duration::from_mins(1), ..KUBEADM_APPLY };

pub const HEALTH: StepSpec = StepSpec {
    name: "health",
    effect: Effect::Harmless,
    timeout: Duration::from_mins(5),
    runs_on: RunsOn::ControlPlanes,
    ..READY
};

pub const DRAIN: StepSpec =
    StepSpec { name: "drain", effect: Effect::Disrupts, usual_time: Duration::from_mins(1), ..READY };

pub const KUBELET: StepSpec = StepSpec {
    name: "kubelet",
    effect: Effect::Disrupts,
    usual_time: Duration::from_secs(15),
    timeout: Duration::from_mins(5),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    requires: Requires::ApiAndTarget,
    completion: Completion::Goal(Goal::Kubelet),
    marks: &[],
};

pub const UNCORDON: StepSpec = StepSpec {
    name: "uncordon",
    effect: Effect::Changes,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(2),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    requires: Requires::Api,
    completion: Completion::Repeated,
    marks: &[],
};

pub const READY: StepSpec = StepSpec {
    name: "ready",
    effect: Effect::Harmless,
    usual_time: Duration::from_secs(30),
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    requires: Requires::Api,
    completion: Completion::Repeated,
    marks: &[],
};

pub const MANIFESTS: StepSpec = StepSpec {
    name: "manifests",
    effect: Effect::Changes,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    requires: Requires::ApiAndTarget,
    completion: Completion::Goal(Goal::Manifests),
    marks: &[],
};

pub const VERIFY: StepSpec = StepSpec {
    name: "verify",
    effect: Effect::Harmless,
    usual_time: Duration::from_secs(15),
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    requires: Requires::ApiAndTarget,
    completion: Completion::Chore,
    marks: &[Mark::AwaitsAddons],
};

pub const CLEAN_UP: StepSpec = StepSpec {
    name: "clean-up",
    effect: Effect::Harmless,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(2),
    grace: USUAL_GRACE,
    runs_on: RunsOn::AnyHost,
    requires: Requires::Nothing,
    completion: Completion::Chore,
    marks: &[],
};

pub const REBOOT: StepSpec = StepSpec {
    name: "reboot",
    effect: Effect::Disrupts,
    usual_time: Duration::from_mins(5),
    timeout: Duration::from_mins(20),
    grace: USUAL_GRACE,
    runs_on: RunsOn::AnyHost,
    requires: Requires::Api,
    completion: Completion::Journal,
    marks: &[Mark::Reboots],
};

pub const RUN: StepSpec = StepSpec {
    name: "run",
    effect: Effect::Unknown,
    usual_time: Duration::from_mins(1),
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::AnyHost,
    requires: Requires::Nothing,
    completion: Completion::Journal,
    marks: &[Mark::RecordsItself],
};

pub const LOCAL: StepSpec = StepSpec {
    name: "local",
    effect: Effect::Changes,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::AnyHost,
    requires: Requires::Nothing,
    completion: Completion::Journal,
    marks: &[],
};

pub const COPY: StepSpec = StepSpec { name: "copy", effect: Effect::Unknown, ..LOCAL };

pub const APPLY: StepSpec = StepSpec { name: "apply", requires: Requires::Api, ..LOCAL };

pub const WAIT_FOR_COMMAND: StepSpec = StepSpec {
    name: "wait",
    effect: Effect::Harmless,
    usual_time: Duration::from_mins(1),
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::AnyHost,
    requires: Requires::Nothing,
    completion: Completion::Journal,
    marks: &[],
};

pub const WAIT_FOR_ROLLOUT: StepSpec = StepSpec { requires: Requires::Api, ..WAIT_FOR_COMMAND };

pub const CONFIRM: StepSpec = StepSpec {
    name: "confirm",
    effect: Effect::Harmless,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_hours(24),
    ..WAIT_FOR_COMMAND
};

/// Its timeout comes on top of the soak's own time.
pub const SOAK: StepSpec = StepSpec {
    name: "canary-soak",
    effect: Effect::Harmless,
    usual_time: Duration::from_secs(15),
    timeout: Duration::from_mins(10),
    grace: Duration::from_secs(45),
    runs_on: RunsOn::Nodes,
    requires: Requires::Api,
    completion: Completion::Unrecorded,
    marks: &[],
};

pub const ADOPT: StepSpec = StepSpec {
    name: "adopt",
    effect: Effect::Changes,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_hours(24),
    grace: USUAL_GRACE,
    runs_on: RunsOn::AnyHost,
    requires: Requires::Nothing,
    completion: Completion::Unrecorded,
    marks: &[],
};

pub const RECOVER: StepSpec = StepSpec { name: "recover", timeout: Duration::from_mins(5), ..ADOPT };

pub const SEAL: StepSpec = StepSpec { name: "seal", ..CLEAN_UP };
