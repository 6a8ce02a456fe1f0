//! Events as lines of text.

use std::time::Duration;

use console::{Color, style};

use super::clean;
use crate::{
    action::built_in_names,
    model::{Diagnosis, Event, Outcome, Verdict, clock, text},
};

/// Whether an event only says that things are going as planned.
pub fn is_routine(event: &Event) -> bool {
    matches!(
        event,
        Event::RunStarted { .. }
            | Event::StageStarted { .. }
            | Event::StageProgress { .. }
            | Event::StepStarted { .. }
            | Event::StepProgress { .. }
            | Event::StepFinished { outcome: Outcome::Ok, .. }
            | Event::RunFinished { outcome: Verdict::Done, .. }
    )
}

fn indented(lines: impl IntoIterator<Item = impl AsRef<str>>, mark: &str) -> String {
    lines.into_iter().map(|line| format!("\n        {mark}{}", line.as_ref())).collect()
}

fn seconds(count: u64) -> String {
    clock::show(Duration::from_secs(count))
}

pub fn time_left(count: u64) -> String {
    format!("about {} left", clock::roughly(Duration::from_secs(count)))
}

/// `live` says that a progress display shows what each step is doing.
pub fn describe(event: &Event, live: bool) -> Option<String> {
    let (colour, text) = match event {
        // A finding is shown with its plan, a question by asking it, and a drain says how many pods it evicted.
        Event::Finding(_) | Event::Question { .. } | Event::PodEvicted { .. } | Event::WorkloadRestored { .. } => {
            return None;
        }
        Event::StepStarted { .. } | Event::StepProgress { .. } if live => return None,
        Event::RunStarted { folder, .. } => (None, format!("recording this run, and its report.html, in {folder}")),
        Event::Notice { message } => (None, message.clone()),
        Event::StageStarted { stage, hosts } => {
            (Some(Color::Cyan), format!("== {stage} ({})", text::count(*hosts, "host")))
        }
        Event::StageProgress { finished, hosts, seconds_left, .. }
            if live || finished == hosts || *seconds_left < 10 =>
        {
            return None;
        }
        Event::StageProgress { stage, finished, hosts, seconds_left } => {
            (None, format!("{stage}: {finished} of {hosts} hosts, {}", time_left(*seconds_left)))
        }
        Event::StepStarted { host, step, .. } => (None, format!("{host}: {step} started")),
        Event::StepProgress { host, step, activity } => (None, format!("{host}: {step}: {activity}")),
        Event::StepOutput { host, step, line, urgent } => {
            // A built-in step's output is in the run folder.
            if !urgent && built_in_names().any(|name| name == step) {
                return None;
            }
            (None, format!("{host}: {step} | {line}"))
        }
        Event::StepWaiting { asking: true, .. } => return None,
        Event::StepWaiting { host, step, activity, quiet_seconds, timeout_seconds, .. } => {
            let doing = if activity.is_empty() { "at work" } else { activity };
            let times = format!("quiet for {}; its timeout is {}", seconds(*quiet_seconds), seconds(*timeout_seconds));
            (Some(Color::Yellow), format!("{host}: {step} is still {doing} ({times})"))
        }
        Event::StepFinished { host, step, outcome, seconds: took, message, last_lines, .. } => {
            let note = if message.is_empty() { String::new() } else { format!(": {message}") };
            match outcome {
                Outcome::Ok => {
                    (Some(Color::Green), format!("{host}: {step} done in {}{note}", seconds(took.round() as u64)))
                }
                Outcome::Skipped => (None, format!("{host}: {step} skipped{note}")),
                Outcome::Cancelled => (Some(Color::Yellow), message.clone()),
                Outcome::Failed | Outcome::TimedOut => {
                    (Some(Color::Red), format!("{message}{}", indented(last_lines, "| ")))
                }
            }
        }
        Event::Diagnosis { host, diagnosis: found, folder } => {
            (Some(Color::Red), diagnosis(host, found) + &indented([format!("evidence: {folder}")], ""))
        }
        Event::RunFinished { .. } => (None, summary(event)),
    };
    let text = style(clean(&text)).for_stderr();
    Some(colour.into_iter().fold(text, |text, colour| text.fg(colour)).to_string())
}

/// An event in plain words, for somebody who is not at the terminal.
pub fn headline(event: &Event) -> String {
    match event {
        Event::RunStarted { target: Some(target), .. } => format!("started, for {target}"),
        Event::RunStarted { .. } => "started".into(),
        Event::StageStarted { stage, hosts } => format!("the stage {stage} begins, on {}", text::count(*hosts, "host")),
        Event::Question { message } => format!("waiting for an answer to: {message}"),
        Event::StepFinished { message, .. } => message.clone(),
        _ => summary(event),
    }
}

pub fn diagnosis(host: &str, found: &Diagnosis) -> String {
    format!(
        "{host}: cause: {}{}{}",
        found.cause,
        indented(found.evidence.lines(), "| "),
        indented([format!("fix: {}", found.fix)], "")
    )
}

pub fn summary(event: &Event) -> String {
    let Event::RunFinished { message, unfinished, next, cost, .. } = event else { return String::new() };
    let mut lines = vec![message.clone()];
    lines.extend(cost.sentences());
    if !unfinished.is_empty() {
        lines.push(format!("Unfinished: {}", text::list(unfinished, 20)));
    }
    lines.extend(next.iter().map(|command| format!("Next: {command}")));
    lines.join("\n")
}
