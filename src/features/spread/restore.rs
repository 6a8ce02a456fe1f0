//! Spreads the workloads that an upgrade's drains have left less spread than they were.

use std::{collections::BTreeMap, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    action::{Completion, Effect, Mark, Requires, RunsOn, StepSpec, USUAL_GRACE},
    cluster::drain::Rules,
    engine::Done,
    facts::Workload,
    model::{Failure, Finding, clock, text},
    steps::{
        HostStep, Perform, Steps, drain,
        wait::{self, met},
    },
};

pub const RESTORE: StepSpec = StepSpec {
    name: "spread",
    effect: Effect::Changes,
    usual_time: Duration::from_secs(15),
    timeout: Duration::from_mins(30),
    grace: USUAL_GRACE,
    runs_on: RunsOn::ControlPlanes,
    requires: Requires::Api,
    completion: Completion::Chore,
    marks: &[Mark::Spreads],
};

const AT_ONCE: usize = 8;
/// For a budget to let a pod go. Once it has, the replacement is waited for until the step's timeout.
const EVICTION_TIME: Duration = Duration::from_secs(60);

pub struct RestoreSpread {
    /// Each workload's concentration before the work began.
    pub before: BTreeMap<String, usize>,
}

#[async_trait::async_trait]
impl Perform for RestoreSpread {
    fn spec(&self) -> &'static StepSpec {
        &RESTORE
    }

    async fn perform(&self, steps: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let gathered = self.gathered(here).await?;
        if gathered.is_empty() {
            return Ok(Done::Skipped("no workload is less spread than it was".into()));
        }
        let rules = &drain::rules(here);
        let mut spreading = Vec::new();
        for (name, workload) in gathered {
            spreading.push(self.spread(here, rules, name, workload));
        }
        let moved: Vec<usize> = stream::iter(spreading).buffer_unordered(AT_ONCE).try_collect().await?;
        let left = self.gathered(here).await?;
        if !left.is_empty() {
            let message = format!("the drains have left {} less spread than before", text::list(left.keys(), 30));
            let fix = "a budget, the scheduler or the step's timeout kept their pods where they are; \
                give them topologySpreadConstraints, and restart them";
            steps.report(vec![Finding::warning("gathered", None, message, fix.into())]);
        }
        Ok(Done::Ok(format!("moved {}", text::count(moved.into_iter().sum(), "pod"))))
    }
}

impl RestoreSpread {
    fn is_gathered(&self, name: &str, now: &Workload) -> bool {
        self.before.get(name).is_some_and(|before| now.concentration() > *before) && now.nodes.len() < now.replicas()
    }

    async fn gathered(&self, here: HostStep<'_>) -> Result<BTreeMap<String, Workload>, Failure> {
        let mut all = wait::retry(here.context, || here.cluster.workloads()).await?;
        all.retain(|name, now| self.is_gathered(name, now));
        Ok(all)
    }

    /// Moves one pod at a time off the fullest Node, for as long as that helps. Returns how many it has moved.
    async fn spread(
        &self,
        here: HostStep<'_>,
        rules: &Rules,
        name: String,
        mut now: Workload,
    ) -> Result<usize, Failure> {
        let (context, cluster) = (here.context, here.cluster);
        let mut moved = 0;
        while self.is_gathered(&name, &now) && context.remaining() > context.step.timeout / 4 {
            let Some((node, _)) = now.nodes.iter().max_by_key(|(_, pods)| **pods) else { break };
            let Some(replica) = wait::retry(context, || cluster.replica_to_move(&name, node, rules)).await? else {
                break;
            };
            let Some(ready) = wait::retry(context, || cluster.ready_if_whole(&replica)).await? else { break };
            let eviction = wait::retry(context, || async { met(cluster.evict_to_move(&replica).await?) });
            let Some(evicted) = clock::within(EVICTION_TIME, eviction).await else { break };
            evicted?;
            context.output(format!("evicting {}", replica.pod()));
            wait::retry(context, || async { met(cluster.advance_move(&replica, ready).await?) }).await?;
            moved += 1;
            let next = wait::retry(context, || cluster.placement(&replica)).await?;
            // Where the scheduler puts a pod back, more evictions would only disturb.
            let squares = |workload: &Workload| workload.nodes.values().map(|pods| pods * pods).sum::<usize>();
            if squares(&next) >= squares(&now) {
                break;
            }
            now = next;
        }
        Ok(moved)
    }
}
