//! The plan of one hop: its playbook, less what the cluster shows to be done.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Hop, added_stages, changes,
    needs::Needs,
    one_restart::KubeletsServer,
    steps::{self, ApplyManifests, PatchEtcd, SwapKubectl, SwapKubelet, Verify, WriteObjects},
};
use crate::{
    action::{Action, Completion, Goal, PlannedStep, StepSpec, specs},
    facts::{ApiServer, hop_name},
    features::{
        probe::{self, Moment, Probe},
        rehearsal,
        spread::{self, RestoreSpread},
        upkeep,
    },
    inventory::Reboot,
    model::{Contents, Host},
    plan::{
        FleetState, Plan, PlanBuilder, Stance,
        playbook::{self, Remaining},
    },
    playbook::{Playbook, PlaybookStage},
    steps::{Perform, Push, TakeBackup, backup},
};

struct RemainingWork<'a> {
    needs: &'a Needs<'a>,
    pushes: BTreeMap<String, Contents>,
    pulls: BTreeMap<String, Vec<String>>,
    /// The selected hosts that this plan takes to the target.
    finishing: BTreeSet<String>,
    /// Whether a selected host has some part of Kubernetes to be upgraded.
    moves_kubernetes: bool,
    /// Whether a selected host has that, or its runtime or its OS.
    upgrading: bool,
    /// Whether there is anything at all to do, so that the chores are worth doing.
    active: bool,
    /// Whether the playbook has stages that only the journals can show to be done, and journals can be sealed.
    sealing: bool,
    /// An earlier run reached a host that this plan finishes, and stopped before the seal.
    open: bool,
}

pub fn plan(state: &FleetState, hop: &Hop) -> Plan {
    let needs = &Needs::new(state, hop);
    let unfinished = unfinished(needs);
    let remaining = RemainingWork::new(needs, &unfinished);
    let mut builder = PlanBuilder::new(state, Stance::Careful);
    playbook::add_stages(&mut builder, &added_stages::playbook(needs), &remaining);
    if let Some(prober) = needs.prober() {
        builder.probe_after_canaries(prober, &Probe(Moment::Midway).bound());
    }
    let mut plan = Plan {
        target: hop.target,
        images: state.survey.images().to_vec(),
        pushes: remaining.pushes,
        pulls: remaining.pulls,
        finishing: remaining.finishing,
        unfinished,

        uses_api: true,
        bundle: hop.bundle.clone(),
        later: hop.later.iter().map(|hop| hop.plan.clone()).collect(),
        other_files: hop.upkeep.iter().flat_map(|upkeep| upkeep.offered.clone()).collect(),
        ..builder.finish()
    };

    plan.changes = changes::of(needs, &plan);
    plan
}

/// The stages that reach no goal, and have steps of the admin's own.
pub fn own_stages(playbook: &Playbook) -> impl Iterator<Item = &PlaybookStage> {
    playbook.stages.iter().filter(|stage| {
        let actions = || stage.steps.iter().map(|step| &step.planned.action);
        actions().all(|action| action.goal().is_none())
            && actions().any(|action| action.spec().completion == Completion::Journal)
    })
}

impl<'a> RemainingWork<'a> {
    fn new(needs: &'a Needs<'a>, unfinished: &[String]) -> Self {
        let finishing = &BTreeSet::from_iter(needs.selected().map(|host| host.name.clone()))
            - &unfinished.iter().cloned().collect();
        let has_a_goal = |host: &Host| {
            let goals = [Goal::Kubeadm, Goal::Objects, Goal::Addons, Goal::Kubelet, Goal::Manifests];
            needs.kubectl(host) || goals.into_iter().any(|goal| is_due(needs, host, goal))
        };
        let has_leftovers = |host: &Host| {
            let jobs = needs.survey.host(&host.name).is_some_and(|facts| facts.jobs.iter().any(|job| job.locked));
            jobs || needs.is_drained(host) || (!needs.journal(host).is_empty() && !needs.anything(host))
        };
        let is_open = |host: &Host| {
            let journal = needs.journal(host);
            finishing.contains(&host.name) && !journal.is_empty() && !playbook::is_sealed(journal)
        };
        let moves_kubernetes = needs.selected().any(has_a_goal);
        let upgrading = moves_kubernetes || needs.selected().any(|host| needs.upkeep.anything(host));
        // Only the journals show which hosts have been rebooted.
        let is_journaled =
            own_stages(&needs.hop.playbook).next().is_some() || needs.options.inventory.os.reboot == Reboot::Always;
        let mut remaining = Self {
            needs,
            pushes: BTreeMap::new(),
            pulls: BTreeMap::new(),
            moves_kubernetes,
            upgrading,
            active: upgrading || needs.selected().any(has_leftovers),
            sealing: is_journaled && playbook::can_be_sealed(&needs.hop.playbook),
            open: needs.selected().any(is_open),
            finishing,
        };
        if moves_kubernetes {
            remaining.find_supplies();
        }
        remaining
    }

