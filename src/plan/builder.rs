//! The only way to make a stage. It holds the rules that no operation and no playbook can break.

use std::collections::BTreeSet;

use super::{Canaries, Concurrency, FleetState, Plan, Task, notes};
use crate::{
    action::{Action, Bound, Completion, Effect, Mark, PlannedStep},
    model::{Footprint, Host, Journal, Limits, PlaybookNote, Role},
};

/// Hosts that do their steps before the next stage begins.
#[derive(Clone, Debug)]
pub struct Stage {
    pub name: String,
    pub concurrency: Concurrency,
    pub limits: Limits,
    /// The stage before leaves the cluster down, so only this one is a safe place to stop after.
    pub inseparable: bool,
    pub tasks: Vec<Task>,
    pub canaries: Canaries,
    /// Runs between the canaries and the other hosts, which do not start if it fails.
    pub after_canary: Option<Task>,
    /// Keeps other modules from making one.
    _checked: (),
}

impl Stage {
    #[cfg(test)]
    pub fn unchecked(concurrency: Concurrency, tasks: Vec<Task>) -> Self {
        Self::new("s", concurrency, tasks)
    }

    fn new(name: &str, concurrency: Concurrency, tasks: Vec<Task>) -> Self {
        Self {
            name: name.into(),
            concurrency,
            limits: Limits::default(),
            inseparable: false,
            tasks,
            canaries: Canaries::default(),
            after_canary: None,
            _checked: (),
        }
    }
}

/// What a plan can count on, which decides the gates that it gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stance {
    /// The cluster works. A gate comes before a host leaves service, and a quorum member is seen back afterwards.
    Careful,
    /// The cluster may be broken, and gates could then wait for what this plan is to mend. Only a drain gets one.
    Repair,
    /// The admin's bare command. It has no gate and no journal.
    Bare,
}

/// How many hosts of a stage go at once. Quorum members that are changed go alone, unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    Serial,
    /// One host first, and then `max_unavailable` of a group of this many.
    Rolling {
        group: usize,
    },
    Parallel,
    /// As good as parallel, with a bound on connections and memory. It is for upkeel's own chores.
    Bounded,
    /// Takes every quorum member down at once, which only a restore may do.
    AllMembersDown,
    /// Brings them back. One Ctrl-C does not part it from the stage before.
    AllMembersUp,
}

/// One host's steps in a stage.
pub struct Assignment<'a> {
    pub host: &'a Host,
    pub steps: Vec<PlannedStep>,
    /// An earlier run left it half done.
    pub resumed: bool,
}

pub struct PlanBuilder<'a> {
    pub state: &'a FleetState<'a>,
    stance: Stance,
    keep_going: bool,
    plan: Plan,
}

impl<'a> PlanBuilder<'a> {
    pub fn new(state: &'a FleetState<'a>, stance: Stance) -> Self {
        let plan = Plan { work: state.work.clone(), until: state.options.until, ..Plan::default() };
        Self { state, stance, keep_going: false, plan }
    }

    /// A failure on one host will not stop the others.
    pub fn keep_going(self) -> Self {
        Self { keep_going: true, ..self }
    }

