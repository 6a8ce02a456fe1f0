//! The specs of the steps that a playbook can name, and of those that the planner itself adds.

use std::time::Duration;

use super::{Completion, Effect, Goal, Mark, RunsOn, StepSpec, USUAL_GRACE};

/// It covers one of kubeadm's own five-minute waits, and the rollback after it.
const KUBEADM_GRACE: Duration = Duration::from_mins(6);

pub const PUSH: StepSpec = StepSpec {
    name: "push",
    effect: Effect::Harmless,
    usual_time: Duration::from_mins(1),
    timeout: Duration::from_mins(60),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: true,
    completion: Completion::Chore,
    records_itself: false,
    marks: &[Mark::Lengthy],
};

pub const PULL: StepSpec = StepSpec {
    name: "pull",
    effect: Effect::Harmless,
    usual_time: Duration::from_mins(1),
    timeout: Duration::from_mins(30),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: true,
    completion: Completion::Chore,
    records_itself: false,
    marks: &[Mark::Lengthy],
};

pub const BACKUP: StepSpec = StepSpec {
    name: "backup",
    effect: Effect::Harmless,
    usual_time: Duration::from_secs(30),
    timeout: Duration::from_mins(15),
    grace: USUAL_GRACE,
    runs_on: RunsOn::ControlPlanes,
    needs_api: true,
    needs_target: true,
    completion: Completion::Chore,
    records_itself: false,
    marks: &[Mark::BacksUp],
};

pub const GATE: StepSpec = StepSpec {
    name: "gate",
    effect: Effect::Harmless,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: false,
    completion: Completion::Unrecorded,
    records_itself: false,
    marks: &[],
};

pub const KUBEADM_APPLY: StepSpec = StepSpec {
    name: "kubeadm-apply",
    effect: Effect::Disrupts,
    usual_time: Duration::from_mins(3),
    timeout: Duration::from_mins(20),
    grace: KUBEADM_GRACE,
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: true,
    completion: Completion::Goal(Goal::Kubeadm),
    records_itself: false,
    marks: &[Mark::RestartsControlPlane],
};

pub const KUBEADM_NODE: StepSpec = StepSpec {
    name: "kubeadm-node",
    effect: Effect::Disrupts,
    usual_time: Duration::from_mins(1),
    timeout: Duration::from_mins(20),
    grace: KUBEADM_GRACE,
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: true,
    completion: Completion::Goal(Goal::Kubeadm),
    records_itself: false,
    marks: &[Mark::RestartsControlPlane],
};

pub const HEALTH: StepSpec = StepSpec {
    name: "health",
    effect: Effect::Harmless,
    usual_time: Duration::from_secs(30),
    timeout: Duration::from_mins(5),
    grace: USUAL_GRACE,
    runs_on: RunsOn::ControlPlanes,
    needs_api: true,
    needs_target: false,
    completion: Completion::Repeated,
    records_itself: false,
    marks: &[],
};

pub const DRAIN: StepSpec = StepSpec {
    name: "drain",
    effect: Effect::Disrupts,
    usual_time: Duration::from_mins(1),
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: false,
    completion: Completion::Repeated,
    records_itself: false,
    marks: &[],
};

pub const KUBELET: StepSpec = StepSpec {
    name: "kubelet",
    effect: Effect::Disrupts,
    usual_time: Duration::from_secs(15),
    timeout: Duration::from_mins(5),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: true,
    completion: Completion::Goal(Goal::Kubelet),
    records_itself: false,
    marks: &[],
};

pub const UNCORDON: StepSpec = StepSpec {
    name: "uncordon",
    effect: Effect::Changes,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(2),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: false,
    completion: Completion::Repeated,
    records_itself: false,
    marks: &[],
};

pub const READY: StepSpec = StepSpec {
    name: "ready",
    effect: Effect::Harmless,
    usual_time: Duration::from_secs(30),
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: false,
    completion: Completion::Repeated,
    records_itself: false,
    marks: &[],
};

pub const MANIFESTS: StepSpec = StepSpec {
    name: "manifests",
    effect: Effect::Changes,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: true,
    completion: Completion::Goal(Goal::Manifests),
    records_itself: false,
    marks: &[],
};

pub const VERIFY: StepSpec = StepSpec {
    name: "verify",
    effect: Effect::Harmless,
    usual_time: Duration::from_secs(15),
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: true,
    completion: Completion::Chore,
    records_itself: false,
    marks: &[Mark::AwaitsAddons],
};

