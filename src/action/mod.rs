//! What a step is to the planner and the engine. The code that performs it is in `steps/` or in its feature's folder.

mod names;
mod planned;
mod spec;
pub mod specs;

use std::{any::Any, collections::BTreeSet, fmt, path::PathBuf, sync::Arc, time::Duration};

pub use names::{built_in_names, reserved_names};
pub use planned::PlannedStep;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
pub use spec::{Completion, Effect, Goal, Mark, Requires, RunsOn, StepSpec, USUAL_GRACE};

use crate::model::Artifact;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WaitFor {
    /// A command that exits 0, as root on the host.
    Command(String),
    /// A Deployment, DaemonSet or StatefulSet that has rolled out.
    Rollout { kind: String, namespace: String, name: String },
}

/// Everything that a step can be.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "uses", rename_all = "kebab-case")]
pub enum Action {
    Pull,
    Gate,
    Health,
    Drain,
    Uncordon,
    Ready,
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
        objects: Vec<Value>,
    },
    Wait {
        #[serde(skip)]
        until: WaitFor,
    },
    Confirm {
        message: String,
    },
    Soak {
        #[serde(skip)]
        time: Duration,
        /// The workers that earlier runs finished.
        #[serde(skip)]
        earlier: BTreeSet<String>,
        /// Ends each round of checks.
        #[serde(skip)]
        probe: Option<Bound>,
    },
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
    /// A step that a playbook names, and whose inputs only the operation can give. A plan that can run has none.
    #[serde(untagged, serialize_with = "by_name")]
    Unbound(&'static StepSpec),
    #[serde(untagged)]
    Bound(Bound),
}

/// A step with its own typed inputs and the code that takes them. `steps::Perform` makes one and runs it.
#[derive(Clone)]
pub struct Bound {
    pub spec: &'static StepSpec,
    /// Its fields in a plan's JSON.
    pub fields: Value,
    /// What a plan's text says beside its name.
    pub detail: Option<String>,
    pub step: Arc<dyn Any + Send + Sync>,
}

impl Serialize for Bound {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.fields.serialize(serializer)
    }
}

impl PartialEq for Bound {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.step, &other.step)
    }
}

impl fmt::Debug for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.fields)
    }
}

fn by_name<S: Serializer>(spec: &StepSpec, serializer: S) -> Result<S::Ok, S::Error> {
    json!({"uses": spec.name}).serialize(serializer)
}

impl Action {
    /// The built-in steps that take no settings in a playbook.
    pub const PLAIN: [Self; 15] = [
        Self::Unbound(&specs::PUSH),
        Self::Pull,
        Self::Unbound(&specs::BACKUP),
        Self::Gate,
        Self::Unbound(&specs::KUBEADM_APPLY),
        Self::Unbound(&specs::KUBEADM_NODE),
        Self::Health,
        Self::Drain,
        Self::Unbound(&specs::KUBELET),
        Self::Uncordon,
        Self::Ready,
        Self::Unbound(&specs::MANIFESTS),
        Self::Unbound(&specs::VERIFY),
        Self::CleanUp,
        Self::Reboot,
    ];

    pub fn spec(&self) -> &'static StepSpec {
        match self {
            Self::Pull => &specs::PULL,
            Self::Gate => &specs::GATE,
            Self::Health => &specs::HEALTH,
            Self::Drain => &specs::DRAIN,
            Self::Uncordon => &specs::UNCORDON,
            Self::Ready => &specs::READY,
            Self::CleanUp => &specs::CLEAN_UP,
            Self::Reboot => &specs::REBOOT,
            Self::Run { .. } => &specs::RUN,
            Self::Local { .. } => &specs::LOCAL,
            Self::Copy { .. } => &specs::COPY,
            Self::Apply { .. } => &specs::APPLY,
            Self::Wait { until: WaitFor::Command(_) } => &specs::WAIT_FOR_COMMAND,
            Self::Wait { until: WaitFor::Rollout { .. } } => &specs::WAIT_FOR_ROLLOUT,
            Self::Confirm { .. } => &specs::CONFIRM,
            Self::Soak { .. } => &specs::SOAK,
            Self::Adopt { .. } => &specs::ADOPT,
            Self::Recover { .. } => &specs::RECOVER,
            Self::Seal => &specs::SEAL,
            Self::Unbound(spec) => spec,
            Self::Bound(bound) => bound.spec,
        }
    }

    /// Whether it is this kind of step, whatever its inputs.
    pub fn is(&self, spec: &StepSpec) -> bool {
        self.spec() == spec
    }

    pub fn has(&self, mark: Mark) -> bool {
        self.spec().marks.contains(&mark)
    }

    /// The goal of an upgrade that the step reaches, if any.
    pub fn goal(&self) -> Option<Goal> {
        match self.spec().completion {
            Completion::Goal(goal) => Some(goal),
            Completion::Journal | Completion::Repeated | Completion::Unrecorded | Completion::Chore => None,
        }
    }
}
