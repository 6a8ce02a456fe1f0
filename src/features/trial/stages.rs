//! The plan of a trial. What is left to do is read from the manifests, so a trial resumes like an upgrade.

use std::collections::BTreeMap;

use super::{
    checks,
    controllers::RestartControllers,
    manifest,
    rehearsed::RehearsedTrial,
    settled_version,
    steps::{Emulate, HostTrial, TryFlags},
};
use crate::{
    action::{Action, PlannedStep},
    facts::{COMPONENTS, HostFacts, ManifestFile},
    features::{
        probe::{Moment, Probe},
        rehearsal::{self, Rehearse, RehearsedChange},
        upgrade::{Hop, Needs, Rehearsing},
    },
    model::{Contents, Host, Program, Version, merge::differences},
    plan::{Assignment, Change, FleetState, Pace, Plan, PlanBuilder, Stance},
    steps::{Perform, Push, TakeBackup},
};

const STAGE: &str = "trial";

/// How the control planes are put on trial.
pub struct TrialWork {
    target: Version,
    /// The oldest release that they run, whose minor release is emulated.
    pub from: Version,
    /// For each selected host that has work left, its new manifests.
    pub manifests: BTreeMap<String, Vec<ManifestFile>>,
}

impl TrialWork {
    /// `None` if there can be no trial of `target`.
    pub fn new(state: &FleetState, target: Version) -> Option<Self> {
        let from = settled_version(state).filter(|_| checks::refusal(state, target).is_none())?;
        let mut work = Self { target, from, manifests: BTreeMap::new() };
        for (host, facts) in state.control_planes() {
            if state.is_selected(host) && is_due(state, host, facts) {
                let files = manifests(state, host, facts, from).into_values().flatten().collect();
                work.manifests.insert(host.name.clone(), files);
            }
        }
        Some(work)
    }

    pub fn manifests_of(&self, host: &str) -> &[ManifestFile] {
        self.manifests.get(host).map_or(&[], Vec::as_slice)
    }

    fn on(&self, host: &Host) -> HostTrial {
        HostTrial { target: self.target, from: self.from, manifests: self.manifests_of(&host.name).to_vec() }
    }
}

pub fn plan(state: &FleetState, hop: &Hop, target: Version) -> Plan {
    let mut builder = PlanBuilder::new(state, Stance::Careful);
    builder.involve(state.options.inventory.control_planes());
    let Some(work) = TrialWork::new(state, target) else {
        return Plan { target: Some(target), uses_api: true, ..builder.finish() };
    };

    let needs = Needs::new(state, hop);
    let (due, left_out): (Vec<_>, Vec<_>) = state
        .control_planes()
        .filter(|(host, facts)| is_due(state, host, facts))
        .partition(|(host, _)| state.is_selected(host));

    let mut pushes = BTreeMap::new();
    let mut pulls = BTreeMap::new();
    for (host, facts) in &due {
        let files = work.manifests_of(&host.name);
        let images: Vec<&str> = files.iter().map(manifest::image).collect();
        let Contents { mut archives, mut binaries, .. } = needs.lacks(host, facts);
        // A host with no kubectl needs one to send the new components' probes.
        binaries.retain(|binary| binary.program == Program::Kubectl && !facts.programs.contains_key(&binary.program));
        archives.retain(|archive| archive.images.iter().any(|image| images.contains(&image.name.as_str())));
        let lacks = Contents { archives, binaries, ..Contents::default() };
        let mut unsupplied = needs.unsupplied_images(host, facts, &lacks);
        unsupplied.retain(|image| images.contains(&image.as_str()));
        if state.options.inventory.sources.pull && !unsupplied.is_empty() {
            pulls.insert(host.name.clone(), unsupplied);
        }
        if !files.is_empty() {
            pushes.insert(host.name.clone(), lacks);
        }
    }

    let due: Vec<&Host> = due.into_iter().map(|(host, _)| host).collect();
    let changing = || due.iter().copied().filter(|host| pushes.contains_key(&host.name));
    let supply = |host: &Host| {
        let push = Push { patches: hop.bundle.patches.clone(), further_image: None };
        [push.action()].into_iter().chain(pulls.get(&host.name).map(|_| Action::Pull)).collect()
    };
    add_rehearsal_and_probe(&mut builder, &needs, &work, !pushes.is_empty());
    builder.stage("push", Pace::Bounded, changing().map(|host| (host, supply(host))));
    builder.stage("try-flags", Pace::Bounded, changing().map(|host| (host, vec![TryFlags(work.on(host)).action()])));
    // A controller may reach any API server.
    let asks_controllers = left_out.is_empty() && !state.options.skips_controllers;
    add_changes(&mut builder, &needs, &work, &due, !pushes.is_empty(), asks_controllers);
    Plan {
        target: Some(target),
        images: state.survey.images().to_vec(),
        changes: changes(state, &work),

        pushes,
        pulls,
        unfinished: left_out.into_iter().map(|(host, _)| host.name.clone()).collect(),
        uses_api: true,
        bundle: hop.bundle.clone(),
        ..builder.finish()
    }
}

