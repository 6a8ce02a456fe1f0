//! Takes a Node out of service. A drain that does not finish undoes its own cordon, and no other.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    time::Duration,
};

use super::{Completion, Effect, RunsOn, Site, StepSpec, Steps, USUAL_GRACE, node_events::Occasion, wait};
use crate::{
    cluster::{
        Cluster,
        drain::{Drain, Rules},
    },
    engine::{Cordon, Done, Progress},
    facts::{Hold, NodeFacts},
    model::{
        Answer, Failure,
        clock::{self, Patience, Stopwatch},
        text,
    },
};

pub const SPEC: StepSpec = StepSpec {
    name: "drain",
    effect: Effect::Disrupts,
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: false,
    completion: Completion::Repeated,
    records_itself: false,
};

const STEERING_TIME: Duration = Duration::from_secs(120);
const LOOK_EVERY: Duration = Duration::from_secs(2);
const UNDO_TIME: Duration = Duration::from_secs(45);

pub fn rules(site: Site<'_>) -> Rules {
    Rules {
        delete_emptydir_data: site.options.inventory.drain.delete_emptydir_data,
        evict_unmanaged: site.options.inventory.drain.evict_unmanaged,
        keep_a_replica: !site.options.allow.covers("replicas", site.host.name()),
    }
}

impl Steps<'_> {
    /// `before` is the Node as the survey saw it.
    pub(super) async fn drain(&self, site: Site<'_>, before: &NodeFacts) -> Result<Done, Failure> {
        let cluster = self.scene.cluster;
        let node = site.node_name()?;
        let drained = async {
            let cordon = || cluster.cordon(node, &site.claim.run, rules(site), before.drained_by_us);
            wait::retry(site.context, cordon).await?;
            site.context.report(Progress::Cordon(Cordon::Present));
            let ((), drain) = tokio::join!(self.tell_the_node(site, Occasion::Cordoned), self.let_pods_finish(site));
            self.evict(site, &drain?).await
        };
        match drained.await {
            Ok(done) => Ok(done),
            // The earlier run may have left the host half upgraded, so it must not take pods again yet.
            Err(failure) if before.cordoned_by_us => {
                Err(failure.and("the Node stays cordoned, as an earlier run left it"))
            }
            Err(failure) => Err(failure.and(undo(site, cluster, node).await)),
        }
    }

    /// Waits for the pods that have work in progress, and then lists the pods that are to be evicted.
    async fn let_pods_finish(&self, site: Site<'_>) -> Result<Drain, Failure> {
        let context = site.context;
        let node = site.node_name()?;
        let held = || wait::retry(context, || self.scene.cluster.held_pods(node));
        let is_hurried = site.options.allow.covers("running-work", site.host.name());
        let awaited = |held: &BTreeMap<String, Hold>| -> Vec<String> {
            held.iter().filter(|(_, hold)| !is_hurried || **hold == Hold::WaitFor).map(|(pod, _)| pod.clone()).collect()
        };
        let begin = || wait::retry(context, || self.scene.cluster.begin_drain(node, rules(site)));
        let drain = begin().await?;
        let mut pods = drain.held_pods();
        if awaited(&pods).is_empty() {
            return Ok(drain);
        }
        let patience = site.options.inventory.drain.patience.unwrap_or(context.step.timeout);
        let stopwatch = Stopwatch::start();
        let waiting = async {
            while !awaited(&pods).is_empty() && stopwatch.elapsed() < patience {
                let names = text::list(awaited(&pods), 3);
                context.activity(format!("giving {names} up to {} to finish", clock::show(patience)));
                context.pause(LOOK_EVERY).await?;
                // The step's own clock stands still, so an API that is down must not keep it here.
                if let Some(now) = clock::within(patience, held()).await {
                    pods = now?;
                }
            }
            let protected = pods.iter().filter(|(_, hold)| **hold == Hold::WaitFor).map(|(pod, _)| pod);
            match text::list(protected, 5) {
                names if names.is_empty() => Ok(()),
                names => {
                    context.report(Progress::Held);
                    let time = clock::show(patience);
                    Err(Failure::Laptop(format!("{names} has not finished in {time}, and drain.wait_for selects it")))
                }
            }
        };
        context.stand_by(waiting).await?;
        self.gate(site).await?;
        begin().await
    }

    async fn evict(&self, site: Site<'_>, drain: &Drain) -> Result<Done, Failure> {
        let context = site.context;
        let unfinished: BTreeSet<String> = drain.held_pods().into_keys().collect();
        for pod in drain.pods() {
            if unfinished.contains(&pod) {
                context.report(Progress::Notice(format!("evicting {pod}, which has not finished")));
            } else {
                context.output(format!("evicting {pod}"));
            }
        }
        let lookout = self.scene.cluster.lookout(site.node_name()?);
        let result = wait::on_news(context, &lookout, || drain.advance(&lookout)).await;
        self.note_evictions(site, drain.evictions(), &unfinished);
        let mut message = format!("evicted {}", text::count(drain.pods().len(), "pod"));
        if !unfinished.is_empty() {
            message.push_str(&format!("; {} had not finished", text::list(&unfinished, 5)));
        }
        result.map(|()| Done::Ok(message))
    }
}

/// Says what state that leaves the Node in.
async fn undo(site: Site<'_>, cluster: &Cluster, node: &str) -> String {
    site.context.report(Progress::Cordon(Cordon::Unknown));
    let attempts = wait::persist(site.context, || async {
        let takes_pods = cluster.uncordon(node).await?;
        site.context.report(Progress::Cordon(if takes_pods { Cordon::Absent } else { Cordon::Present }));
        cluster.forget_evictions(node).await.map(|()| takes_pods)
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
