//! What a change did to the workloads.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use maud::Markup;

use super::{events, table, when};
use crate::{
    history::RunLog,
    model::{Event, clock, text},
};

#[derive(Default)]
struct Toll {
    evicted: usize,
    cut_short: usize,
    /// The second at which each shortage began, and that at which it ended.
    shortages: Vec<(i64, i64)>,
    /// The hosts after whose drain no run saw it recover, as when that run was killed.
    unmeasured: BTreeSet<String>,
}

impl Toll {
    /// Drains overlap, and a moment counts once.
    fn seconds_below_strength(&mut self) -> u64 {
        self.shortages.sort_unstable();
        let mut total = 0u64;
        let mut counted_to = i64::MIN;
        for &(start, end) in &self.shortages {
            total = total.saturating_add(end.saturating_sub(start.max(counted_to)).try_into().unwrap_or(0));
            counted_to = counted_to.max(end);
        }
        total
    }
}

pub fn strength(runs: &[RunLog]) -> Option<Markup> {
    let mut tolls = BTreeMap::<&String, Toll>::new();
    for (_, event) in events(runs) {
        match event {
            Event::PodEvicted { host, workload, cut_short, .. } => {
                let toll = tolls.entry(workload).or_default();
                toll.unmeasured.insert(host.clone());
                toll.evicted += 1;
                toll.cut_short += usize::from(*cut_short);
            }
            Event::WorkloadRestored { host, workload, since, seconds } => {
                let start = since.as_second();
                let toll = tolls.entry(workload).or_default();
                toll.unmeasured.remove(host);
                toll.shortages.push((start, start.saturating_add_unsigned(*seconds)));
            }
            _ => {}
        }
    }
    let mut rows: Vec<_> =
        tolls.into_iter().map(|(workload, mut toll)| (workload, toll.seconds_below_strength(), toll)).collect();
    rows.sort_by_key(|(_, seconds, toll)| Reverse((toll.cut_short, *seconds)));
    let row = |(workload, seconds, toll): (&String, u64, Toll)| {
        let mut time = clock::show(Duration::from_secs(seconds));
        if toll.shortages.is_empty() {
            time = "not measured".into();
        } else if !toll.unmeasured.is_empty() {
            time = format!("at least {time}; not measured for {}", text::list(&toll.unmeasured, 5));
        }
        [workload.clone(), toll.evicted.to_string(), toll.cut_short.to_string(), time]
    };
    table(["Workload", "Pods evicted", "before they had finished", "Time below strength"], rows.into_iter().map(row))
}

pub fn evictions(runs: &[RunLog]) -> Option<Markup> {
    let rows = events(runs).filter_map(|(time, event)| match event {
        Event::PodEvicted { host, pod, cut_short, .. } => {
            let note = if *cut_short { "It had not finished." } else { "" };
            Some([when(time), host.clone(), pod.clone(), note.into()])
        }
        _ => None,
    });
    table(["Drain ended", "Host", "Pod", "Note"], rows)
}