    /// Work that goes on after a pause, or that is no hop, has no fresh backup otherwise. A repair does not wait for one.
    fn snapshot_is_due(&self, host: &Host) -> bool {
        let needs = self.needs;
        needs.api_server_is_ready(host)
            && (needs.has_backup(host) || !self.moves_kubernetes)
            && !(needs.is_resumed() && needs.any_host_is_half_done())
    }

    fn find_supplies(&mut self) {
        let needs = self.needs;
        for (host, facts) in needs.nodes() {
            let lacks = needs.lacks(host, facts);
            if needs.options.inventory.sources.pull {
                let pulls = needs.unsupplied_images(host, facts, &lacks);
                if !pulls.is_empty() {
                    self.pulls.insert(host.name.clone(), pulls);
                }
            }
            if needs.upgrades(host) || lacks.files().next().is_some() {
                self.pushes.insert(host.name.clone(), lacks);
            }
        }
    }
}

impl Remaining for RemainingWork<'_> {
    fn rearranged(&self, playbook: &Playbook, stage: &PlaybookStage, host: &Host) -> Option<Vec<PlannedStep>> {
        let needs = self.needs;
        let passes = needs.one_pass.get(host.name.as_str()).and_then(|_| needs.passes(playbook, host))?;
        if stage.name == passes.first.name {
            return Some(passes.joined(needs, host));
        }
        (stage.name == passes.second.name).then(Vec::new)
    }

    fn goal_is_due(&self, host: &Host, goal: Goal) -> bool {
        is_due(self.needs, host, goal)
    }

    fn chore_is_due(&self, host: &Host, chore: &Action) -> bool {
        let pushed = self.pushes.contains_key(&host.name);
        let pulls = self.pulls.contains_key(&host.name);
        // Every control plane, whatever the limit: the backup is of the cluster.
        let backed_up = self.moves_kubernetes && host.is_control_plane() && self.needs.backup_is_due(host);
        let snapshot = self.upgrading && self.snapshot_is_due(host);
        let is = |chosen: Option<&Host>| chosen.is_some_and(|chosen| chosen.name == host.name);
        match *chore.spec() {
            rehearsal::SPEC => self.upgrading && is(self.needs.rehearser()),
            steps::TRY_KUBELET => self.needs.kubelets_to_try(host).is_some(),
            probe::SPEC => {
                let is_the_last = matches!(chore.inputs(), Some(Probe(Moment::End)));
                let is_wanted = if is_the_last { self.active } else { self.upgrading };
                is_wanted && is(self.needs.prober())
            }
            spread::RESTORE => {
                let needs = self.needs;
                self.active
                    && !needs.options.no_drain
                    && is(needs.prober())
                    && !needs.concentrations_before().is_empty()
            }
            specs::PUSH => pushed,
            specs::PULL => pulls,
            specs::BACKUP => backed_up,
            backup::SNAPSHOT => snapshot,
            upkeep::FETCH_UPDATES => {
                self.needs.is_selected(host) && (self.needs.upkeep.runtime(host) || self.needs.upkeep.os_packages(host))
            }
            specs::VERIFY => self.active && self.finishing.contains(&host.name) && !self.needs.sits_out(host),
            _ => self.active && (self.needs.is_selected(host) || pushed || pulls || backed_up || snapshot),
        }
    }

    fn wants_other_stages(&self, host: &Host) -> bool {
        self.upgrading || !self.needs.journal(host).is_empty() || (self.sealing && self.open)
    }

    fn bind(&self, host: &Host, spec: &'static StepSpec) -> Option<Action> {
        let needs = self.needs;
        let hop = needs.hop;
        Some(match *spec {
            rehearsal::SPEC => needs.rehearsal(host)?.action(),
            steps::TRY_KUBELET => needs.kubelets_to_try(host)?.action(),
            specs::PUSH => Push { patches: needs.patches(&host.name), further_image: needs.etcd_patch() }.action(),
            specs::BACKUP => {
                let is_retaken = needs.retakes_backups();
                TakeBackup::BeforeHop { hop: hop.target?, destination: hop.destination, is_retaken }.action()
            }
            steps::PATCH_ETCD => PatchEtcd { hop: hop.target?, image: needs.etcd_patch()? }.action(),
            specs::KUBEADM_APPLY => needs.kubeadm_step(&host.name, true)?.action(),
            specs::KUBEADM_NODE => needs.kubeadm_step(&host.name, false)?.action(),
            steps::WRITE_OBJECTS => WriteObjects { spec, rewrites: needs.objects.others(needs.applies()) }.action(),
            steps::WRITE_ADDONS => WriteObjects { spec, rewrites: needs.objects.addons() }.action(),
            specs::KUBELET => {
                let has_own_server =
                    host.is_control_plane() && needs.kubelets_server(&host.name) != KubeletsServer::Any;
                SwapKubelet { target: hop.target?, has_own_server }.action()
            }
            spread::RESTORE => RestoreSpread { before: needs.concentrations_before() }.action(),
            specs::MANIFESTS => ApplyManifests { objects: hop.bundle.manifests.clone() }.action(),
            specs::VERIFY => {
                let first = needs.selected().find(|host| host.is_control_plane());
                let judges_addons =
                    needs.control_plane_will_be_new() && first.is_some_and(|first| first.name == host.name);
                Verify { target: hop.target?, judges_addons, skipped_phases: needs.kubeadm_options().skip_phases }
                    .action()
            }
            _ => needs.upkeep.bind(host, spec)?,
        })
    }

    fn stand_in(&self, host: &Host, goal: Goal) -> Option<Action> {
        let needs = self.needs;
        let only_kubectl = needs.is_selected(host) && !needs.kubelet(host) && needs.kubectl(host);
        (goal == Goal::Kubelet && only_kubectl).then_some(SwapKubectl.action())
    }

    fn seals(&self, host: &Host) -> bool {
        self.sealing && self.finishing.contains(&host.name)
    }
}

