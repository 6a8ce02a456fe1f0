//! What a change did to the hosts, and what it kept and proved.

use indexmap::IndexMap;
use maud::Markup;

use super::{events, table, when, word};
use crate::{
    history::{HostVersions, Item, ROLLBACK, RunLog, TRIAL, UPGRADE},
    model::{Event, Outcome, Version},
};

/// From the first that a host said of itself to the last.
pub fn versions(runs: &[RunLog]) -> Option<Markup> {
    let mut hosts = IndexMap::<&String, (&HostVersions, Option<&HostVersions>)>::new();
    for entry in runs.iter().flat_map(|run| &run.entries) {
        let Item::Versions { versions } = &entry.item else { continue };
        // What a host said before it stopped answering is not what it has afterwards.
        hosts.values_mut().for_each(|(_, last)| *last = None);
        for (host, now) in versions {
            hosts.entry(host).and_modify(|(_, last)| *last = Some(now)).or_insert((now, None));
        }
    }
    let moves_versions = runs.iter().any(|run| [UPGRADE, TRIAL, ROLLBACK].contains(&run.header.subject.as_str()));
    if hosts.values().all(|(_, last)| last.is_none()) && !moves_versions {
        return None;
    }
    let cells = |own: &HostVersions| {
        let shown = |version: Option<Version>| version.map(String::from).unwrap_or_default();
        [
            shown(own.kubelet),
            shown(own.api_server) + &own.emulates.map(|old| format!(" as {}", old.minor_release())).unwrap_or_default(),
            own.containerd.map(Version::number).unwrap_or_default(),
            own.kernel.clone(),
        ]
    };
    let row = |(host, (first, last)): (&String, (&HostVersions, Option<&HostVersions>))| {
        let [kubelet, server, containerd, kernel] = cells(first);
        let [kubelet_now, server_now, containerd_now, kernel_now] =
            last.map_or(["not known"; 4].map(String::from), cells);
        [host.clone(), kubelet, kubelet_now, server, server_now, containerd, containerd_now, kernel, kernel_now]
    };
    let heads = [
        "Host",
        "Kubelet before",
        "after",
        "API server before",
        "after",
        "containerd before",
        "after",
        "Kernel before",
        "after",
    ];
    table(heads, hosts.into_iter().map(row))
}

pub fn probes(runs: &[RunLog]) -> Option<Markup> {
    let rows = events(runs).filter_map(|(time, event)| match event {
        Event::StepFinished { stage, step, outcome, message, .. } if step == "probe" || step == "canary-soak" => {
            Some([when(time), stage.clone(), word(outcome), message.clone()])
        }
        _ => None,
    });
    table(["Time", "Stage", "Outcome", "Result"], rows)
}

pub fn backups(runs: &[RunLog]) -> Option<Markup> {
    let rows = events(runs).filter_map(|(time, event)| match event {
        Event::StepFinished { host, step, outcome: Outcome::Ok, message, .. }
            if step == "backup" || step == "fresh-snapshot" =>
        {
            Some([when(time), host.clone(), message.clone()])
        }
        _ => None,
    });
    table(["Time", "Host", "Where it is"], rows)
}
