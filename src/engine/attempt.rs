//! One step on one host: its clock, its cancellation, and the words for how it ended.

use std::time::Duration;

use super::{Context, Cordon, Done, Place, Step, Trouble, context::Shortfall, turn::Turn};
use crate::{
    action::PlannedStep,
    model::{
        Event, Events, Failure, Outcome,
        clock::{self, Stopwatch},
    },
};

/// Beyond its grace, the time that a step has to undo what it began.
const WIND_DOWN: u64 = 60;
const QUIET: u64 = 30;
const LAST_LINES: usize = 10;

pub struct Attempt {
    pub outcome: Outcome,
    /// What the step last said of the Node's cordon, if anything.
    pub cordon: Option<Cordon>,
    pub trouble: Trouble,
    pub shortfall: Option<Shortfall>,
    /// Its time, less that which it stood by.
    pub worked: Duration,
}

pub async fn run(
    runner: &dyn Step,
    host: &str,
    step: &PlannedStep,
    turn: Turn,
    interrupted: impl Future<Output = ()>,
    events: &Events,
) -> Attempt {
    events(Event::StepStarted { host: host.into(), stage: step.stage.clone(), step: step.name.clone() });
    let context = Context::new(host, step, turn, events);
    let started = Stopwatch::start();
    let relay = async {
        interrupted.await;
        context.cancel(false);
        std::future::pending().await
    };
    let result = tokio::select! {
        biased;
        never = relay => never,
        result = runner.run(host, &context) => result,
        () = keep_time(host, &context, events) => Err(Failure::Stopped(
            "it could not be reached to stop it. A job that it began is still held to its deadline by the host".into(),
        )),
    };
    let took = started.elapsed();
    let is_off_host = matches!(result, Err(Failure::OffHost(_))) || context.state().place != Place::Host;
    let (outcome, message) = describe(host, &context, result);
    let output = Vec::from(std::mem::take(&mut context.state().output));
    let shown = if matches!(outcome, Outcome::Ok | Outcome::Skipped) { 0 } else { LAST_LINES };
    events(Event::StepFinished {
        host: host.into(),
        stage: step.stage.clone(),
        step: step.name.clone(),
        outcome,
        seconds: (took.as_secs_f64() * 10.0).round() / 10.0,
        message: message.clone(),
        last_lines: output.iter().skip(output.len().saturating_sub(shown)).cloned().collect(),
    });
    let state = context.state();
    Attempt {
        outcome,
        cordon: state.cordon,
        trouble: Trouble { message, output, took, is_off_host },
        shortfall: state.shortfall,
        worked: took.saturating_sub(state.stood_by),
    }
}

/// Counts waking seconds, reports silence and enforces the timeout. Returns only to give up on the step.
async fn keep_time(host: &str, context: &Context, events: &Events) {
    let step = &context.step;
    let timeout = step.timeout.as_secs();
    let mut overdue = 0;
    let patience = QUIET.min(timeout.div_ceil(2)).max(1);
    while overdue < step.grace.as_secs() + WIND_DOWN {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let mut state = context.state();
        state.elapsed += u64::from(!state.standing_by);
        state.quiet += 1;
        overdue = if state.stopped_while.is_some() && state.attached == 0 { overdue + 1 } else { 0 };
        let expired = state.elapsed >= timeout;
        let quiet_seconds = state.quiet;
        let activity = state.activity.clone();
        let asking = state.place == Place::Question;
        drop(state);
        if expired {
            context.cancel(true);
        }
        if quiet_seconds.is_multiple_of(patience) {
            events(Event::StepWaiting {
                host: host.into(),
                step: step.name.clone(),
                activity,
                quiet_seconds,
                timeout_seconds: timeout,
                asking,
            });
        }
    }
}

fn describe(host: &str, context: &Context, result: Result<Done, Failure>) -> (Outcome, String) {
    let step = &context.step;
    let state = context.state();
    let (outcome, verb, rest) = match result {
        Ok(Done::Ok(note)) => return (Outcome::Ok, note),
        Ok(Done::Skipped(why)) => return (Outcome::Skipped, why),
        Err(Failure::Failed(why) | Failure::OffHost(why)) => {
            return (Outcome::Failed, format!("{host}: {} failed: {why}", step.name));
        }
        Err(Failure::Stopped(why)) if state.shortfall == Some(Shortfall::OutOfTime) => return (Outcome::Skipped, why),
        Err(Failure::Stopped(rest)) if !state.timed_out => (Outcome::Cancelled, "was cancelled".to_owned(), rest),
        Err(Failure::Stopped(rest) | Failure::TimedOut(rest)) => {
            (Outcome::TimedOut, format!("timed out after {}", clock::show(step.timeout)), rest)
        }
    };
    let after = |joint: &str, text: &str| if text.is_empty() { String::new() } else { format!("{joint}{text}") };
    let activity = state.stopped_while.as_ref().unwrap_or(&state.activity);
    (outcome, format!("{host}: {} {verb}{}{}", step.name, after(" while ", activity), after("; ", &rest)))
}