    /// Says that the plan is meant for these hosts, so that one which does not answer is a blocker.
    pub fn involve<'h>(&mut self, hosts: impl IntoIterator<Item = &'h Host>) {
        self.plan.involved.extend(hosts.into_iter().map(|host| host.name.clone()));
    }

    /// Says that the plan would be meant for this host, if it were not set aside.
    pub fn go_on_without(&mut self, host: &Host) {
        let (all, own) = (&self.state.set_aside, &mut self.plan.set_aside);
        own.out.extend(all.out.get(&host.name).cloned());
        own.lost.extend(all.lost.get(&host.name).cloned());
    }

    /// For when all the stages are there.
    pub fn tolerate_losses(&mut self) {
        self.plan.tolerance = self.state.tolerance(&self.plan);
    }

    pub(super) fn made_from(&mut self, playbook: PlaybookNote) {
        self.plan.playbook = Some(playbook);
    }

    /// The hosts that have a step so far.
    pub fn touched(&self) -> BTreeSet<String> {
        self.plan.steps().map(|(task, _)| task.host.clone()).collect()
    }

    /// Adds a stage of built-in steps with their usual names and times.
    pub fn stage<'h>(&mut self, name: &str, pace: Pace, work: impl IntoIterator<Item = (&'h Host, Vec<Action>)>) {
        let assign = |(host, actions): (&'h Host, Vec<Action>)| {
            let steps = actions.into_iter().map(|action| PlannedStep::new(name, action)).collect();
            Assignment { host, steps, resumed: false }
        };
        self.add(name, pace, work.into_iter().map(assign).collect());
    }

    /// Adds a stage, whose hosts start in the order given. Hosts with no steps are left out, and so is an empty stage.
    pub fn add(&mut self, name: &str, pace: Pace, assignments: Vec<Assignment>) {
        let members_go_together = matches!(pace, Pace::AllMembersDown | Pace::AllMembersUp);
        let mut tasks = Vec::new();
        let mut has_a_voting_worker = false;
        for Assignment { host, steps, resumed } in assignments {
            let mut steps = self.make_safe(name, host, steps);
            if steps.is_empty() {
                continue;
            }
            steps.iter_mut().for_each(|step| self.state.set_times(step));

            let changes = steps.iter().any(|step| step.action.spec().effect > Effect::Harmless);
            let exclusive = changes && self.state.is_quorum_member(host) && !members_go_together;
            has_a_voting_worker |= exclusive && host.role == Role::Worker;
            tasks.push(Task {
                host: host.name.clone(),
                exclusive,
                resumed,
                canary: false,
                cordoned: self.state.survey.node(&host.name).is_some_and(|node| node.cordoned),
                footprint: Footprint::default(),
                steps,
            });
        }
        if tasks.is_empty() {
            return;
        }
        // In their midst it would hold the other workers to the order of the list.
        if has_a_voting_worker && matches!(pace, Pace::Rolling { .. }) {
            tasks.sort_by_key(|task| !task.exclusive && !task.resumed);
        }
        let size = match pace {
            Pace::Serial => 1,
            Pace::Rolling { group } => self.state.options.max_unavailable.of(group),
            Pace::Parallel | Pace::AllMembersDown | Pace::AllMembersUp => usize::MAX,
            Pace::Bounded => Concurrency::default().size,
        };
        let canary = matches!(pace, Pace::Rolling { .. });
        let mut stage = Stage::new(name, Concurrency { size, canary, keep_going: self.keep_going }, tasks);
        stage.inseparable = pace == Pace::AllMembersUp;
        if self.stance == Stance::Careful {
            self.state.choose_canaries(&mut stage);
        }
        self.state.limit(&mut stage);
        self.plan.stages.push(stage);
    }

    /// Has a host probe the cluster after the canaries of each stage so far that upgrades further hosts, or in their soak.
    pub fn probe_after_canaries(&mut self, host: &Host, probe: &Bound) {
        for stage in self.plan.stages.iter_mut().filter(|stage| stage.concurrency.canary) {
            if let Some(soak) = &mut stage.after_canary {
                for step in &mut soak.steps {
                    if let Action::Soak { probe: own, .. } = &mut step.action {
                        *own = Some(probe.clone());
                    }
                }
                continue;
            }
            let upgrades = |action: &Action| action.goal().is_some() || action.has(Mark::Reconfigures);
            let upgraded = stage.tasks.iter().filter(|task| !task.exclusive && task.has(upgrades));
            if upgraded.count() > stage.tasks.iter().filter(|task| task.canary).count().max(1) {
                let mut step = PlannedStep::new(&stage.name, Action::Bound(probe.clone()));
                self.state.set_times(&mut step);
                stage.after_canary = Some(Task { host: host.name.clone(), steps: vec![step], ..Task::default() });
            }
        }
    }

    /// Adds the steps that the rules call for, and says which steps the journal records. Doing it twice adds nothing.
    pub fn make_safe(&self, stage: &str, host: &Host, mut steps: Vec<PlannedStep>) -> Vec<PlannedStep> {
        if self.stance == Stance::Bare {
            return steps;
        }
        let new = |action| PlannedStep::new(stage, action);
        let first = |steps: &[PlannedStep], action| steps.iter().position(|step| step.action == action);
        let last = |steps: &[PlannedStep], action| steps.iter().rposition(|step| step.action == action);

        let stays_out = steps.iter().any(|step| step.action.has(Mark::KeepsOut));
        if last(&steps, Action::Drain) > last(&steps, Action::Uncordon) && !stays_out {
            steps.push(new(Action::Uncordon));
        }
        if let Some(uncordon) = last(&steps, Action::Uncordon)
            && last(&steps, Action::Ready) < Some(uncordon)
        {
            steps.insert(uncordon + 1, new(Action::Ready));
        }
        if let Some(risky) = steps.iter().position(|step| self.needs_gate(host, &step.action))
            && first(&steps, Action::Gate).is_none_or(|gate| gate > risky)
        {
            steps.insert(0, new(Action::Gate));
        }
        let last_disruption = steps.iter().rposition(|step| step.action.spec().effect == Effect::Disrupts);
        if self.stance == Stance::Careful
            && !stays_out
            && last_disruption > last(&steps, Action::Health)
            && self.state.is_quorum_member(host)
        {
            steps.retain(|step| step.action != Action::Health);
            steps.push(new(Action::Health));
        }
        give_journal_keys(stage, &mut steps);
        steps
    }

    fn needs_gate(&self, host: &Host, action: &Action) -> bool {
        if self.stance == Stance::Repair {
            return *action == Action::Drain;
        }
        match action.spec().effect {
            Effect::Disrupts => true,
            // There is no telling what a command or a file does to a quorum member.
            Effect::Unknown if host.role == Role::Worker => self.state.is_quorum_member(host),
            Effect::Unknown => {
                let hosts = &self.state.options.inventory.hosts;
                hosts.iter().any(|other| other.role == host.role && other.name != host.name)
            }
            Effect::Changes | Effect::Harmless => false,
        }
    }

    /// Every host that has a clean-up counts as finished by it, unless the operation says otherwise.
    pub fn finish(self) -> Plan {
        let mut plan = self.plan;
        let cleaned = plan.steps().filter(|(_, step)| step.action == Action::CleanUp);
        plan.finishing = cleaned.map(|(task, _)| task.host.clone()).collect();
        let uses_api = plan.steps().any(|(_, step)| step.action.spec().needs_api());
        plan.uses_api = uses_api;
        plan.notes = notes::of(self.state, &plan);
        plan
    }
}

/// A host that only looks or prepares in a stage has nothing to resume.
fn give_journal_keys(stage: &str, steps: &mut [PlannedStep]) {
    let mut specs = steps.iter().map(|step| step.action.spec());
    if !specs.any(|spec| spec.effect > Effect::Harmless || spec.completion == Completion::Journal) {
        return;
    }
    for step in steps {
        match step.action.spec().completion {
            Completion::Goal(_) | Completion::Journal | Completion::Repeated => {
                step.journal = Some(Journal::key(stage, &step.name));
            }
            Completion::Unrecorded | Completion::Chore => {}
        }
    }
}
