//! Upgrades the cluster, in one hop for each minor release on the way.

mod added_stages;
pub(super) mod after_trial;
mod brief;
mod certificates;
mod changes;
pub mod checks;
mod edits;
mod etcd_patch;
mod foresight;
mod gates;
mod gather;
mod inspector;
mod kubeadm_inputs;
mod needs;
mod object_edits;
mod one_restart;
mod proxy_settings;
pub mod push;
mod read_objects;
mod rehearsed;
mod release_images;
mod releases;
mod render_objects;
pub mod route;
mod stages;
pub mod steps;
mod supplies;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::BTreeSet;

pub use etcd_patch::image_for_bundle as etcd_patch_image;
use foresight::Foreseen;
pub use gather::Gatherer;
pub use needs::Needs;
pub use releases::RELEASES;
pub use stages::plan;

use crate::{
    action::Goal,
    bundle::{Bundle, runtime::RuntimeFile},
    facts::Survey,
    features::upkeep::{self, Upkeep},
    inventory::Inventory,
    model::{InputError, Version, upgrade_journal},
    plan::{Brief, Check, FleetState, Options, Plan},
    playbook::Playbook,
    run::{Ending, Operation, Phase, Planned, Surveyor},
};

#[derive(Clone)]
pub struct Upgrade {
    /// With none, the cluster stays at its version and only the hosts are updated.
    pub to: Option<Version>,
    pub playbook: Playbook,
    /// With none, releases are downloaded.
    pub bundles: Vec<Bundle>,
    /// All that they have under `runtime/`.
    pub runtime: Vec<RuntimeFile>,
    pub rehearsing: Rehearsing,
    /// The hops that are left of a route that the admin has agreed to. It is empty until the first has run.
    agreed: Vec<Version>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rehearsing {
    #[default]
    Never,
    /// Unless the same was rehearsed recently.
    IfNeeded,
    Always,
}

/// What one hop is planned from, beyond the survey.
#[derive(Clone, Default)]
pub struct Hop {
    /// `None` for a bundle whose kubeadm could not be asked.
    pub target: Option<Version>,
    pub playbook: Playbook,
    pub bundle: Bundle,
    /// The bundle is about to be downloaded, with whatever the hosts need.
    pub downloads: bool,
    /// The kubelet settings that the admin's patches set.
    pub patched_kubelet_settings: BTreeSet<String>,
    /// The control planes that have this hop's backup, while the laptop lacks the copy that it should have.
    pub uncopied_backups: BTreeSet<String>,
    /// Only the first hop rehearses, and it does so for them all.
    pub rehearsing: Rehearsing,
    /// The version that the whole command is to reach.
    pub destination: Option<Version>,
    /// The hops after it.
    pub later: Vec<Foreseen>,
    /// The target of the hop after it.
    pub next: Option<Version>,
    /// There is none for work that only stages a release.
    pub upkeep: Option<Upkeep>,
}

impl Hop {
    pub fn new(target: Option<Version>, playbook: Playbook, bundle: Bundle) -> Self {
        let patched_kubelet_settings = bundle.patches.kubelet_settings();
        Self { target, playbook, bundle, patched_kubelet_settings, ..Self::default() }
    }

    pub fn journal(&self) -> String {
        self.target.map_or("upgrade".into(), upgrade_journal)
    }
}

/// The bundle with the inventory's patches added to its own.
pub fn with_patches(mut bundle: Bundle, inventory: &Inventory) -> Result<Bundle, InputError> {
    if let Some(folder) = &inventory.kubeadm.patches {
        bundle.patches.add_folder(folder)?;
    }
    Ok(bundle)
}

fn updates_hosts(plan: &Plan) -> bool {
    plan.hosts_with(|action| upkeep::STEPS.contains(&action.spec())).next().is_some()
}

fn moves_kubernetes(plan: &Plan) -> bool {
    plan.hosts_with(|action| matches!(action.goal(), Some(Goal::Kubeadm | Goal::Kubelet))).next().is_some()
}

impl Upgrade {
    pub fn new(to: Option<Version>, playbook: Playbook, bundles: Vec<Bundle>) -> Self {
        Self { to, playbook, bundles, runtime: vec![], rehearsing: Rehearsing::IfNeeded, agreed: vec![] }
    }

