//! Holds a host back until the cluster's storage has recovered from the host before.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use parking_lot::Mutex;

use crate::{
    cluster::Error,
    facts::{ClusterFacts, Storage, StorageFault},
    model::{Failure, text},
    steps::{HostStep, wait},
};

/// Each look lists every volume.
const BETWEEN_LOOKS: Duration = Duration::from_secs(3);

/// One gate's view of the storage.
pub struct Watch<'a> {
    here: HostStep<'a>,
    /// The survey's facts and the host's Node. `None` if this gate does not wait for storage.
    scope: Option<(&'a ClusterFacts, &'a str)>,
    in_hand: &'a Mutex<BTreeSet<String>>,
    /// The time on each status when this gate first saw it.
    first_seen: Mutex<BTreeMap<String, String>>,
}

impl<'a> Watch<'a> {
    pub fn new(here: HostStep<'a>, in_hand: &'a Mutex<BTreeSet<String>>) -> Self {
        let facts = here.survey.cluster.as_ref().ok().filter(|facts| !facts.storage.is_empty());
        let facts = facts.filter(|_| here.plan.minds_storage() && !here.options.allow.whole("storage"));
        Self { here, scope: facts.zip(here.facts.node_name.as_deref()), in_hand, first_seen: Mutex::default() }
    }

    pub async fn is_healthy(&self) -> Result<bool, Failure> {
        Ok(wait::retry(self.here.context, || self.obstacles()).await?.is_empty())
    }

    pub async fn until_healthy(&self) -> Result<(), Failure> {
        let context = self.here.context;
        let mut last_subject = None;
        let waited = async {
            loop {
                let obstacles = wait::retry(context, || self.obstacles()).await?;
                let Some(first) = obstacles.first() else { return Ok::<_, Failure>(()) };
                last_subject = Some(first.subject.clone());
                let messages = obstacles.iter().map(|fault| &fault.message);
                context.activity(format!("waiting for storage: {}", text::list(messages, 3)));
                context.pause(BETWEEN_LOOKS).await?;
            }
        };
        match (waited.await, last_subject) {
            (Err(failure), Some(subject)) if context.timed_out() => Err(failure.and(format!(
                "run the same command again, with --timeout {}=2h if recovery is slow, \
                 or with --allow storage={subject} to go on in spite of it",
                context.step.name
            ))),
            (result, _) => result,
        }
    }

    async fn obstacles(&self) -> Result<Vec<StorageFault>, Error> {
        let Some((facts, node)) = self.scope else { return Ok(vec![]) };
        let in_hand = self.in_hand.lock().clone();
        // Storage may be waiting for this very host, and it can get no worse for finishing it.
        if self.here.cluster.is_out_of_service(node, in_hand.contains(node)).await? {
            return Ok(vec![]);
        }
        let allow = &self.here.options.allow;
        let mut obstacles = Vec::new();
        for operator in facts.storage.keys().filter(|operator| !allow.names("storage", operator)) {
            let holds_data = facts.holds_data(node, operator);
            // The storage is bound to be degraded for as long as one of its hosts is out, and this host adds nothing to that.
            if !holds_data && in_hand.iter().any(|other| facts.holds_data(other, operator)) {
                continue;
            }
            let Some(storage) = self.here.cluster.storage(operator).await? else { continue };
            let stale = if holds_data { self.stale(operator, &storage) } else { vec![] };
            obstacles.extend(storage.faults);
            obstacles.extend(stale);
        }
        let excused = &self.here.plan.excused(self.here.host.name()).storage;
        obstacles.retain(|fault| fault.at_risk || !excused.contains(&fault.subject));
        obstacles.retain(|fault| !allow.names("storage", &fault.subject));
        Ok(obstacles)
    }

    /// A status from before this gate began may be from before the last host went down. No clock is trusted to tell.
    fn stale(&self, operator: &str, storage: &Storage) -> Vec<StorageFault> {
        let mut first_seen = self.first_seen.lock();
        let mut stale = Vec::new();
        for (subject, time) in &storage.reported {
            if first_seen.entry(subject.clone()).or_insert_with(|| time.clone()) == time {
                let message = format!("{operator} has yet to report a status newer than {time}");
                stale.push(StorageFault { subject: subject.clone(), message, at_risk: true });
            }
        }
        stale
    }
}