impl Needs<'_> {
    pub fn has_backup(&self, host: &Host) -> bool {
        let (Some(facts), Some(target)) = (self.survey.host(&host.name), self.hop.target) else { return false };
        facts.backups.contains_key(&hop_name(target)) && !self.retakes_backups()
    }

    /// The backup of an earlier try, or of a trial's start, may be weeks old. It is replaced for as long as etcd's data
    /// is the old release's, unless the control plane is too unwell to give another.
    pub fn retakes_backups(&self) -> bool {
        let is_being_undone = self.control_planes().any(|(_, facts)| facts.journals.contains_key("rollback"));
        let mut all = self.options.inventory.control_planes();
        all.all(|host| self.api_server_is_ready(host))
            && self.no_control_plane_has_moved()
            && !is_being_undone
            && (self.survey.trial().is_none() || self.trial_has_kept_the_data())
    }

    fn api_server_is_ready(&self, host: &Host) -> bool {
        let server = self.cluster().and_then(|cluster| cluster.api_servers.get(&host.name));
        matches!(server, Some(Ok(ApiServer { unready: None, .. })))
    }

    fn backup_is_due(&self, host: &Host) -> bool {
        !self.has_backup(host) || self.hop.uncopied_backups.contains(&host.name)
    }
}

fn is_due(needs: &Needs, host: &Host, goal: Goal) -> bool {
    // A control plane's drain waits for the API servers that a limit leaves out. For a worker that is a blocker.
    let has_its_turn =
        !host.is_control_plane() || needs.one_pass.contains(host.name.as_str()) || needs.control_plane_will_be_new();
    match goal {
        Goal::EtcdPatch => needs.etcd_patch_of(host).is_some(),
        Goal::Kubeadm => needs.kubeadm(host),
        Goal::Objects => needs.writes_objects(host),
        Goal::Addons => needs.writes_addons(host) && needs.control_plane_will_be_new(),
        Goal::Kubelet => needs.kubelet(host) && has_its_turn,
        Goal::Runtime => needs.upkeep.runtime(host) && has_its_turn,
        Goal::OsPackages => needs.upkeep.os_packages(host) && has_its_turn,
        Goal::Reboot => needs.upkeep.reboot(host) && has_its_turn,
        Goal::Manifests => needs.manifests(host) && needs.control_plane_will_be_new(),
    }
}

/// The hosts that will still be behind the target after this plan.
fn unfinished(needs: &Needs) -> Vec<String> {
    let mut covered: BTreeMap<Goal, BTreeSet<String>> = BTreeMap::new();
    for stage in &needs.hop.playbook.stages {
        for goal in stage.steps.iter().filter_map(|step| step.planned.action.goal()) {
            covered.entry(goal).or_default().extend(playbook::members(needs, &stage.hosts));
        }
    }
    let reaches = |host: &Host, goal: Goal| {
        let in_playbook = covered.get(&goal).is_some_and(|hosts| hosts.contains(&host.name));
        needs.is_selected(host) && in_playbook && is_due(needs, host, goal)
    };
    // Those steps go beside the kubelet's.
    let reaches_upkeep = |host: &Host| {
        let in_playbook = covered.get(&Goal::Kubelet).is_some_and(|hosts| hosts.contains(&host.name));
        let is_any_due =
            [Goal::Runtime, Goal::OsPackages, Goal::Reboot].into_iter().any(|goal| is_due(needs, host, goal));
        needs.is_selected(host) && in_playbook && is_any_due
    };
    let is_behind = |host: &&Host| {
        (needs.kubeadm(host) && !reaches(host, Goal::Kubeadm))
            || (needs.kubelet(host) && !reaches(host, Goal::Kubelet))
            || (needs.upkeep.anything(host) && !reaches_upkeep(host))
            || (!needs.is_selected(host) && needs.interrupted_steps(host).next().is_some())
    };
    needs.options.inventory.hosts.iter().filter(is_behind).map(|host| host.name.clone()).collect()
}
