//! When each control plane was away: its API server did not answer, or could not reach its etcd.

use std::time::Duration;

use jiff::Timestamp;

use super::{api::Api, repeat::Repeated};

const PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub from: Timestamp,
    pub to: Timestamp,
}

impl Span {
    fn shared_with(self, other: Self) -> Option<Self> {
        Some(Self { from: self.from.max(other.from), to: self.to.min(other.to) }).filter(|span| span.from < span.to)
    }
}

#[derive(Debug)]
pub struct Absence {
    master: usize,
    /// Between two questions that both failed.
    certain: Span,
    /// Between the answers on either side.
    possible: Span,
}

struct Question {
    time: Span,
    was_answered: bool,
}

pub struct RollCall(Vec<Repeated<Question>>);

impl RollCall {
    pub fn start(masters: usize) -> Self {
        let ask = |master| {
            let api = Api::of_master(master);
            Repeated::start(PAUSE, move || {
                let from = Timestamp::now();
                let was_answered = api.text("/livez").is_ok();
                Question { time: Span { from, to: Timestamp::now() }, was_answered }
            })
        };
        Self((0..masters).map(ask).collect())
    }

    pub fn stop(self) -> Vec<Absence> {
        self.0.into_iter().enumerate().flat_map(|(master, asked)| absences(master, &asked.stop())).collect()
    }
}

fn absences(master: usize, questions: &[Question]) -> Vec<Absence> {
    let runs: Vec<&[Question]> = questions.chunk_by(|one, next| one.was_answered == next.was_answered).collect();
    let mut found = Vec::new();
    for (index, run) in runs.iter().enumerate().filter(|(_, run)| !run[0].was_answered) {
        let before = runs[..index].last().and_then(|run| run.last()).map_or(Timestamp::MIN, |good| good.time.from);
        let after = runs.get(index + 1).map_or(Timestamp::MAX, |run| run[0].time.to);
        let certain = Span { from: run[0].time.to, to: run[run.len() - 1].time.from };
        found.push(Absence { master, certain, possible: Span { from: before, to: after } });
    }
    found
}

/// The times when two were away at once, but for those while one was away for a fault that the test made.
pub fn breaches(absences: &[Absence], faults: &[Span]) -> Vec<String> {
    let is_from_a_fault = |absence: &&Absence| faults.iter().any(|fault| fault.shared_with(absence.possible).is_some());
    let excused: Vec<Span> = absences.iter().filter(is_from_a_fault).map(|absence| absence.possible).collect();
    let mut found = Vec::new();
    for (index, one) in absences.iter().enumerate() {
        for other in &absences[index + 1..] {
            let Some(both) = one.certain.shared_with(other.certain) else { continue };
            if excused.iter().all(|span| span.shared_with(both).is_none()) {
                found.push(format!("master{} and master{} were both away, {both:?}", one.master, other.master));
            }
        }
    }
    found
}

#[test]
fn two_away_at_once_are_a_breach_unless_a_fault_took_one() {
    let span = |from: usize| {
        let at = |milliseconds| Timestamp::from_millisecond(from as i64 * 1000 + milliseconds).unwrap();
        Span { from: at(0), to: at(100) }
    };
    let judged = |answers: [&str; 2], faults: &[Span]| {
        let question = |(second, answer)| Question { time: span(second), was_answered: answer == '.' };
        let of = |master: usize| absences(master, &Vec::from_iter(answers[master].chars().enumerate().map(question)));
        breaches(&Vec::from_iter([0, 1].into_iter().flat_map(of)), faults).len()
    };
    assert_eq!(judged([".xxx......", ".....xxx.."], &[]), 0);
    assert_eq!(judged([".xxxxxx...", ".....xxx.."], &[]), 1);
    assert_eq!(judged([".xxxxxxxxx", ".....xxxxx"], &[]), 1);
    assert_eq!(judged([".xxxxxx...", ".....xxx.."], &[span(4)]), 0);
    assert_eq!(judged([".xxxxxx...", ".....xxx.."], &[span(9)]), 1);
}
