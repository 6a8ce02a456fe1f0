//! Stages the binaries and images of each bundle in turn, ahead of an upgrade.

use std::collections::BTreeSet;

use super::Hop;
use crate::{
    bundle::Bundle,
    facts::Survey,
    features::upgrade,
    model::InputError,
    plan::{Check, FleetState, Options, Plan},
    playbook::Playbook,
    run::{Ending, Operation, Phase, Planned, Surveyor},
};

pub struct StageBundles {
    /// The upgrade's first stage.
    playbook: Playbook,
    /// This phase stages the first of these.
    bundles: Vec<Bundle>,
}

impl StageBundles {
    pub fn new(bundles: Vec<Bundle>) -> Result<Self, InputError> {
        let mut playbook = Playbook::upgrade()?;
        playbook.stages.retain(|stage| stage.name == "push");
        Ok(Self { playbook, bundles })
    }
}

impl Operation for StageBundles {
    type Facts = Hop;

    fn journal(&self, hop: &Hop) -> String {
        hop.journal()
    }

    fn playbook(&self) -> Option<&Playbook> {
        Some(&self.playbook)
    }

    /// The bundle's own kubeadm says which version it is.
    async fn gather(&self, surveyor: &Surveyor<'_>, survey: &mut Survey) -> Result<Hop, InputError> {
        let now = survey.clone();
        let bundles = self.bundles.get(..1).unwrap_or_default();
        upgrade::Gatherer { surveyor, now: &now, playbook: &self.playbook, bundles, runtime: &[] }
            .artifacts(None, None, survey)
            .await
    }

    fn plan(&self, state: &FleetState, hop: &Hop) -> Plan {
        // The upgrade is still to come, so no host's journal or staged files go.
        Plan { finishing: BTreeSet::new(), ..upgrade::plan(state, hop) }
    }

    fn checks(&self) -> Vec<Check<Hop>> {
        upgrade::checks::of_artifacts()
    }

    fn question(&self, _: &Options, _: &Planned<Hop>) -> Option<String> {
        None
    }

    fn next_phase(&self, _: &Options, _: &Planned<Hop>) -> Option<Phase<Self>> {
        let rest = self.bundles.get(1..).filter(|rest| !rest.is_empty())?;
        let operation = Self { playbook: self.playbook.clone(), bundles: rest.to_vec() };
        Some(Phase {
            operation,
            notice: None,
            if_blocked: Ending::blocked("Blocked; the bundles before this one are staged."),
        })
    }

    fn summary(&self, options: &Options, done: &Planned<Hop>, _: Option<&Hop>) -> Ending {
        let version = done.plan.target.map_or("The bundle".into(), String::from);
        Ending::done(format!("{version} is staged on {}.", options.inventory.name))
    }
}
