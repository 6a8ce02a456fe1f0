//! A change, of one run or of several, as one page for a ticket. It has no script, and loads nothing.

mod hosts;
#[cfg(test)]
mod tests;
mod timeline;
mod workloads;

use std::time::Duration;

use jiff::Timestamp;

use super::{clean, lines, plan};
use crate::{
    history::{ROLLBACK, RunLog, TRIAL, UPGRADE},
    model::{Event, Finding, Outcome, clock, text},
};

/// A longer table is folded away.
const MOST_ROWS: usize = 30;

fn escaped(text: &str) -> String {
    clean(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// An enum's name in JSON.
fn word(value: &impl serde::Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|value| Some(value.as_str()?.to_owned())).unwrap_or_default()
}

fn table<const N: usize>(heads: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let row = |cells: [String; N]| {
        format!("<tr>{}</tr>\n", cells.map(|cell| format!("<td>{}</td>", escaped(&cell))).concat())
    };
    let rows: Vec<String> = rows.into_iter().map(row).collect();
    let table =
        format!("<table><tr>{}</tr>\n{}</table>", heads.map(|head| format!("<th>{head}</th>")).concat(), rows.concat());
    match rows.len() {
        0 => String::new(),
        1..=MOST_ROWS => table,
        count => format!("<details><summary>{count} rows</summary>{table}</details>"),
    }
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
        ("Runs", if runs.len() > 1 { table_of_runs(runs) } else { String::new() }),
        ("Versions", hosts::versions(runs)),
        ("What went wrong", trouble(runs)),
        ("Timeline", runs.iter().map(|run| timeline::render(run, runs.len() > 1)).collect()),
        ("Workloads", workloads::strength(runs)),
        ("Evicted pods", workloads::evictions(runs)),
        ("Probes", hosts::probes(runs)),
        ("Backups", hosts::backups(runs)),
        ("Findings", findings(runs)),
    ];
    let sections = sections.iter().filter(|(_, body)| !body.is_empty());
    let sections: String = sections.map(|(head, body)| format!("<h2>{head}</h2>\n{body}\n")).collect();
    let is_finished_trial = first.header.subject == TRIAL && runs.iter().any(|run| run.header.subject == UPGRADE);
    let subject = if is_finished_trial { UPGRADE } else { &first.header.subject };
    let admins: indexmap::IndexSet<&String> = runs.iter().map(|run| &run.header.admin).collect();
    let (outcome, message) = ending(runs.iter().rfind(|run| is_of(first, run)).unwrap_or(last));
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\"><meta name=\"viewport\" content=\"width=device-width\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>{title}</title><style>\n{}</style></head><body>\n<h1>{title}</h1>\n\
         <p>{} by {}, from {}, for {} in all, with upkeel {}. Times are in UTC.</p>\n\
         <pre class=\"verdict {outcome}\">{}</pre>\n{sections}</body></html>\n",
        include_str!("style.css"),
        text::count(runs.len(), "run"),
        escaped(&text::list(admins, 10)),
        when(span(first).0),
        clock::show(runs.iter().map(|run| span(run).1).sum()),
        escaped(&last.header.upkeel),
        escaped(&message),
        title = escaped(&format!("upkeel {subject}: {cluster}")),
    )
}

/// Whether a run went on with the first one's work or undid it, rather than came between.
fn is_of(first: &RunLog, run: &RunLog) -> bool {
    let (began, own) = (first.header.subject.as_str(), run.header.subject.as_str());
    own == began || own == ROLLBACK || [began, own] == [TRIAL, UPGRADE] || [began, own] == [UPGRADE, TRIAL]
}

fn table_of_runs(runs: &[RunLog]) -> String {
    let row = |run: &RunLog| {
        let (start, length) = span(run);
        let (_, message) = ending(run);
        let header = &run.header;
        [when(start), clock::show(length), header.subject.clone(), header.admin.clone(), message]
    };
    table(["Began", "Took", "Command", "By", "Ended"], runs.iter().map(row))
}

fn trouble(runs: &[RunLog]) -> String {
    let part = |(time, event): (Timestamp, &Event)| match event {
        Event::StepFinished { outcome: Outcome::Failed | Outcome::TimedOut, message, last_lines, .. } => {
            format!("<h3>{}: {}</h3>\n<pre>{}</pre>\n", when(time), escaped(message), escaped(&last_lines.join("\n")))
        }
        Event::Diagnosis { host, diagnosis, folder } => format!(
            "<p><b>Cause on {}:</b> {}</p>\n<pre>{}</pre>\n<p><b>Fix:</b> {}</p>\n<p>All the evidence is in <code>{}</code>.</p>\n",
            escaped(host),
            escaped(&diagnosis.cause),
            escaped(&diagnosis.evidence),
            escaped(&diagnosis.fix),
            escaped(folder)
        ),
        _ => String::new(),
    };
    events(runs).map(part).collect()
}

fn findings(runs: &[RunLog]) -> String {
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
