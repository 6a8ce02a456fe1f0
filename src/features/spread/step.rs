//! Moves half of a workload's replicas off the Node that has them all, one at a time.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    action::{Completion, Effect, Requires, RunsOn, StepSpec, USUAL_GRACE},
    engine::Done,
    model::{Failure, text},
    steps::{
        HostStep, Perform, Steps, drain,
        wait::{self, met},
    },
};

pub const SPEC: StepSpec = StepSpec {
    name: "spread-replicas",
    effect: Effect::Changes,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(10),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    requires: Requires::Api,
    completion: Completion::Unrecorded,
    marks: &[],
};

pub struct MoveReplicas {
    pub workload: String,
}

#[async_trait::async_trait]
impl Perform for MoveReplicas {
    fn spec(&self) -> &'static StepSpec {
        &SPEC
    }

    fn fields(&self) -> Value {
        json!({"uses": "spread", "workload": self.workload})
    }

    fn detail(&self) -> Option<String> {
        Some(self.workload.clone())
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let (cluster, workload) = (here.cluster, &self.workload);
        let context = here.context;
        let node = here.node_name()?;
        let rules = drain::rules(here);
        let next = || wait::retry(context, || cluster.replica_to_move(workload, node, &rules));
        let Some(mut replica) = next().await? else {
            return Ok(Done::Skipped(format!("no ready pod of {workload} here may be evicted")));
        };
        let replicas = replica.beside;
        let mut moved = 0;
        while moved < replicas / 2 {
            context.output(format!("evicting {}", replica.pod()));
            wait::retry(context, || async { met(cluster.advance_move(&replica, replicas).await?) }).await?;
            let Some(following) = next().await? else { break };
            // Where the scheduler puts a pod back on this Node, more evictions would only disturb.
            if following.beside >= replica.beside {
                break;
            }
            moved += 1;
            replica = following;
        }
        Ok(match moved {
            0 => Done::Skipped(format!("the scheduler keeps {workload} on this Node")),
            _ => Done::Ok(format!("moved {} of {workload}", text::count(moved, "pod"))),
        })
    }
}
