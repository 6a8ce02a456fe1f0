//! A plan as text.

use std::collections::BTreeSet;

use crate::{
    action::{Action, Bound, PlannedStep},
    model::{Finding, Severity, clock, text},
    plan::{Plan, Stage, Task},
};

const MOST_HOSTS: usize = 8;
const MOST_FIELDS: usize = 12;

/// Gathers items that share a key, in the order in which the keys first appear.
fn grouped<K: PartialEq, V>(items: impl Iterator<Item = (K, V)>) -> Vec<(K, Vec<V>)> {
    let mut groups: Vec<(K, Vec<V>)> = Vec::new();
    for (key, value) in items {
        match groups.iter_mut().rfind(|(known, _)| *known == key) {
            Some((_, values)) => values.push(value),
            None => groups.push((key, vec![value])),
        }
    }
    groups
}

/// Each distinct finding once, with the hosts that have it and the values of `--allow` for them.
pub(super) fn alike(findings: &[Finding]) -> Vec<(&Finding, BTreeSet<&String>, BTreeSet<&str>)> {
    let keyed = findings.iter().map(|f| ((f.severity, &f.check, &f.message, &f.fix), f));
    let mut distinct = Vec::new();
    for (_, same) in grouped(keyed) {
        let hosts = same.iter().filter_map(|finding| finding.host.as_ref()).collect();
        distinct.push((same[0], hosts, same.iter().filter_map(|finding| finding.allow.as_deref()).collect()));
    }
    distinct
}

pub(super) fn severity(finding: &Finding) -> &'static str {
    match finding.severity {
        Severity::Blocker => "blocker",
        Severity::Unknown => "unknown",
        Severity::Warning => "warning",
        Severity::Handled => "handled",
    }
}

pub fn findings(findings: &[Finding]) -> String {
    let indent = |text: &str| text.replace('\n', "\n          ");
    let mut out = String::new();
    for (finding, hosts, values) in alike(findings) {
        let Finding { check, message, fix, .. } = finding;
        let word = severity(finding);
        let lead = if finding.severity == Severity::Handled { "" } else { "fix: " };
        let place = if hosts.is_empty() { String::new() } else { format!("{}: ", text::list(hosts, MOST_HOSTS)) };
        out.push_str(&format!("{word} [{check}] {place}{}\n        {lead}{}\n", indent(message), indent(fix)));
        if !values.is_empty() {
            let value = if values.len() > MOST_HOSTS { check.clone() } else { Vec::from_iter(values).join(",") };
            out.push_str(&format!("        or, to go on in spite of it: --allow {}\n", for_a_shell(&value)));
        }
    }
    out
}

fn for_a_shell(word: &str) -> String {
    if word.chars().all(|c| c.is_ascii_alphanumeric() || "=,/-_.:".contains(c)) {
        return word.into();
    }
    shlex::try_quote(word).map(String::from).unwrap_or_default()
}

pub fn render(plan: &Plan) -> String {
    let verdict = plan.brief.iter().flat_map(|brief| super::verdict::lines(plan, brief));
    let mut out: String = verdict.map(|(head, said)| format!("{:14}{said}\n", format!("{head}:"))).collect();
    if !out.is_empty() {
        out.push('\n');
    }
    out.push_str(&findings(&plan.findings));
    if !plan.findings.is_empty() && !plan.stages.is_empty() {
        out.push('\n');
    }
    for hop in plan.hops() {
        out.extend(hop.target.filter(|_| !plan.later.is_empty()).map(|target| format!("To {target}:\n")));
        let changes: String = changes(hop).iter().map(|change| format!("     {change}\n")).collect();
        if !changes.is_empty() {
            out.push_str(&format!("It changes:\n{changes}\n"));
        }
        for (index, stage) in hop.stages.iter().enumerate() {
            out.push_str(&format!("{}. {}{}\n", index + 1, stage.name, pace(stage)));
            out.extend(parts(stage, MOST_HOSTS).iter().map(|(who, steps)| format!("     {who}: {steps}\n")));
        }
    }
    if let Some(brief) = &plan.brief {
        out.push_str(&format!("\n{}", super::brief::render(brief)));
    }
    out
}

/// The same change on many hosts is one line, and so are a folder's files that are replaced whole.
pub(super) fn changes(plan: &Plan) -> Vec<String> {
    let on_hosts = grouped(plan.changes.iter().map(|change| ((&change.what, &change.fields), change.host.as_ref())));
    let keyed = on_hosts.into_iter().map(|((what, fields), hosts)| {
        let hosts: Vec<&String> = hosts.into_iter().flatten().collect();
        let whole_file = what.rsplit_once('/').filter(|_| !hosts.is_empty() && fields.is_empty());
        let (place, file) = whole_file.filter(|(_, file)| !file.is_empty()).unwrap_or((what, ""));
        ((place, hosts, fields), file)
    });
    let mut lines = Vec::new();
    for ((place, hosts, fields), files) in grouped(keyed) {
        let mut line = match files[..] {
            [""] => place.to_owned(),
            [file] => format!("{place}/{file}"),
            _ => format!("{place}/{{{}}}", files.join(",")),
        };
        if !hosts.is_empty() {
            line.push_str(&format!(" on {}", text::list(hosts, MOST_HOSTS)));
        }
        if !fields.is_empty() {
            line.push_str(&format!(": {}", text::list(fields, MOST_FIELDS)));
        }
        lines.push(line);
    }
    lines
}

/// Who does which steps in a stage.
pub(super) fn parts(stage: &Stage, most_hosts: usize) -> Vec<(String, String)> {
    let steps = |task: &Task| {
        let name = |step: &PlannedStep| match &step.action {
            Action::Soak { time, .. } => format!("{} ({})", step.name, clock::show(*time)),
            Action::Bound(Bound { detail: Some(detail), .. }) => format!("{} ({detail})", step.name),
            _ if step.condition.is_some() => format!("{} (if needed)", step.name),
            _ => step.name.clone(),
        };
        text::list(task.steps.iter().map(name), usize::MAX)
    };
    let mut parts = Vec::new();
    for ((is_canary, steps), hosts) in grouped(stage.tasks.iter().map(|task| ((task.canary, steps(task)), &task.host)))
    {
        let part = if is_canary { ", as canaries" } else { "" };
        parts.push((format!("{}{part}", text::list(hosts, most_hosts)), steps));
    }
    let when = match stage.tasks.iter().any(|task| task.canary) {
        true => "after the canaries",
        false if stage.canaries.are_done => "before them",
        false => "after the first host",
    };
    parts.extend(stage.after_canary.iter().map(|task| (when.into(), steps(task))));
    parts
}

pub(super) fn pace(stage: &Stage) -> String {
    let shared = stage.tasks.iter().filter(|task| !task.exclusive).count();
    let pace = match stage.concurrency.size {
        _ if stage.tasks.len() == 1 => return String::new(),
        size if size == 1 || shared <= 1 => return " (one at a time)".into(),
        size if stage.concurrency.canary => format!("one first, then {size} at a time"),
        size if size < shared => format!("{size} at a time"),
        _ => "all at once".into(),
    };
    format!(" ({}{pace})", if shared < stage.tasks.len() { "quorum members one at a time; the others " } else { "" })
}
