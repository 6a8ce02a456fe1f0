//! What this machine's run folders say of earlier runs.

use std::{fs, path::Path};

use jiff::Timestamp;
use serde_json::Value;

use crate::model::{Json, Version};

/// When the latest `upgrade` among a cluster's `runs` began, and its target, unless it succeeded.
pub fn last_unfinished_upgrade(runs: &Path) -> Option<(Timestamp, Option<Version>)> {
    let mut upgrades = Vec::new();
    for folder in fs::read_dir(runs).ok()?.flatten().map(|entry| entry.path()) {
        let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap_or_default();
        let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap_or_default();
        if !matches!(parse(&read("run.json")).text("/command"), Some("upgrade" | "trial")) {
            continue;
        }
        let events = read("events.jsonl");
        let [first, last] =
            [events.lines().next(), events.lines().next_back()].map(|line| parse(line.unwrap_or_default()));
        if let Some(Ok(began)) = first.text("/time").map(str::parse::<Timestamp>) {
            upgrades.push((
                began,
                first.text("/target").and_then(Version::find),
                last.text("/outcome") == Some("done"),
            ));
        }
    }
    let (began, target, succeeded) = upgrades.into_iter().max()?;
    (!succeeded).then_some((began, target))
}
