//! Storage that is unhealthy before a host's turn has come.

use crate::{action::Action, facts::StorageFault, model::text, plan::Review};

pub fn check<F>(review: &mut Review<F>) {
    let state = review.state;
    let Some(cluster) = state.cluster().filter(|_| review.plan.minds_storage()) else { return };
    for (operator, storage) in &cluster.storage {
        for fault in &storage.faults {
            report(review, operator, fault);
        }
    }
    if !review.hosts_with(|action| *action == Action::Drain).is_empty() {
        for hindrance in cluster.storage.values().flat_map(|storage| &storage.hindrances) {
            review.warn(None, &hindrance.message, &hindrance.fix);
        }
    }
    let allow = &state.options.allow;
    let awaited: Vec<&String> = cluster.storage.keys().filter(|operator| !allow.covers("storage", operator)).collect();
    if awaited.is_empty() {
        return;
    }
    let mut fix = "before each host, upkeel waits until that storage is healthy".to_owned();
    if review.plan.steps().any(|(task, _)| task.footprint.storage) {
        fix.push_str("; the hosts that hold its data go one at a time");
    }
    let message = format!("the cluster has storage that is run by {}", text::list(awaited, 5));
    review.handle(None, message, fix);
}

fn report<F>(review: &mut Review<F>, operator: &str, fault: &StorageFault) {
    let state = review.state;
    let StorageFault { subject, message, at_risk } = fault;
    let is_excused = !at_risk && review.plan.notes.values().any(|note| note.unready.storage.contains(subject));
    // This run holds the lock from its first phase on, and a finished hop leaves no journal.
    let is_under_way = state.is_resumed() || state.survey.lock().is_some_and(|lock| lock.run == state.options.run);
    if is_excused {
        let fix = "repair it when you can; upkeel does not wait for it";
        review.warn(None, format!("{message} already"), fix);
    } else if [operator, subject].iter().any(|what| state.options.allow.covers("storage", what)) {
        review.warn(None, format!("{message} (allowed)"), "upkeel does not wait for it");
    } else if is_under_way {
        let fix = format!("the gate waits for it to recover; --allow storage={subject} goes on without it");
        review.warn(None, format!("{message}, and this work may be why"), fix);
    } else {
        let fix = "let it recover, or repair it; taking a host down now could make data unavailable";
        review.about(subject).block(None, message, fix);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        facts::{Lock, Storage},
        features::run_playbook::RunPlaybook,
        model::{Note, Severity, source::Source},
        plan::Options,
        playbook::{Playbook, Purpose},
        run::checked_plan,
        simulation::SimulatedFleet,
    };

    const DRAIN: &str = "hosts = 'workers'\nstep = [{ uses = 'drain' }, { uses = 'uncordon' }]";

    /// The findings about the faults `a/weak`, which is at risk, and `a/old`, which is not.
    fn said(fleet: &SimulatedFleet, options: &Options, stage: &str, lock: Option<&str>) -> Vec<(Severity, String)> {
        let mut survey = fleet.survey();
        let fault = |name: &str, at_risk| StorageFault { subject: name.into(), message: name.into(), at_risk };
        let storage = Storage { faults: vec![fault("a/weak", true), fault("a/old", false)], ..Storage::default() };
        survey.cluster.as_mut().unwrap().storage.insert("Op".into(), storage);
        let generation = survey.generation();
        survey.hosts.get_mut("m1").unwrap().as_mut().unwrap().lock =
            lock.map(|run| Lock { run: run.into(), generation, ..Lock::default() });
        let text = format!("[[stage]]\nname = 's'\n{stage}");
        let playbook = Playbook::parse(&Source::new("p.toml", &text), Purpose::Run).unwrap();
        let findings = checked_plan(&RunPlaybook { playbook, restart: false }, options, &survey, &()).findings;
        let own = findings.into_iter().filter(|found| found.check == "storage" && found.severity != Severity::Handled);
        own.map(|found| (found.severity, found.message)).collect()
    }

    fn warning(message: &str) -> (Severity, String) {
        (Severity::Warning, message.into())
    }

    #[test]
    fn only_what_a_drain_could_make_worse_blocks_and_it_is_allowed_by_name() {
        let fleet = SimulatedFleet::new(3, 2);
        let blocker = (Severity::Blocker, "a/weak".to_owned());
        let allowed = warning("a/weak (allowed)");
        for (allow, expected) in [("storage=a/other", &blocker), ("storage=a/weak", &allowed), ("storage=Op", &allowed)]
        {
            let mut options = fleet.options();
            options.allow.0.push(allow.parse().unwrap());
            assert_eq!(said(&fleet, &options, DRAIN, None), [expected.clone(), warning("a/old already")], "{allow}");
        }
        let certificates = "hosts = 'control-planes'\nstep = [{ uses = 'gate' }, { run = 'x' }]";
        assert_eq!(said(&fleet, &fleet.options(), certificates, None), []);
    }

    #[test]
    fn a_later_hop_waits_for_what_the_hop_before_left() {
        let fleet = SimulatedFleet::new(1, 2);
        let options = Options { run: "this".into(), ..fleet.options() };
        assert_eq!(said(&fleet, &options, DRAIN, Some("this"))[0], warning("a/weak, and this work may be why"));
        assert_eq!(said(&fleet, &options, DRAIN, Some("another"))[0].0, Severity::Blocker);
    }

    #[test]
    fn a_rerun_excuses_only_what_the_first_run_noted() {
        let mut fleet = SimulatedFleet::new(1, 2);
        for (noted, expected) in [("a/old", "a/old already"), ("a/other", "a/old, and this work may be why")] {
            let mut note = Note::default();
            note.unready.storage.insert(noted.into());
            let journal = fleet.machine("w1").journals.entry("run-p".into()).or_default();
            journal.begin("s/drain");
            journal.note = Some(note);
            let found = said(&fleet, &fleet.options(), DRAIN, None);
            assert_eq!(found, [warning("a/weak, and this work may be why"), warning(expected)]);
        }
    }
}
