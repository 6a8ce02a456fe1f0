//! A plan's brief in words, for the text and for the Markdown.

use std::time::Duration;

use super::table;
use crate::{
    model::{clock, text},
    plan::{AddOn, Brief, Felt, Impact, Replacement},
};

const MOST_HOSTS: usize = 8;
const MOST_WORKLOADS: usize = 20;

pub fn cells(row: &Replacement, most_hosts: usize) -> [String; 4] {
    [row.what.clone(), row.before.clone(), row.after.clone(), text::list(&row.hosts, most_hosts)]
}

pub fn add_on_cells(row: &AddOn) -> [String; 4] {
    let mut kubernetes = row.kubernetes.clone().unwrap_or("unknown".into());
    if row.fits == Some(false) {
        kubernetes.push_str(", so it does not fit");
    }
    kubernetes.extend(row.end_of_life.map(|date| format!("; end of life {date}")));
    [row.name.clone(), row.kind.clone(), row.version.clone(), kubernetes]
}

/// It is empty if there are none.
pub fn add_ons(rows: &[AddOn]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    table(["", "KIND", "VERSION", "FOR KUBERNETES"], rows.iter().map(add_on_cells))
}

pub fn fate(impact: &Impact) -> String {
    let effect = match impact.effect {
        Felt::Deleted => "deleted, with nothing to replace it",
        Felt::Down => "down for a while",
        Felt::GivenTime => "given time to finish, or else its host is set aside",
        Felt::WaitedFor => "left to finish, and never evicted",
        Felt::ReplacedFirst => "replaced before it is evicted, if another Node has room",
        Felt::Moves => "moved, while other replicas serve",
    };
    format!("{effect}{}", if impact.loses_data { ", and its emptyDir data is lost" } else { "" })
}

pub fn estimate(brief: &Brief) -> String {
    format!("About {}. {}", clock::roughly(Duration::from_secs(brief.estimate.seconds)), brief.estimate.basis)
}

pub fn render(brief: &Brief) -> String {
    let mut out = String::new();
    let mut section = |head: &str, body: String| {
        if !body.is_empty() {
            out.push_str(&format!("{head}:\n"));
            out.extend(body.lines().map(|line| format!("     {line}\n")));
        }
    };
    for (head, rows) in [("Versions", &brief.versions), ("Images", &brief.images)] {
        if !rows.is_empty() {
            section(head, table(["", "BEFORE", "AFTER", "ON"], rows.iter().map(|row| cells(row, MOST_HOSTS))));
        }
    }
    section("Add-ons", add_ons(&brief.add_ons));
    let alike = brief.workloads.chunk_by(|one, other| fate(one) == fate(other));
    let line = |impacts: &[Impact]| {
        format!("{}: {}\n", fate(&impacts[0]), text::list(impacts.iter().map(|one| &one.workload), MOST_WORKLOADS))
    };
    section("Workloads", alike.map(line).collect());
    section("The API", brief.api.detail.clone());
    section("Time", estimate(brief));
    section("The way back", brief.way_back.join("\n"));
    out
}