    pub fn with_runtime(self, runtime: Vec<RuntimeFile>) -> Self {
        Self { runtime, ..self }
    }

    pub fn rehearsing(self, rehearsing: Rehearsing) -> Self {
        Self { rehearsing, ..self }
    }
}

impl Operation for Upgrade {
    type Facts = Hop;

    fn journal(&self, hop: &Hop) -> String {
        hop.journal()
    }

    fn target(&self) -> Option<Version> {
        self.to
    }

    fn playbook(&self) -> Option<&Playbook> {
        Some(&self.playbook)
    }

    async fn gather(&self, surveyor: &Surveyor<'_>, survey: &mut Survey) -> Result<Hop, InputError> {
        let now = survey.clone();
        let gatherer =
            Gatherer { surveyor, now: &now, playbook: &self.playbook, bundles: &self.bundles, runtime: &self.runtime };
        let target = self.to.or_else(|| now.cluster.as_ref().ok()?.configured);
        let hop = match (self.agreed.first(), target) {
            (Some(this), _) => gatherer.hop(*this, self.agreed.get(1).copied(), survey).await?,
            (None, Some(target)) => {
                Hop { rehearsing: self.rehearsing, ..foresight::first_hop(&gatherer, target, survey).await? }
            }
            (None, None) => gatherer.artifacts(None, None, survey).await?,
        };
        Ok(Hop { destination: self.to, ..hop })
    }

    fn plan(&self, state: &FleetState, hop: &Hop) -> Plan {
        plan(state, hop)
    }

    fn checks(&self) -> Vec<Check<Hop>> {
        checks::all()
    }

    fn brief(&self, state: &FleetState, hop: &Hop, plan: &Plan) -> Option<Brief> {
        brief::of(state, hop, plan).filter(|_| self.agreed.is_empty())
    }

    fn question(&self, options: &Options, planned: &Planned<Hop>) -> Option<String> {
        let cluster = &options.inventory.name;
        let plan = &planned.plan;
        let target = plan.last_hop().target.map(String::from).unwrap_or_default();
        let hosts = if updates_hosts(plan) { ", and update its hosts" } else { "" };
        let state = FleetState::new(options, &planned.survey, planned.facts.journal(), true);
        match plan.later.len() {
            _ if !self.agreed.is_empty() => None,
            _ if after_trial::is_point_of_no_return(&state, plan) => Some(format!(
                "This is the point of no return. Finish the trial, and upgrade {cluster} to {target}{hosts}?"
            )),
            0 if updates_hosts(plan) && !moves_kubernetes(plan) => Some(format!("Update the hosts of {cluster}?")),
            0 => Some(format!("Upgrade {cluster} to {target}{hosts}?")),
            later => Some(format!("Upgrade {cluster} to {target}, in {} hops{hosts}?", later + 1)),
        }
    }

    fn next_phase(&self, options: &Options, done: &Planned<Hop>) -> Option<Phase<Self>> {
        let agreed: Vec<Version> = match self.agreed.split_first() {
            Some((_, rest)) => rest.to_vec(),
            None => done.plan.later.iter().filter_map(|hop| hop.target).collect(),
        };
        let next = *agreed.first()?;
        let reached = done.plan.target?;
        let cluster = &options.inventory.name;
        Some(Phase {
            operation: Self { agreed, ..self.clone() },
            notice: Some(format!("the hop to {reached} is done; next is {next}")),
            if_blocked: Ending::failed(format!("{cluster} has reached {reached}, and the hop to {next} is blocked.")),
        })
    }

    fn summary(&self, options: &Options, done: &Planned<Hop>, _: Option<&Hop>) -> Ending {
        let cluster = &options.inventory.name;
        let target = done.plan.target.map(String::from).unwrap_or_default();
        let message = if !done.plan.unfinished.is_empty() {
            format!("The selected hosts of {cluster} are as near to {target} as they can go.")
        } else if done.plan.stages.is_empty() {
            format!("{cluster} is at {target} already; nothing was changed.")
        } else if updates_hosts(&done.plan) {
            format!("{cluster} is at {target}, and its hosts are updated.")
        } else {
            format!("{cluster} is at {target}.")
        };
        Ending { unfinished: done.plan.unfinished.clone(), ..Ending::done(message) }
    }
}
