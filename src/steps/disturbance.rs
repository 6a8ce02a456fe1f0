//! What drains do to workloads: which pods go, how long each workload is short of replicas, and where it ends.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;

use super::{Execution, HostStep, Steps};
use crate::{
    cluster::drain::{Eviction, Loss},
    model::{Event, Finding, clock, text},
};

/// None of this is worth holding up the work for.
const ASKING_TIME: Duration = Duration::from_secs(20);

const LAST_LOOK: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Disturbances {
    /// For each host, the first eviction of a ready replica of each controller, until the replacements are ready.
    open: BTreeMap<String, BTreeMap<String, Eviction>>,
    /// The workloads that have been moved since the last look at where they are.
    moved: BTreeSet<String>,
}

fn seconds_between(start: Timestamp, end: Timestamp) -> u64 {
    (end.as_second() - start.as_second()).max(1).unsigned_abs()
}

impl Steps<'_> {
    pub(super) fn note_evictions(
        &self,
        here: HostStep<'_>,
        mut evictions: Vec<Eviction>,
        unfinished: &BTreeSet<String>,
    ) {
        let host = here.host.name();
        evictions.sort_by_key(|eviction| eviction.time);
        for eviction in evictions {
            let Eviction { pod, workload, replica_of, .. } = eviction.clone();
            let cut_short = unfinished.contains(&pod);
            (self.execution.events)(Event::PodEvicted {
                host: host.into(),
                pod,
                workload: workload.clone(),
                cut_short,
            });
            if let Some(key) = replica_of {
                let mut disturbances = self.disturbances.lock();
                disturbances.moved.insert(workload);
                let loss = eviction.loss;
                let first = disturbances.open.entry(host.into()).or_default().entry(key).or_insert(eviction);
                first.loss = first.loss.max(loss);
            }
        }
    }

    /// For a host whose evicted pods have all been replaced.
    pub async fn note_recovery(&self, here: HostStep<'_>) {
        let host = here.host.name();
        let open = self.disturbances.lock().open.remove(host).unwrap_or_default();
        let now = Timestamp::now();
        let note = async |(key, eviction): (String, Eviction)| {
            let readied = clock::within(ASKING_TIME, here.cluster.last_readied(&key)).await;
            // A Node's clock may be off, and gives whole seconds.
            let end = readied.and_then(Result::ok).flatten().map_or(now, |time| time.min(now));
            let Eviction { workload, time: since, loss, .. } = eviction;
            let seconds = if loss == Loss::Nothing { 0 } else { seconds_between(since, end) };
            if loss == Loss::Service {
                *self.cost.lock().down_seconds.entry(workload.clone()).or_default() += seconds;
            }
            (self.execution.events)(Event::WorkloadRestored { host: host.into(), workload, since, seconds });
        };
        futures::future::join_all(open.into_iter().map(&note)).await;
    }

    /// For the hosts that were not seen back. A workload that cannot be asked about counts as down.
    pub(super) async fn note_what_is_still_down(&self) {
        let open = std::mem::take(&mut self.disturbances.lock().open);
        let note = async |(key, eviction): (String, Eviction)| {
            let readied = clock::within(LAST_LOOK, self.execution.cluster.last_readied(&key)).await;
            let (readied, now) = (readied.and_then(Result::ok).flatten(), Timestamp::now());
            let mut cost = self.cost.lock();
            let seconds = seconds_between(eviction.time, readied.map_or(now, |time| time.min(now)));
            *cost.down_seconds.entry(eviction.workload.clone()).or_default() += seconds;
            cost.still_down.extend(readied.is_none().then_some(eviction.workload));
        };
        let lost = open.into_values().flatten().filter(|(_, eviction)| eviction.loss == Loss::Service);
        futures::future::join_all(lost.map(&note)).await;
    }

    /// Names the workloads that this run has moved, and that now have all their replicas on one Node.
    pub(super) async fn name_gathered_workloads(&self) {
        let Execution { cluster, options, .. } = self.execution;
        let moved = std::mem::take(&mut self.disturbances.lock().moved);
        if moved.is_empty() {
            return;
        }
        let Some(Ok(workloads)) = clock::within(3 * ASKING_TIME, cluster.workloads()).await else { return };
        let gathered = |name: &String| Some(format!("{name} on {}", workloads.get(name)?.gathered_on()?));
        let gathered: Vec<String> = moved.iter().filter_map(gathered).collect();
        if !gathered.is_empty() {
            let message = format!("the drains have left all the replicas of {}", text::list(gathered, 30));
            let inventory = options.inventory.path.display().to_string();
            let command = options.command.with(&["spread".into(), "-i".into(), inventory]);
            let fix = format!("`{command}` moves half of them, one at a time and within their budgets");
            self.report(vec![Finding::warning("gathered", None, message, fix)]);
        }
    }
}
