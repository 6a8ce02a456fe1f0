//! What an upgrade does otherwise when it finishes a trial.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Hop, needs::Needs};
use crate::{
    action::Goal,
    facts::{EMULATION_FLAG, Emulation, command, flag_name},
    model::{Host, Next},
    plan::{FleetState, Plan, Review},
};

/// Whether the plan takes the first API server out of a trial's emulation.
pub fn is_point_of_no_return(state: &FleetState, plan: &Plan) -> bool {
    let survey = state.survey;
    let runs_kubeadm = plan.steps().any(|(_, step)| step.action.goal() == Some(Goal::Kubeadm));
    let trial = survey.trial().filter(|version| runs_kubeadm && Some(*version) == plan.target);
    trial.is_some_and(|version| !matches!(survey.emulation(version), Emulation::Ended(_)))
}

pub fn check(review: &mut Review<Hop>) {
    let Some(trial) = review.state.survey.trial() else { return };
    if review.facts.target != Some(trial) {
        let fix = format!("finish it with `upkeel upgrade --to {trial}`, or undo it with `upkeel rollback`");
        review.then(Next::Unknown).block(None, format!("{trial} is on trial"), fix);
    } else if is_point_of_no_return(review.state, review.plan) {
        let message = format!(
            "this finishes the trial of {trial}, and is the point of no return: \
             once an API server has run without the emulation, a rollback must restore etcd"
        );
        review.warn(None, message, "to go back instead and keep etcd's data, run `upkeel rollback`");
    }
}

impl Needs<'_> {
    fn finishes_a_trial(&self) -> bool {
        self.hop.target.is_some() && self.survey.trial() == self.hop.target
    }

    /// A live manifest as it counts for hand edits. A trial's flag is none.
    pub fn apart_from_trial(&self, host: &str, pod: &Value) -> Value {
        // A later hop is planned from facts in which the trial is over, and from the manifests as they are now.
        let has_one =
            self.survey.host(host).is_some_and(|facts| facts.trial().is_some() || facts.trial_record.is_some());
        if has_one { without_emulation(pod) } else { pod.clone() }
    }

    /// Whether a trial has left etcd's data as the old release's.
    pub fn trial_has_kept_the_data(&self) -> bool {
        self.finishes_a_trial()
            && self.control_planes().all(|(_, facts)| facts.trial().is_none() || facts.trial_record.is_some())
            && self.hop.target.is_some_and(|target| self.survey.emulation(target) == Emulation::Unbroken)
    }

    /// All that kubeadm has yet to run on, but the last.
    pub fn too_early_for_addons(&self) -> BTreeSet<String> {
        let is_left = |host: &&Host| self.finishes_a_trial() && self.old_control_planes.contains(host.name.as_str());
        let mut hosts: Vec<&Host> = self.options.inventory.control_planes().filter(is_left).collect();
        hosts.pop();
        hosts.into_iter().map(|host| host.name.clone()).collect()
    }
}

fn without_emulation(pod: &Value) -> Value {
    let words: Vec<String> = command(pod).into_iter().filter(|word| flag_name(word) != EMULATION_FLAG).collect();
    let mut pod = pod.clone();
    if let Some(Value::Object(container)) = pod.pointer_mut("/spec/containers/0") {
        container.remove("args");
        container.insert("command".into(), words.into());
    }
    pod
}
