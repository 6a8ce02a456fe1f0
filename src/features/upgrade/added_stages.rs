//! The stages that an upgrade adds to any playbook. Each is left out of a plan unless the cluster calls for it.

use super::{
    needs::Needs,
    steps::{PATCH_ETCD, TRY_KUBELET, WRITE_ADDONS, WRITE_OBJECTS},
};
use crate::{
    action::{Action, Goal, PlannedStep, StepSpec, specs},
    features::{
        probe::{Moment, Probe},
        rehearsal, spread, upkeep,
    },
    inventory::Selector,
    plan::playbook::members,
    playbook::{Hosts, Playbook, PlaybookStage, PlaybookStep, Strategy},
    steps::{Perform, backup::TakeBackup},
};

/// Where a stage goes among the playbook's own.
#[derive(Clone, Copy)]
enum Place {
    /// These run before the admin is asked.
    Start,
    AfterPushes,
    /// After the first stage in which a control plane has this step.
    After(&'static StepSpec),
    BeforeKubeadm,
    AfterKubeadm,
    BeforeCleanUp,
}

/// In running order. The comments show where the stages of `playbooks/upgrade.toml` come.
fn table(needs: &Needs) -> Vec<(Place, PlaybookStage)> {
    let probe = |name, moment| stage(name, Probe(moment).action());
    let at_once = |stage| PlaybookStage { strategy: Strategy::Parallel, ..stage };
    let everywhere = |stage| PlaybookStage { hosts: Hosts { selector: Selector::all(), place: None }, ..stage };
    let mut rehearse = stage(rehearsal::SPEC.name, Action::Unbound(&TRY_KUBELET));
    rehearse.steps.extend(stage(rehearsal::SPEC.name, Action::Unbound(&rehearsal::SPEC)).steps);
    let rows = [
        (Place::Start, Some(everywhere(at_once(rehearse)))),
        (Place::Start, needs.first_probe().map(|moment| probe("probe-start", moment))),
        // push
        (
            Place::AfterPushes,
            Some(everywhere(at_once(stage("fetch-updates", Action::Unbound(&upkeep::FETCH_UPDATES))))),
        ),
        // backup
        (Place::After(&specs::BACKUP), Some(at_once(stage("fresh-snapshot", TakeBackup::Fresh.action())))),
        (Place::BeforeKubeadm, Some(stage("etcd-patch", Action::Unbound(&PATCH_ETCD)))),
        // master0
        (Place::After(&specs::KUBEADM_APPLY), Some(stage("objects", Action::Unbound(&WRITE_OBJECTS)))),
        (Place::After(&specs::KUBEADM_APPLY), needs.applies().then(|| probe("probe-master0", Moment::Midway))),
        // control-planes
        (Place::AfterKubeadm, Some(stage("addons", Action::Unbound(&WRITE_ADDONS)))),
        // control-plane-kubelets, manifests, workers, verify
        (Place::BeforeCleanUp, Some(stage(spread::RESTORE.name, Action::Unbound(&spread::RESTORE)))),
        (Place::BeforeCleanUp, Some(probe("probe-end", Moment::End))),
        // clean-up
    ];
    rows.into_iter().filter_map(|(place, stage)| Some((place, stage?))).collect()
}

pub fn playbook(needs: &Needs) -> Playbook {
    let mut own = needs.hop.playbook.stages.clone();
    if needs.options.inventory.has_upkeep() {
        own.iter_mut().for_each(upkeep::add_steps);
    }
    let mut all = Vec::new();
    for (place, stage) in table(needs) {
        all.extend(place.among(&own, needs).map(|position| (position, stage)));
    }
    // The sort is stable, so an added stage comes before the playbook's own at its position.
    all.extend(own.into_iter().enumerate());
    all.sort_by_key(|(position, _)| *position);
    Playbook { stages: all.into_iter().map(|(_, stage)| stage).collect(), ..needs.hop.playbook.clone() }
}

impl Place {
    /// How many of the stages come before it. `None` if the playbook has no such place.
    fn among(self, stages: &[PlaybookStage], needs: &Needs) -> Option<usize> {
        let has = |stage: &PlaybookStage, wanted: &dyn Fn(&Action) -> bool| {
            let hosts = members(needs, &stage.hosts);
            needs.options.inventory.control_planes().any(|host| hosts.contains(&host.name))
                && stage.steps.iter().any(|step| wanted(&step.planned.action))
        };
        let has_only = |stage: &PlaybookStage, wanted: &[&StepSpec]| {
            stage.steps.iter().all(|step| wanted.contains(&step.planned.action.spec()))
        };
        let runs_kubeadm = |stage: &PlaybookStage| has(stage, &|action| action.goal() == Some(Goal::Kubeadm));
        Some(match self {
            Self::Start => 0,
            Self::AfterPushes => {
                stages.iter().take_while(|stage| has_only(stage, &[&specs::PUSH, &specs::PULL])).count()
            }
            Self::After(spec) => stages.iter().position(|stage| has(stage, &|action| action.is(spec)))? + 1,
            Self::BeforeKubeadm => stages.iter().position(runs_kubeadm)?,
            Self::AfterKubeadm => stages.iter().rposition(runs_kubeadm)? + 1,
            Self::BeforeCleanUp => {
                stages.len() - usize::from(stages.last().is_some_and(|last| has_only(last, &[&specs::CLEAN_UP])))
            }
        })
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
