//! The five lines that a plan begins with.

use std::{collections::BTreeSet, time::Duration};

use crate::{
    model::{Severity, clock, text},
    plan::{Brief, Felt, Impact, Plan},
};

const MOST_NAMES: usize = 5;

pub fn lines(plan: &Plan, brief: &Brief) -> [(&'static str, String); 5] {
    let way_back = brief.way_back.iter().find(|sentence| sentence.contains("rollback")).or(brief.way_back.first());
    [
        ("Change", change(plan, brief)),
        ("Verdict", verdict(plan)),
        ("Time", format!("About {}.", clock::roughly(Duration::from_secs(brief.estimate.seconds)))),
        ("Down or lost", losses(brief)),
        ("Way back", way_back.cloned().unwrap_or_else(|| "None.".into())),
    ]
}

fn change(plan: &Plan, brief: &Brief) -> String {
    let hosts: BTreeSet<&String> = plan.hosts_with(|_| true).collect();
    let hops = if plan.later.is_empty() { String::new() } else { format!(", in {} hops", plan.later.len() + 1) };
    let Some(first) = brief.versions.first() else {
        return format!("{}, on {}.", brief.cluster, text::count(hosts.len(), "host"));
    };
    let alike = brief.versions.iter().filter(|row| row.what == first.what);
    let before: BTreeSet<&String> = alike.map(|row| &row.before).collect();
    format!("{}'s {} from {} to {}{hops}.", brief.cluster, first.what, text::list(before, MOST_NAMES), first.after)
}

fn verdict(plan: &Plan) -> String {
    let blocking: BTreeSet<&String> = plan.findings.iter().filter(|one| one.blocks).map(|one| &one.check).collect();
    let doubtful = plan.findings.iter().filter(|one| one.severity != Severity::Handled);
    let doubtful: BTreeSet<&String> = doubtful.map(|one| &one.check).collect();
    match (blocking.is_empty(), doubtful.is_empty()) {
        (false, _) => format!("It cannot go. See below for: {}.", text::list(blocking, MOST_NAMES)),
        (true, false) => format!("It can go, with warnings for: {}.", text::list(doubtful, MOST_NAMES)),
        (true, true) => "It can go.".into(),
    }
}

fn losses(brief: &Brief) -> String {
    let mut parts = Vec::new();
    if brief.api.times_away > 0 {
        parts.push(format!("the API is away {}", text::count(brief.api.times_away, "time")));
    }
    let mut name = |head: &str, wanted: fn(&Impact) -> bool| {
        let names: Vec<&String> = brief.workloads.iter().filter(|one| wanted(one)).map(|one| &one.workload).collect();
        parts.extend((!names.is_empty()).then(|| format!("{head} {}", text::list(names, MOST_NAMES))));
    };
    name("down for a while:", |one| one.effect == Felt::Down);
    name("deleted:", |one| one.effect == Felt::Deleted);
    name("emptyDir data lost:", |one| one.loses_data);
    if parts.is_empty() { "Nothing that upkeel can foresee.".into() } else { format!("{}.", parts.join("; ")) }
}
