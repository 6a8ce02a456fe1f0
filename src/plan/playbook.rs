//! Turns a playbook into the steps that are still needed, host by host.

use std::collections::BTreeSet;

use super::{Assignment, FleetState, Pace, Plan, PlanBuilder, Stance};
use crate::{
    action::{Action, Completion, Goal, PlannedStep, StepSpec},
    model::{Host, Journal, PlaybookNote, Role, text},
    playbook::{Hosts, Playbook, PlaybookStage, Strategy},
};

const SEAL: &str = "seal";

/// What only the operation knows of the work that is left.
pub trait Remaining {
    /// The host's steps in a stage, if they are not the playbook's.
    fn rearranged(&self, _: &Playbook, _: &PlaybookStage, _: &Host) -> Option<Vec<PlannedStep>> {
        None
    }

    fn goal_is_due(&self, host: &Host, goal: Goal) -> bool;

    fn chore_is_due(&self, host: &Host, chore: &Action) -> bool;

    /// Whether the host is to run the stages that reach no goal, unless its journal has them as done.
    fn wants_other_stages(&self, host: &Host) -> bool;

    /// A step that the playbook only names, with its inputs for this host. `None` if a blocker keeps them from being known.
    fn bind(&self, host: &Host, spec: &'static StepSpec) -> Option<Action>;

    /// A lesser step that takes the place of one whose goal is not due.
    fn stand_in(&self, host: &Host, goal: Goal) -> Option<Action>;

    /// Whether the host's journal is marked as complete before any is removed.
    /// Without that, an interrupted clean-up would look like work that had barely begun.
    fn seals(&self, host: &Host) -> bool;
}

/// The plan of a playbook that has no version to reach, so that its journals say all.
pub fn plan(state: &FleetState, stance: Stance, playbook: &Playbook) -> Plan {
    struct Journaled<'a> {
        state: &'a FleetState<'a>,
        sealed: bool,
    }
    impl Remaining for Journaled<'_> {
        fn goal_is_due(&self, _: &Host, _: Goal) -> bool {
            false
        }

        fn chore_is_due(&self, host: &Host, _: &Action) -> bool {
            self.state.is_selected(host)
        }

        fn wants_other_stages(&self, _: &Host) -> bool {
            !self.sealed
        }

        fn bind(&self, _: &Host, _: &StepSpec) -> Option<Action> {
            None
        }

        fn stand_in(&self, _: &Host, _: Goal) -> Option<Action> {
            None
        }

        fn seals(&self, _: &Host) -> bool {
            true
        }
    }
    let key = seal_key(state);
    let sealed = state.selected().any(|host| state.journal(host).begun.contains(&key));
    let mut builder = PlanBuilder::new(state, stance);
    add_stages(&mut builder, playbook, &Journaled { state, sealed });
    let meant: BTreeSet<String> = playbook.stages.iter().flat_map(|stage| members(state, &stage.hosts)).collect();
    let left_out =
        state.options.inventory.hosts.iter().filter(|host| meant.contains(&host.name) && !state.is_selected(host));
    Plan { unfinished: left_out.map(|host| host.name.clone()).collect(), ..builder.finish() }
}

/// Names the journals of `upkeel run`.
pub fn journal_of(playbook: &str) -> String {
    format!("run-{}", text::file_name(playbook))
}

/// A seal is for one choice of hosts, since another limit means other work.
fn seal_key(state: &FleetState) -> String {
    Journal::key(SEAL, &text::short_hash(text::list(&state.options.selected, usize::MAX)))
}

pub fn is_sealed(journal: &Journal) -> bool {
    journal.began_stage(SEAL)
}

pub fn members(state: &FleetState, hosts: &Hosts) -> BTreeSet<String> {
    hosts.selector.resolve(&state.options.inventory).unwrap_or_default()
}

/// Whether every journal can be sealed before any is removed.
pub fn can_be_sealed(playbook: &Playbook) -> bool {
    let (work, _) = split_off_clean_up(playbook);
    work.iter().flat_map(|stage| &stage.steps).all(|step| step.planned.action != Action::CleanUp)
}

