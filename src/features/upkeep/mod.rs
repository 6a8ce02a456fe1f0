//! The inventory's `[runtime]` and `[os]`: a new containerd, the OS's updates and a reboot, in an upgrade's own drains.

pub mod checks;
mod containerd;
mod due;
mod facts;
mod settings;
mod swap;
mod updates;

pub use due::UpkeepDue;
pub use facts::{OsUpdates, RuntimeSwap, Upkeep, gather};
pub use swap::RUNTIME_SWAP;
pub use updates::{FETCH_UPDATES, OS_PACKAGES, OS_REBOOT};

use crate::{
    action::{Action, PlannedStep, StepSpec, specs},
    playbook::{PlaybookStage, PlaybookStep},
};

/// The steps that go beside the kubelet's.
pub const STEPS: [&StepSpec; 3] = [&RUNTIME_SWAP, &OS_PACKAGES, &OS_REBOOT];

/// A new kubelet may need the new runtime, so that goes first. The reboot goes last, to show that all of it boots.
pub fn add_steps(stage: &mut PlaybookStage) {
    let position = |wanted: &StepSpec| stage.steps.iter().position(|step| step.planned.action.is(wanted));
    let Some(kubelet) = position(&specs::KUBELET) else { return };
    let kubeadm = position(&specs::KUBEADM_NODE).filter(|kubeadm| Some(*kubeadm) > position(&specs::DRAIN));
    let first = kubeadm.unwrap_or(kubelet).min(kubelet);
    let last = position(&specs::UNCORDON).filter(|uncordon| *uncordon > kubelet).unwrap_or(kubelet + 1);
    let step = |spec| PlaybookStep { planned: PlannedStep::new(&stage.name, Action::Unbound(spec)), only: None };
    stage.steps.splice(last..last, [step(&OS_PACKAGES), step(&OS_REBOOT)]);
    stage.steps.insert(first, step(&RUNTIME_SWAP));
}