fn is_due(state: &FleetState, host: &Host, facts: &HostFacts) -> bool {
    let journal = state.journal(host);
    COMPONENTS.iter().any(|name| facts.tried(name).is_none()) || (!journal.is_empty() && !journal.finished("health"))
}

/// The new manifest of each component that is not on trial yet, or why it can have none.
pub fn manifests(
    state: &FleetState,
    host: &Host,
    facts: &HostFacts,
    from: Version,
) -> BTreeMap<&'static str, Result<ManifestFile, String>> {
    let (Some(inspection), Some(release)) = (state.inspected(&host.name), state.survey.release()) else {
        return BTreeMap::new();
    };
    let new = |component: &str| {
        let live = inspection.manifest(component).ok_or("is missing")?;
        let image = release.image(component).ok_or("has no image in the new kubeadm's list")?;
        manifest::on_trial(live, image, from)
    };
    COMPONENTS.into_iter().filter(|name| facts.tried(name).is_none()).map(|name| (name, new(name))).collect()
}

fn probe(builder: &mut PlanBuilder, needs: &Needs, stage: &str, moment: Option<Moment>) {
    let work = needs.prober().zip(moment).map(|(host, moment)| (host, vec![Probe(moment).action()]));
    builder.stage(stage, Pace::Serial, work);
}

/// The stages that run before the admin is asked.
fn add_rehearsal_and_probe(builder: &mut PlanBuilder, needs: &Needs, work: &TrialWork, swaps: bool) {
    let afresh = needs.hop.rehearsing == Rehearsing::Always;
    let change = |(host, _): (&Host, _)| -> (String, Box<dyn RehearsedChange>) {
        (host.name.clone(), Box::new(RehearsedTrial(work.on(host))))
    };
    let changes = needs.control_planes().filter(|(host, _)| needs.is_selected(host)).map(change).collect();
    let rehearse = Rehearse { changes, afresh }.action();
    let rehearser = needs.rehearser().filter(|_| swaps && needs.survey.trial().is_none());
    builder.stage(rehearsal::SPEC.name, Pace::Serial, rehearser.map(|host| (host, vec![rehearse])));
    probe(builder, needs, "probe-start", needs.first_probe().filter(|_| swaps));
}

/// From the backup to the clean-up.
fn add_changes(
    builder: &mut PlanBuilder,
    needs: &Needs,
    work: &TrialWork,
    due: &[&Host],
    swaps: bool,
    asks_controllers: bool,
) {
    let state = builder.state;
    let all = || state.control_planes().map(|(host, _)| host);
    let has_leftovers = state.control_planes().any(|(_, facts)| facts.jobs.iter().any(|job| job.locked));
    if due.is_empty() && !state.is_resumed() && !has_leftovers {
        return;
    }
    let is_retaken = state.survey.trial().is_none() && needs.retakes_backups();
    let backup = || TakeBackup::BeforeHop { hop: work.target, destination: None, is_retaken }.action();
    builder.stage("backup", Pace::Bounded, all().filter(|_| swaps).map(|host| (host, vec![backup()])));

    // One that is half done goes first, or the others' gates might wait for it.
    let mut turns: Vec<Assignment> = Vec::new();
    for &host in due {
        let steps = vec![PlannedStep::new(STAGE, Emulate(work.on(host)).action())];
        turns.push(Assignment { host, steps, resumed: !state.journal(host).is_empty() });
    }
    turns.sort_by_key(|turn| !turn.resumed);
    let others = turns.split_off(turns.len().min(1));
    builder.add(STAGE, Pace::Serial, turns);
    probe(builder, needs, "probe-first", (!others.is_empty()).then_some(Moment::Midway));
    builder.add(STAGE, Pace::Serial, others);
    probe(builder, needs, "probe-end", Some(Moment::End));
    let asker = needs.prober().filter(|_| asks_controllers);
    builder.stage("controllers", Pace::Serial, asker.map(|host| (host, vec![RestartControllers.action()])));
    // The journal of a host that the limit leaves half done is still needed.
    let is_finished = |host: &&Host| state.is_selected(host) || state.journal(host).is_empty();
    builder.stage("clean-up", Pace::Bounded, all().filter(is_finished).map(|host| (host, vec![Action::CleanUp])));
}

fn changes(state: &FleetState, work: &TrialWork) -> Vec<Change> {
    let mut changes = Vec::new();
    for (host, files) in &work.manifests {
        for file in files {
            let Some(live) = state.inspected(host).and_then(|own| own.manifest(file.component())) else { continue };
            changes.push(Change {
                host: Some(host.clone()),
                what: format!("/etc/kubernetes/manifests/{}", file.name),
                fields: differences(&live.pod, &file.pod).into_iter().map(|found| found.path).collect(),
            });
        }
    }
    changes
}