/// The stages, and apart from them a last one that does nothing but clean up.
fn split_off_clean_up(playbook: &Playbook) -> (&[PlaybookStage], Option<&PlaybookStage>) {
    match playbook.stages.split_last() {
        Some((last, work)) if last.steps.iter().all(|step| step.planned.action == Action::CleanUp) => {
            (work, Some(last))
        }
        _ => (&playbook.stages, None),
    }
}

pub fn add_stages(builder: &mut PlanBuilder, playbook: &Playbook, remaining: &impl Remaining) {
    let state = builder.state;
    if !playbook.built_in {
        let own = playbook.steps().filter(|step| step.action.spec().completion == Completion::Journal);
        builder.made_from(PlaybookNote {
            name: playbook.name.clone(),
            arguments: state.options.command.resuming(),
            steps: own.map(|step| Journal::key(&step.stage, &step.name)).collect(),
            owed: BTreeSet::new(),
        });
    }
    let (work, clean_up) = split_off_clean_up(playbook);
    for stage in work {
        add_stage(builder, playbook, stage, remaining);
    }
    let touched = builder.touched();
    let has_records =
        |host: &&Host| touched.contains(&host.name) || (state.is_selected(host) && !state.journal(host).is_empty());
    let closing = || state.options.inventory.hosts.iter().filter(has_records);
    if can_be_sealed(playbook) {
        let step = PlannedStep { journal: Some(seal_key(state)), ..PlannedStep::new(SEAL, Action::Seal) };
        let seal = |host| Assignment { host, steps: vec![step.clone()], resumed: false };
        builder.add(SEAL, Pace::Bounded, closing().filter(|host| remaining.seals(host)).map(seal).collect());
    }
    match clean_up {
        Some(stage) => add_stage(builder, playbook, stage, remaining),
        None if can_be_sealed(playbook) => {
            builder.stage("clean-up", Pace::Bounded, closing().map(|host| (host, vec![Action::CleanUp])));
        }
        None => {}
    }
    builder.tolerate_losses();
}

/// For each step of the stage, the hosts that it is narrowed to.
fn narrowed(state: &FleetState, stage: &PlaybookStage) -> Vec<Option<BTreeSet<String>>> {
    stage.steps.iter().map(|step| step.only.as_ref().map(|hosts| members(state, hosts))).collect()
}

/// The steps that a host of the stage has in it.
pub fn steps_of(state: &FleetState, stage: &PlaybookStage, host: &Host) -> Vec<PlannedStep> {
    steps_among(stage, &narrowed(state, stage), host)
}

fn steps_among(stage: &PlaybookStage, narrowed: &[Option<BTreeSet<String>>], host: &Host) -> Vec<PlannedStep> {
    let mut steps = Vec::new();
    for (step, only) in stage.steps.iter().zip(narrowed) {
        let is_named = only.as_ref().is_none_or(|hosts| hosts.contains(&host.name));
        if is_named && step.planned.action.spec().runs_on.includes(host.role) {
            steps.push(step.planned.clone());
        }
    }
    steps
}

fn add_stage(builder: &mut PlanBuilder, playbook: &Playbook, stage: &PlaybookStage, remaining: &impl Remaining) {
    let state = builder.state;
    let in_stage = members(state, &stage.hosts);
    let hosts = || state.options.inventory.hosts.iter().filter(|host| in_stage.contains(&host.name));
    let narrowed = narrowed(state, stage);
    let mut assignments = Vec::new();
    for host in hosts() {
        let steps = remaining.rearranged(playbook, stage, host).unwrap_or_else(|| steps_among(stage, &narrowed, host));
        if steps.iter().any(|step| step.action != Action::CleanUp) {
            builder.involve(state.is_selected(host).then_some(host));
            builder.go_on_without(host);
        }
        if state.survey.host(&host.name).is_some() {
            let whole = builder.make_safe(&stage.name, host, steps);
            assignments.push(what_is_left(state, host, &whole, remaining));
        }
    }
    // Half-done workers and etcd members go first. Control planes keep their order whatever their state.
    assignments.sort_by_key(|own| (own.host.role, !own.host.is_control_plane() && !own.resumed));
    let only_chores = stage.steps.iter().all(|step| step.planned.action.spec().completion == Completion::Chore);
    let pace = match stage.strategy {
        Strategy::Parallel if only_chores => Pace::Bounded,
        Strategy::Parallel => Pace::Parallel,
        Strategy::Serial => Pace::Serial,
        Strategy::Rolling => Pace::Rolling { group: hosts().filter(|host| host.role == Role::Worker).count() },
    };
    builder.add(&stage.name, pace, assignments);
}

