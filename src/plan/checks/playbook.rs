//! A playbook's own steps that an earlier run left undone, and that this command would pass over.

use std::collections::BTreeSet;

use crate::{
    action::{Action, Completion, built_in_names},
    model::{Host, Journal, Next, Note, PlaybookNote, text},
    plan::{
        FleetState, Plan, Review,
        playbook::{is_sealed, journal_of},
    },
};

/// Steps of another playbook, by their keys in a journal.
struct Dropped<'a> {
    /// Release 0.1.0 left no note, and only a step that it began can be told.
    note: Option<&'a PlaybookNote>,
    keys: Vec<&'a String>,
}

pub fn check<F>(review: &mut Review<F>) {
    let state = review.state;
    // With nothing left to do there is nothing to pass over.
    let has_work = !review.plan.stages.is_empty();
    for host in state.options.inventory.hosts.iter().filter(|_| has_work) {
        if let Some(dropped) = dropped_from_this_work(state.journal(host), review.plan) {
            report(review, host, &state.work, dropped, "which this command lacks");
        }
    }
    for (host, work, dropped) in held_out_by_other_work(state, review.plan) {
        report(review, host, work, dropped, "and this command would put the Node back in service without it");
    }
}

/// The journals of the playbooks that this plan gives up, if it is allowed to run.
/// An upgrade's journal stays, since it has more in it than a playbook's steps.
pub fn given_up(state: &FleetState, plan: &Plan) -> BTreeSet<String> {
    let works = held_out_by_other_work(state, plan).into_iter().map(|(_, work, _)| work);
    works.filter(|work| work.starts_with(&journal_of(""))).cloned().collect()
}

/// The hosts that the plan uncordons, while the journal of other work has steps left for them.
fn held_out_by_other_work<'a>(state: &FleetState<'a>, plan: &Plan) -> Vec<(&'a Host, &'a String, Dropped<'a>)> {
    let uncordons = plan.steps().filter(|(_, step)| step.action == Action::Uncordon);
    let uncordoned: BTreeSet<&String> = uncordons.map(|(task, _)| &task.host).collect();
    let mut found = Vec::new();
    for (host, facts) in state.nodes().filter(|(host, _)| uncordoned.contains(&host.name)) {
        if !state.survey.node(&host.name).is_some_and(|node| node.cordoned_by_us) {
            continue;
        }
        for (work, journal) in &facts.journals {
            if *work != state.work
                && plan.undoes.as_ref() != Some(work)
                && let Some(dropped) = undone_on_this_host(journal)
            {
                found.push((host, work, dropped));
            }
        }
    }
    found
}

fn interrupted_own_steps(journal: &Journal) -> Vec<&String> {
    let is_built_in = |name: &str| {
        let mut specs = Action::PLAIN.into_iter().map(|action| action.spec());
        let can_be_own = specs.any(|spec| spec.name == name && spec.completion == Completion::Journal);
        !can_be_own && built_in_names().any(|built_in| built_in == name)
    };
    let unfinished = journal.unfinished().filter(|_| !is_sealed(journal));
    unfinished.filter(|key| !is_built_in(Journal::step_of(key))).collect()
}

fn dropped_from_this_work<'a>(journal: &'a Journal, plan: &Plan) -> Option<Dropped<'a>> {
    let present = plan.playbook.as_ref();
    let (note, mut keys) = match &journal.note {
        Some(Note { playbook: None, .. }) => return None,
        // A playbook that has been mended is the admin's word on what is still to be done.
        Some(Note { playbook: Some(earlier), .. }) if present.is_some_and(|now| now.name == earlier.name) => {
            return None;
        }
        Some(Note { playbook: Some(earlier), .. }) => (Some(earlier), earlier.steps.iter().collect()),
        None if present.is_some_and(|now| plan.work == journal_of(&now.name)) => return None,
        None => (None, interrupted_own_steps(journal)),
    };
    keys.retain(|key: &&String| present.is_none_or(|now| !now.steps.contains(*key)));
    (!keys.is_empty() && !is_sealed(journal)).then_some(Dropped { note, keys })
}

fn undone_on_this_host(journal: &Journal) -> Option<Dropped<'_>> {
    let dropped = match &journal.note {
        Some(note) => {
            let playbook = note.playbook.as_ref()?;
            Dropped { note: Some(playbook), keys: playbook.owed.difference(&journal.done).collect() }
        }
        None => Dropped { note: None, keys: interrupted_own_steps(journal) },
    };
    (!dropped.keys.is_empty()).then_some(dropped)
}

fn report<F>(review: &mut Review<F>, host: &Host, work: &str, dropped: Dropped, consequence: &str) {
    let steps: BTreeSet<&str> = dropped.keys.iter().map(|key| Journal::step_of(key)).collect();
    let name = dropped.note.map(|note| note.name.as_str()).or(work.strip_prefix("run-"));
    let subject = name.or(steps.first().copied()).unwrap_or_default();
    let playbook = name.map_or("a playbook".into(), |name| format!("the playbook {name}"));
    let message =
        format!("an earlier run of {playbook} is unfinished, with the step {}, {consequence}", text::list(&steps, 5));
    let (fix, next) = match dropped.note {
        Some(note) => {
            let command = review.state.options.command.with(&note.arguments);
            (format!("finish it with `{command}`"), Next::Instead(note.arguments.clone()))
        }
        None if name.is_some() => ("finish it with `upkeel run` and that playbook".into(), Next::Unknown),
        None => {
            ("finish it with `upkeel upgrade --playbook` and the playbook that it was begun with".into(), Next::Unknown)
        }
    };
    review.about(subject).then(next).block(host, message, fix);
}