pub const CLEAN_UP: StepSpec = StepSpec {
    name: "clean-up",
    effect: Effect::Harmless,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(2),
    grace: USUAL_GRACE,
    runs_on: RunsOn::AnyHost,
    needs_api: false,
    needs_target: false,
    completion: Completion::Chore,
    records_itself: false,
    marks: &[],
};

pub const REBOOT: StepSpec = StepSpec {
    name: "reboot",
    effect: Effect::Disrupts,
    usual_time: Duration::from_mins(5),
    timeout: Duration::from_mins(20),
    grace: USUAL_GRACE,
    runs_on: RunsOn::AnyHost,
    needs_api: true,
    needs_target: false,
    completion: Completion::Journal,
    records_itself: false,
    marks: &[Mark::Reboots],
};

pub const RUN: StepSpec = StepSpec {
    name: "run",
    effect: Effect::Unknown,
    usual_time: Duration::from_mins(1),
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::AnyHost,
    needs_api: false,
    needs_target: false,
    completion: Completion::Journal,
    records_itself: true,
    marks: &[],
};

pub const LOCAL: StepSpec = StepSpec {
    name: "local",
    effect: Effect::Changes,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::AnyHost,
    needs_api: false,
    needs_target: false,
    completion: Completion::Journal,
    records_itself: false,
    marks: &[],
};

pub const COPY: StepSpec = StepSpec {
    name: "copy",
    effect: Effect::Unknown,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::AnyHost,
    needs_api: false,
    needs_target: false,
    completion: Completion::Journal,
    records_itself: false,
    marks: &[],
};

pub const APPLY: StepSpec = StepSpec {
    name: "apply",
    effect: Effect::Changes,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::AnyHost,
    needs_api: true,
    needs_target: false,
    completion: Completion::Journal,
    records_itself: false,
    marks: &[],
};

pub const WAIT_FOR_COMMAND: StepSpec = StepSpec {
    name: "wait",
    effect: Effect::Harmless,
    usual_time: Duration::from_mins(1),
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::AnyHost,
    needs_api: false,
    needs_target: false,
    completion: Completion::Journal,
    records_itself: false,
    marks: &[],
};

pub const WAIT_FOR_ROLLOUT: StepSpec = StepSpec {
    name: "wait",
    effect: Effect::Harmless,
    usual_time: Duration::from_mins(1),
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::AnyHost,
    needs_api: true,
    needs_target: false,
    completion: Completion::Journal,
    records_itself: false,
    marks: &[],
};

pub const CONFIRM: StepSpec = StepSpec {
    name: "confirm",
    effect: Effect::Harmless,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_hours(24),
    grace: USUAL_GRACE,
    runs_on: RunsOn::AnyHost,
    needs_api: false,
    needs_target: false,
    completion: Completion::Journal,
    records_itself: false,
    marks: &[],
};

/// Its timeout comes on top of the soak's own time.
pub const SOAK: StepSpec = StepSpec {
    name: "canary-soak",
    effect: Effect::Harmless,
    usual_time: Duration::from_secs(15),
    timeout: Duration::from_mins(10),
    grace: Duration::from_secs(45),
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: false,
    completion: Completion::Unrecorded,
    records_itself: false,
    marks: &[],
};

pub const ADOPT: StepSpec = StepSpec {
    name: "adopt",
    effect: Effect::Changes,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_hours(24),
    grace: USUAL_GRACE,
    runs_on: RunsOn::AnyHost,
    needs_api: false,
    needs_target: false,
    completion: Completion::Unrecorded,
    records_itself: false,
    marks: &[],
};

pub const RECOVER: StepSpec = StepSpec {
    name: "recover",
    effect: Effect::Changes,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(5),
    grace: USUAL_GRACE,
    runs_on: RunsOn::AnyHost,
    needs_api: false,
    needs_target: false,
    completion: Completion::Unrecorded,
    records_itself: false,
    marks: &[],
};

pub const SEAL: StepSpec = StepSpec {
    name: "seal",
    effect: Effect::Harmless,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(2),
    grace: USUAL_GRACE,
    runs_on: RunsOn::AnyHost,
    needs_api: false,
    needs_target: false,
    completion: Completion::Chore,
    records_itself: false,
    marks: &[],
};