/// Those of a host's steps in one stage that it has yet to do.
fn what_is_left<'a>(
    state: &FleetState,
    host: &'a Host,
    whole: &[PlannedStep],
    remaining: &impl Remaining,
) -> Assignment<'a> {
    let journal = state.journal(host);
    let is_done = |step: &PlannedStep| step.journal.as_ref().is_some_and(|key| journal.done.contains(key));
    let is_due = |step: &PlannedStep| match step.action.spec().completion {
        Completion::Goal(goal) => remaining.goal_is_due(host, goal),
        Completion::Journal => !is_done(step),
        Completion::Repeated | Completion::Unrecorded => true,
        Completion::Chore => remaining.chore_is_due(host, &step.action),
    };
    let last = whole.iter().rfind(|step| step.journal.is_some());
    // A drain that was undone has left the host as it was. One that was not is `left_drained`.
    let has_begun = |stage: &str| journal.begun_in(stage).any(|step| step != "drain" || journal.finished(step));
    let stopped_midway = last.is_some_and(|last| has_begun(&last.stage) && !is_done(last));
    let left_drained = state.is_drained(host) && whole.iter().any(|step| step.action == Action::Uncordon);
    let resumed = state.is_selected(host) && (stopped_midway || left_drained);
    let goals: Vec<&PlannedStep> = whole.iter().filter(|step| step.action.goal().is_some()).collect();
    let wanted = if goals.is_empty() {
        remaining.wants_other_stages(host) && !last.is_some_and(is_done)
    } else {
        goals.into_iter().any(is_due)
    };
    let works = resumed || (wanted && state.is_selected(host));
    let single_node = state.cluster().is_some_and(|cluster| cluster.nodes.len() == 1);

    let mut steps = Vec::new();
    for (index, step) in whole.iter().enumerate() {
        let keep = match step.action.spec().completion {
            Completion::Chore => is_due(step),
            _ if step.action == Action::Drain => {
                let served = served_by_drain(&whole[index + 1..]);
                works
                    && !single_node
                    && !state.options.no_drain
                    && (served.is_empty() || served.into_iter().any(is_due))
            }
            _ => works && is_due(step),
        };
        if keep {
            let was_begun = journal.unfinished().any(|key| Some(key) == step.journal.as_ref());
            let was_refused = journal.refused().any(|key| Some(key) == step.journal.as_deref());
            let mut step = PlannedStep { was_begun, was_refused, ..step.clone() };
            if let Action::Unbound(spec) = step.action
                && let Some(bound) = remaining.bind(host, spec)
            {
                step.action = bound;
            }
            steps.push(step);
        } else if let Some(lesser) = step.action.goal().and_then(|goal| remaining.stand_in(host, goal)) {
            steps.push(PlannedStep::new(&step.stage, lesser));
        }
    }
    Assignment { host, steps, resumed }
}

/// A host is drained only for the sake of the work that comes before its uncordon. kubeadm alone disturbs no pod.
fn served_by_drain(after: &[PlannedStep]) -> Vec<&PlannedStep> {
    let while_drained = after.iter().take_while(|step| step.action != Action::Uncordon);
    while_drained
        .filter(|step| matches!(step.action.spec().completion, Completion::Goal(_) | Completion::Journal))
        .filter(|step| step.action.goal() != Some(Goal::Kubeadm))
        .collect()
}
