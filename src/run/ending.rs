//! What a run says when it ends, and which command it gives as the next.

use std::collections::BTreeSet;

use super::operation::Locking;
use crate::{
    action::Effect,
    engine::{Cordon, HalfDone, Tally},
    model::{CommandLine, Next, REHEARSAL, Verdict, text},
    plan::Plan,
};

#[derive(Clone, Debug)]
pub struct Ending {
    pub verdict: Verdict,
    pub message: String,
    pub unfinished: Vec<String>,
    pub next: Next,
}

impl Ending {
    fn new(verdict: Verdict, message: impl Into<String>) -> Self {
        Self { verdict, message: message.into(), unfinished: vec![], next: Next::Same }
    }

    pub fn done(message: impl Into<String>) -> Self {
        Self::new(Verdict::Done, message)
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(Verdict::Failed, message)
    }

    pub fn blocked(message: impl Into<String>) -> Self {
        Self::new(Verdict::Blocked, message)
    }

    pub fn cancelled(message: impl Into<String>) -> Self {
        Self::new(Verdict::Cancelled, message)
    }

    /// The window is a limit like any other, so the run has done what it was asked to.
    pub(super) fn out_of_time<'a>(unfinished: impl Iterator<Item = &'a String>) -> Self {
        let unfinished = Vec::from_iter(unfinished.cloned().collect::<BTreeSet<_>>());
        Self { unfinished, ..Self::done("The window has no time for more. The same command goes on in the next one.") }
    }

    /// Takes the next command from a plan's blockers. Other work that must be finished first comes before all else.
    pub(super) fn blocked_by(self, plan: &Plan) -> Self {
        let urgency = |next: &&Next| match next {
            Next::Same => 0,
            Next::With(_) | Next::Without(_) => 1,
            Next::Unknown => 2,
            Next::Instead(_) => 3,
        };
        let ways = || plan.findings.iter().filter(|finding| finding.blocks).map(|finding| &finding.next);
        let mut next = ways().max_by_key(urgency).cloned().unwrap_or_default();
        if let Next::Without(hosts) = &mut next {
            *hosts =
                ways().flat_map(|way| if let Next::Without(hosts) = way { &hosts[..] } else { &[] }).cloned().collect();
        }
        Self { next, ..self }
    }

    /// `None` if every step succeeded.
    pub(super) fn of_steps(tally: &Tally, plan: &Plan, locking: Locking) -> Option<Self> {
        if let Some(blocker) = tally.findings.iter().find(|finding| finding.blocks) {
            let by = if blocker.check == REHEARSAL { " by the rehearsal," } else { "" };
            return Some(Self::blocked(format!("Blocked{by} before any change.")));
        }
        let mut ending = match tally.failures.as_slice() {
            [] if !tally.incomplete => return None,
            [] if tally.out_of_time => Self::out_of_time(tally.unfinished.iter().chain(&plan.unfinished)),
            [] => Self::cancelled("Cancelled."),
            [only] => Self::failed(format!("Failed: {}", only.message)),
            [first, ..] => {
                Self::failed(format!("Failed on {} hosts. The first: {}", tally.failures.len(), first.message))
            }
        };
        let changes = plan.steps().any(|(_, step)| step.action.spec().effect > Effect::Harmless);
        if locking == Locking::Exclusive && changes {
            ending.message.push('\n');
            ending.message.push_str(&what_is_left(&tally.half_done));
            ending.message.extend(plan.way_back.iter().map(|sentence| format!("\n{sentence}")));
            ending.unfinished =
                Vec::from_iter(tally.unfinished.iter().chain(&plan.unfinished).cloned().collect::<BTreeSet<_>>());
        }
        Some(ending)
    }

    /// `started_over` says that the run has forgotten earlier work, which the next one must not do again.
    pub(super) fn next_command(&self, command: &CommandLine, started_over: bool) -> Option<String> {
        let mut arguments = if started_over { command.resuming() } else { command.arguments.clone() };
        match &self.next {
            _ if self.verdict == Verdict::Done => return None,
            Next::Unknown => return None,
            Next::Same => {}
            Next::With(flag) => arguments.push((*flag).into()),
            Next::Without(hosts) => arguments.extend(["--exclude".into(), hosts.join(",")]),
            Next::Instead(others) => arguments.clone_from(others),
        }
        Some(command.with(&arguments))
    }
}

fn what_is_left(half_done: &[HalfDone]) -> String {
    if half_done.is_empty() {
        return "No host was left in the middle of a stage.".into();
    }
    let describe = |HalfDone { host, step, cordon }: &HalfDone| {
        let state = match cordon {
            Cordon::Absent => "not cordoned",
            Cordon::Present => "cordoned",
            Cordon::Unknown => "perhaps cordoned",
        };
        format!("{host} (at {step}, {state})")
    };
    format!("Left in the middle of a stage: {}.", text::list(half_done.iter().map(describe), 20))
}
