//! A change, of one run or of several, as one page for a ticket. It has no script, and loads nothing.

mod hosts;
#[cfg(test)]
mod tests;
mod timeline;
mod workloads;

use std::time::Duration;

use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{clean, lines, plan};
use crate::{
    history::{ROLLBACK, RunLog, TRIAL, UPGRADE},
    model::{Event, Finding, Outcome, clock, text},
};

/// A longer table is folded away.
const MOST_ROWS: usize = 30;

/// `None` if it has no rows.
fn table<const N: usize>(heads: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Option<Markup> {
    let rows = Vec::from_iter(rows);
    let table = html! {
        table {
            tr { @for head in heads { th { (head) } } } "\n"
            @for row in &rows {
                tr { @for cell in row { td { (clean(cell)) } } } "\n"
            }
        }
    };
    match rows.len() {
        0 => None,
        1..=MOST_ROWS => Some(table),
        count => Some(html! { details { summary { (count) " rows" } (table) } }),
    }
}

/// `None` if there are no parts.
fn joined(parts: impl Iterator<Item = Markup>) -> Option<Markup> {
    let parts = Vec::from_iter(parts);
    (!parts.is_empty()).then(|| html! { @for part in parts { (part) } })
}

/// An enum's name in JSON.
fn word(value: &impl serde::Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|value| Some(value.as_str()?.to_owned())).unwrap_or_default()
}

fn when(time: Timestamp) -> String {
    time.strftime("%F %T").to_string()
}

fn events(runs: &[RunLog]) -> impl Iterator<Item = (Timestamp, &Event)> {
    runs.iter().flat_map(RunLog::events)
}

/// When a run's log begins, and how long it goes on.
fn span(run: &RunLog) -> (Timestamp, Duration) {
    let start = run.entries.first().map_or(Timestamp::UNIX_EPOCH, |entry| entry.time);
    (start, run.entries.last().map_or(Duration::ZERO, |entry| entry.time.duration_since(start).unsigned_abs()))
}

/// A run's outcome, and its last words.
fn ending(run: &RunLog) -> (&'static str, String) {
    match run.events().next_back() {
        Some((_, ending @ Event::RunFinished { outcome, .. })) => (outcome.name(), lines::summary(ending)),
        _ => {
            ("unended", "The run has not said how it ended: it was killed, lost its link, or is still going on.".into())
        }
    }
}

/// `runs` are in order.
pub fn render(cluster: &str, runs: &[RunLog]) -> String {
    let (Some(first), Some(last)) = (runs.first(), runs.last()) else { return String::new() };
    let sections = [
        ("Runs", table_of_runs(runs).filter(|_| runs.len() > 1)),
        ("Versions", hosts::versions(runs)),
        ("What went wrong", trouble(runs)),
        ("Timeline", joined(runs.iter().filter_map(|run| timeline::render(run, runs.len() > 1)))),
        ("Workloads", workloads::strength(runs)),
        ("Evicted pods", workloads::evictions(runs)),
        ("Probes", hosts::probes(runs)),
        ("Backups", hosts::backups(runs)),
        ("Findings", findings(runs)),
    ];
    let is_finished_trial = first.header.subject == TRIAL && runs.iter().any(|run| run.header.subject == UPGRADE);
    let subject = if is_finished_trial { UPGRADE } else { &first.header.subject };
    let admins: indexmap::IndexSet<&String> = runs.iter().map(|run| &run.header.admin).collect();
    let (outcome, message) = ending(runs.iter().rfind(|run| is_of(first, run)).unwrap_or(last));
    let title = clean(&format!("upkeel {subject}: {cluster}"));
    let about = format!(
        "{} by {}, from {}, for {} in all, with upkeel {}. Times are in UTC.",
        text::count(runs.len(), "run"),
        text::list(admins, 10),
        when(span(first).0),
        clock::show(runs.iter().map(|run| span(run).1).sum()),
        last.header.upkeel,
    );
    let page = html! {
        (DOCTYPE) "\n"
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { (title) } "\n"
                p { (clean(&about)) } "\n"
                pre class={ "verdict " (outcome) } { (clean(&message)) } "\n"
                @for (head, body) in sections {
                    @if let Some(body) = body {
                        h2 { (head) } "\n" (body) "\n"
                    }
                }
            }
        }
        "\n"
    };
    page.into_string()
}

/// Whether a run went on with the first one's work or undid it, rather than came between.
fn is_of(first: &RunLog, run: &RunLog) -> bool {
    let (began, own) = (first.header.subject.as_str(), run.header.subject.as_str());
    own == began || own == ROLLBACK || [began, own] == [TRIAL, UPGRADE] || [began, own] == [UPGRADE, TRIAL]
}

fn table_of_runs(runs: &[RunLog]) -> Option<Markup> {
    let row = |run: &RunLog| {
        let (start, length) = span(run);
        let (_, message) = ending(run);
        let header = &run.header;
        [when(start), clock::show(length), header.subject.clone(), header.admin.clone(), message]
    };
    table(["Began", "Took", "Command", "By", "Ended"], runs.iter().map(row))
}

fn trouble(runs: &[RunLog]) -> Option<Markup> {
    let part = |(time, event): (Timestamp, &Event)| match event {
        Event::StepFinished { outcome: Outcome::Failed | Outcome::TimedOut, message, last_lines, .. } => Some(html! {
            h3 { (when(time)) ": " (clean(message)) } "\n"
            pre { (clean(&last_lines.join("\n"))) } "\n"
        }),
        Event::Diagnosis { host, diagnosis, folder } => Some(html! {
            p { b { "Cause on " (clean(host)) ":" } " " (clean(&diagnosis.cause)) } "\n"
            pre { (clean(&diagnosis.evidence)) } "\n"
            p { b { "Fix:" } " " (clean(&diagnosis.fix)) } "\n"
            p { "All the evidence is in " code { (clean(folder)) } "." } "\n"
        }),
        _ => None,
    };
    joined(events(runs).filter_map(part))
}

fn findings(runs: &[RunLog]) -> Option<Markup> {
    let of_event = |(_, event): (Timestamp, &Event)| match event {
        Event::Finding(finding) => Some(finding.clone()),
        _ => None,
    };
    let mut all: Vec<Finding> = events(runs).filter_map(of_event).collect();
    all.sort_by_key(|finding| finding.severity);
    let rows = plan::alike(&all).into_iter().map(|(found, hosts, _)| {
        let severity = plan::severity(found).into();
        [severity, found.check.clone(), text::list(hosts, 20), found.message.clone(), found.fix.clone()]
    });
    table(["Severity", "Check", "Host", "Finding", "Fix"], rows)
}
