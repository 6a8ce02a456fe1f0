//! Takes a Node out of service, and puts it back. A drain that does not finish undoes its own cordon, and no other.

use std::{
    collections::{BTreeSet, HashSet},
    time::Duration,
};

use super::{HostStep, Steps, node_events::Occasion, running_work, wait};
use crate::{
    cluster::{
        Cluster,
        drain::{Drain, Rules},
    },
    engine::{Cordon, Done, Progress},
    facts::NodeFacts,
    model::{
        Answer, Failure,
        clock::{self, Patience},
        text,
    },
};

const STEERING_TIME: Duration = Duration::from_secs(120);
const UNDO_TIME: Duration = Duration::from_secs(45);

pub fn rules(here: HostStep<'_>) -> Rules {
    let (settings, allow, host) = (&here.options.inventory.drain, &here.options.allow, here.host.name());
    Rules {
        delete_emptydir_data: settings.delete_emptydir_data.widened(allow, host),
        evict_unmanaged: settings.evict_unmanaged.widened(allow, host),
        ends_running_work: running_work::may_be_ended(here),
        keep_a_replica: !allow.covers("replicas", host),
    }
}

impl Steps<'_> {
    /// `before` is the Node as the survey saw it.
    pub(super) async fn drain(&self, here: HostStep<'_>, before: &NodeFacts) -> Result<Done, Failure> {
        let cluster = here.cluster;
        let node = here.node_name()?;
        let rules = &rules(here);
        let drained = async {
            let cordon = || cluster.cordon(node, &here.claim.run, rules, before.drained_by_us);
            wait::retry(here.context, cordon).await?;
            here.context.report(Progress::Cordon(Cordon::Present));
            let ((), drain) =
                tokio::join!(self.tell_the_node(here, Occasion::Cordoned), self.let_pods_finish(here, rules));
            self.empty(here, rules, drain?).await
        };
        match drained.await {
            Ok(done) => Ok(done),
            // The earlier run may have left the host half upgraded, so it must not take pods again yet.
            Err(failure) if before.cordoned_by_us => {
                Err(failure.and("the Node stays cordoned, as an earlier run left it"))
            }
            Err(failure) => Err(failure.and(undo(here, node).await)),
        }
    }

    /// Waits for the pods that have work in progress, and then lists the pods that are to be evicted.
    async fn let_pods_finish(&self, here: HostStep<'_>, rules: &Rules) -> Result<Drain, Failure> {
        let node = here.node_name()?;
        let begin = || wait::retry(here.context, || here.cluster.begin_drain(node, rules));
        let drain = begin().await?;
        if !running_work::await_end(here, drain.held_pods()).await? {
            return Ok(drain);
        }
        self.gate(here).await?;
        begin().await
    }

    /// A cordon does not keep out a pod that names its Node, so this looks again until no new one has come.
    async fn empty(&self, here: HostStep<'_>, rules: &Rules, mut drain: Drain) -> Result<Done, Failure> {
        let mut count = 0;
        let mut unfinished = BTreeSet::new();
        let mut workloads = BTreeSet::new();
        let mut returned = Vec::new();
        while !drain.pods().is_empty() {
            unfinished.extend(self.evict(here, &drain).await?);
            count += drain.pods().len();
            workloads.extend(drain.workloads());
            drain = self.let_pods_finish(here, rules).await?;
            returned = drain.leave_returners(&workloads);
        }
        let mut message = format!("evicted {}", text::count(count, "pod"));
        if !unfinished.is_empty() {
            message.push_str(&format!("; {} had not finished", text::list(&unfinished, 5)));
        }
        if !returned.is_empty() {
            message.push_str(&format!("; {} came back in spite of the cordon, and stays", text::list(&returned, 5)));
        }
        Ok(Done::Ok(message))
    }

    /// Returns the pods whose work it has cut short.
    async fn evict(&self, here: HostStep<'_>, drain: &Drain) -> Result<BTreeSet<String>, Failure> {
        let context = here.context;
        let unfinished: BTreeSet<String> = drain.held_pods().into_keys().collect();
        for pod in drain.pods() {
            if unfinished.contains(&pod) {
                context.report(Progress::Notice(format!("evicting {pod}, which has not finished")));
            } else {
                context.output(format!("evicting {pod}"));
            }
        }
        let lookout = here.cluster.lookout(here.node_name()?);
        let result = wait::on_news(context, &lookout, || drain.advance(&lookout)).await;
        self.note_evictions(here, drain.evictions(), &unfinished);
        result.map(|()| unfinished)
    }
}

/// Says what state that leaves the Node in.
async fn undo(here: HostStep<'_>, node: &str) -> String {
    here.context.report(Progress::Cordon(Cordon::Unknown));
    let attempts = wait::persist(here.context, || async {
        let takes_pods = here.cluster.uncordon(node).await?;
        here.context.report(Progress::Cordon(if takes_pods { Cordon::Absent } else { Cordon::Present }));
        here.cluster.forget_evictions(node).await.map(|()| takes_pods)
    });
    match clock::within(UNDO_TIME, attempts).await {
        Some(Ok(true)) => "the Node is not left cordoned".into(),
        Some(Ok(false)) => "the Node stays cordoned, as it was before".into(),
        Some(Err(why)) => format!("the Node may still be cordoned: {}", why.text()),
        None => "the Node may still be cordoned, because the API did not answer".into(),
    }
}

/// Marks these Nodes as the ones that evicted pods should avoid, and no others.
pub async fn steer(cluster: &Cluster, pending: &HashSet<&str>) -> Answer<()> {
    let is_pending = |node: &str| pending.contains(node);
    let passing = |error: &crate::cluster::Error| error.passing;
    let attempts = clock::retry(Patience::Pauses(STEERING_TIME / 2), passing, || cluster.steer(&is_pending));
    match clock::within(STEERING_TIME, attempts).await {
        Some(result) => result.map_err(|error| error.message),
        None => Err("the API is too slow".into()),
    }
}

pub async fn uncordon(here: HostStep<'_>) -> Result<Done, Failure> {
    let node = here.node_name()?;
    super::ready::node_is_back(here, None).await?;
    super::ready::host_is_whole(here).await?;
    here.context.report(Progress::Cordon(Cordon::Unknown));
    if wait::retry(here.context, || here.cluster.uncordon(node)).await? {
        here.context.report(Progress::Cordon(Cordon::Absent));
        return Ok(Done::OK);
    }
    here.context.report(Progress::Cordon(Cordon::Present));
    Ok(Done::Skipped("it was cordoned before the run, and stays so".into()))
}
