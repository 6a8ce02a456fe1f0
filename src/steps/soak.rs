//! Watches the canaries for a while before any other worker goes.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;

use super::{
    Execution, HostStep, Steps, memos,
    wait::{self, met},
};
use crate::{
    action::Bound,
    engine::Done,
    model::{Failure, clock, text},
};

const BETWEEN_ROUNDS: Duration = Duration::from_secs(60);
/// What is unwell for longer than this ends the soak.
const TOLERANCE: Duration = Duration::from_secs(120);

impl Steps<'_> {
    /// `earlier` has the workers that earlier runs finished.
    pub(super) async fn soak(
        &self,
        here: HostStep<'_>,
        time: Duration,
        earlier: &BTreeSet<String>,
        probe: Option<&Bound>,
    ) -> Result<Done, Failure> {
        let context = here.context;
        let since = self.soak_began(here, !earlier.is_empty()).await?;
        let mut canaries = self.returned.lock().clone();
        canaries.extend(earlier.iter().cloned());
        let mut rounds = 0;
        loop {
            let left = time.saturating_sub(since.duration_until(Timestamp::now()).try_into().unwrap_or_default());
            self.soak_round(here, &canaries).await?;
            if let Some(probe) = probe {
                self.perform_bound(here, probe).await?;
            }
            rounds += 1;
            if left.is_zero() {
                let rounds = text::count(rounds, "round");
                return Ok(Done::Ok(format!(
                    "{} soaked since {since:.0}, and passed {rounds} of checks",
                    text::list(canaries, 5)
                )));
            }
            context.activity(format!("soaking the canaries, for {} more", clock::roughly(left)));
            context.stand_by(context.pause(left.min(BETWEEN_ROUNDS))).await?;
        }
    }

    /// An upgrade's soak goes on between its runs, unless this one has had a canary of its own.
    async fn soak_began(&self, here: HostStep<'_>, is_resumed: bool) -> Result<Timestamp, Failure> {
        let Execution { plan, claim, .. } = self.execution;
        let now = Timestamp::now();
        if plan.target.is_none() {
            return Ok(now);
        }
        if is_resumed
            && self.returned.lock().is_empty()
            && let Some(since) = self.memo(here, memos::SOAK, &claim.work).await?
        {
            return Ok(since);
        }
        self.keep_memo(here, memos::SOAK, &claim.work, &now).await?;
        Ok(now)
    }

    async fn soak_round(&self, here: HostStep<'_>, canaries: &BTreeSet<String>) -> Result<(), Failure> {
        let Execution { cluster, survey, plan, .. } = self.execution;
        let canaries_are_well = || async {
            let down = cluster.nodes_down().await?;
            for host in canaries {
                let Some(node) = survey.node_name(host) else { continue };
                met(down.contains(node).then(|| format!("waiting for {node} to be Ready again")))?;
                met(cluster.daemon_pods_ready(node, &plan.excused(host).daemons).await?)?;
            }
            met(None)
        };
        let checks = async {
            wait::retry(here.context, canaries_are_well).await?;
            self.pass_the_gate(here).await
        };
        let unwell = || {
            let activity = here.context.current_activity();
            Failure::Failed(format!("after {}, it was still {activity}", clock::show(TOLERANCE)))
        };
        clock::within(TOLERANCE, checks).await.ok_or_else(unwell)??;
        Ok(())
    }
}
