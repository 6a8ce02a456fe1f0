//! A plan as text.

use crate::model::{Finding, Plan, Severity, Stage, text};

const MOST_HOSTS: usize = 8;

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

/// The same finding on many hosts prints once.
pub fn findings(findings: &[Finding]) -> String {
    let same = findings.iter().map(|f| ((f.severity, &f.check, &f.message, &f.fix), f.host.as_ref()));
    let paragraph =
        |((severity, check, message, fix), hosts): ((Severity, &String, &String, &String), Vec<Option<&String>>)| {
            let (word, lead) = match severity {
                Severity::Blocker => ("blocker", "fix: "),
                Severity::Unknown => ("unknown", "fix: "),
                Severity::Warning => ("warning", "fix: "),
                Severity::Handled => ("handled", ""),
            };
            let hosts = text::list(hosts.into_iter().flatten().collect::<std::collections::BTreeSet<_>>(), MOST_HOSTS);
            let place = if hosts.is_empty() { hosts } else { format!("{hosts}: ") };
            let indent = |text: &str| text.replace('\n', "\n          ");
            format!("{word} [{check}] {place}{}\n        {lead}{}\n", indent(message), indent(fix))
        };
    grouped(same).into_iter().map(paragraph).collect()
}

pub fn render(plan: &Plan) -> String {
    let mut out = findings(&plan.findings);
    if plan.is_blocked() {
        return out;
    }
    if !out.is_empty() && !plan.stages.is_empty() {
        out.push('\n');
    }
    for hop in plan.hops() {
        out.extend(hop.target.filter(|_| !plan.later.is_empty()).map(|target| format!("To {target}:\n")));
        stages(hop, &mut out);
    }
    out
}

fn stages(plan: &Plan, out: &mut String) {
    for (index, stage) in plan.stages.iter().enumerate() {
        out.push_str(&format!("{}. {}{}\n", index + 1, stage.name, pace(stage)));
        let steps = stage
            .tasks
            .iter()
            .map(|task| (text::list(task.steps.iter().map(|step| &step.name), usize::MAX), &task.host));
        for (steps, hosts) in grouped(steps) {
            out.push_str(&format!("     {}: {steps}\n", text::list(hosts, MOST_HOSTS)));
        }
    }
}

fn pace(stage: &Stage) -> String {
    let shared = stage.tasks.iter().filter(|task| !task.exclusive).count();
    let pace = match stage.window.size {
        _ if stage.tasks.len() == 1 => return String::new(),
        size if size == 1 || shared <= 1 => return " (one at a time)".into(),
        size if stage.window.canary => format!("one first, then {size} at a time"),
        size if size < shared => format!("{size} at a time"),
        _ => "all at once".into(),
    };
    format!(" ({}{pace})", if shared < stage.tasks.len() { "control planes one at a time; the others " } else { "" })
}
