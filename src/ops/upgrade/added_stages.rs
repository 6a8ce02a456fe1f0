//! The stages and steps that an upgrade adds to any playbook. Each is left out of a plan unless the cluster calls for it.

use super::needs::Needs;
use crate::{
    inventory::Selector,
    plan::{PlannedStep, playbook::members},
    playbook::{Hosts, Playbook, PlaybookStage, PlaybookStep, Strategy},
    steps::{Action, Goal, Moment, REHEARSE, Rehearsal},
};

pub fn playbook(needs: &Needs) -> Playbook {
    let mut playbook = needs.hop.playbook.clone();
    let stages = &mut playbook.stages;
    let has = |stage: &PlaybookStage, wanted: &dyn Fn(&Action) -> bool| {
        let hosts = members(needs, &stage.hosts);
        needs.options.inventory.control_planes().any(|host| hosts.contains(&host.name))
            && stage.steps.iter().any(|step| wanted(&step.planned.action))
    };
    let runs_kubeadm = |stage: &PlaybookStage| has(stage, &|action| action.goal() == Some(Goal::Kubeadm));
    if needs.options.inventory.has_upkeep() {
        stages.iter_mut().for_each(add_upkeep);
    }
    // From the last to the first, so that each position still holds.
    let cleans_up = |stage: &PlaybookStage| stage.steps.iter().all(|step| step.planned.action == Action::CleanUp);
    let end = stages.len() - usize::from(stages.last().is_some_and(cleans_up));
    stages.insert(end, stage("probe-end", Action::Probe { moment: Moment::End }));
    if let Some(last) = stages.iter().rposition(runs_kubeadm) {
        stages.insert(last + 1, stage("addons", Action::WriteAddons));
    }
    if let Some(apply) = stages.iter().position(|stage| has(stage, &|action| *action == Action::KubeadmApply)) {
        if needs.applies() {
            stages.insert(apply + 1, stage("probe-master0", Action::Probe { moment: Moment::Midway }));
        }
        stages.insert(apply + 1, stage("objects", Action::WriteObjects));
    }
    if let Some(first) = stages.iter().position(runs_kubeadm) {
        stages.insert(first, stage("etcd-patch", Action::PatchEtcd));
    }
    if let Some(backup) = stages.iter().position(|stage| has(stage, &|action| *action == Action::Backup)) {
        stages.insert(
            backup + 1,
            PlaybookStage { strategy: Strategy::Parallel, ..stage("fresh-snapshot", Action::Snapshot) },
        );
    }
    let supplies = |stage: &&PlaybookStage| {
        stage.steps.iter().all(|step| matches!(step.planned.action, Action::Push | Action::Pull))
    };
    let start = stages.iter().take_while(supplies).count();
    let everywhere = Hosts { selector: Selector::all(), place: None };
    let fetch = PlaybookStage {
        hosts: everywhere,
        strategy: Strategy::Parallel,
        ..stage("fetch-updates", Action::FetchUpdates)
    };
    stages.insert(start, fetch);
    // These two come first, since they run before the admin is asked.
    if let Some(moment) = needs.first_probe() {
        stages.insert(0, stage("probe-start", Action::Probe { moment }));
    }
    stages.insert(0, stage(REHEARSE.name, Action::Rehearse { rehearsal: Rehearsal::default() }));
    playbook
}

/// A new kubelet may need the new runtime, so that goes first. The reboot goes last, to show that all of it boots.
fn add_upkeep(stage: &mut PlaybookStage) {
    let position = |wanted: Action| stage.steps.iter().position(|step| step.planned.action == wanted);
    let Some(kubelet) = position(Action::Kubelet) else { return };
    let kubeadm = position(Action::KubeadmNode).filter(|kubeadm| Some(*kubeadm) > position(Action::Drain));
    let first = kubeadm.unwrap_or(kubelet).min(kubelet);
    let last = position(Action::Uncordon).filter(|uncordon| *uncordon > kubelet).unwrap_or(kubelet + 1);
    for (index, action) in [(last, Action::OsReboot), (last, Action::OsPackages), (first, Action::RuntimeSwap)] {
        stage.steps.insert(index, PlaybookStep { planned: PlannedStep::new(&stage.name, action), only: None });
    }
}

/// The plan's builder adds the gate and the health step.
fn stage(name: &str, action: Action) -> PlaybookStage {
    PlaybookStage {
        name: name.into(),
        hosts: Hosts { selector: Selector::control_planes(), place: None },
        strategy: Strategy::Serial,
        steps: vec![PlaybookStep { planned: PlannedStep::new(name, action), only: None }],
    }
}
