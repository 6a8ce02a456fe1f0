//! Runs the upgrade on a sealed copy of the control plane, and reports what that shows as findings.

mod course;
mod drains;
mod kubelet;
mod objects;
mod observation;
mod original;
mod pod;
mod trial;
mod webhooks;

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use observation::{Halt, Observation, Observations};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Completion, Effect, RunsOn, Scene, Site, StepSpec, Steps, USUAL_GRACE, job, lines::Lines};
use crate::{
    cluster::Webhook,
    engine::Done,
    host::sandbox::Sandbox,
    model::{Failure, Finding, Severity, clock, text},
};

pub const SPEC: StepSpec = StepSpec {
    name: "rehearse",
    effect: Effect::Harmless,
    timeout: Duration::from_mins(30),
    grace: USUAL_GRACE,
    runs_on: RunsOn::ControlPlanes,
    needs_api: true,
    needs_target: true,
    completion: Completion::Chore,
    records_itself: false,
};

/// The name of its findings' check, and of its memo.
pub const CHECK: &str = "rehearsal";
/// What `--allow rehearsal=` calls a rehearsal that did not run to its end.
const UNFINISHED: &str = "unfinished";
const RECENT: SignedDuration = SignedDuration::from_hours(12);
const HEARTBEAT: Duration = Duration::from_secs(10);

/// What the plan tells the step.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rehearsal {
    /// The hosts that the upgrade drains, in order.
    pub drains: Vec<String>,
    /// A recent rehearsal does not count.
    pub afresh: bool,
}

#[derive(Serialize, Deserialize)]
struct Remembered {
    time: Timestamp,
    seen: Vec<Observation>,
}

impl Steps<'_> {
    pub(super) async fn rehearse(&self, site: Site<'_>, rehearsal: &Rehearsal) -> Result<Done, Failure> {
        let context = site.context;
        let seen = Observations::default();
        let done = match self.rehearse_or_recall(site, rehearsal, &seen).await {
            Ok(done) => done,
            Err(Halt::Fault) => Done::OK,
            Err(Halt::Cannot(_)) if context.is_cancelled() && !context.timed_out() => {
                return Err(Failure::Stopped(String::new()));
            }
            Err(Halt::Cannot(why)) => {
                let why = if context.timed_out() {
                    format!("it timed out while {}", context.current_activity())
                } else {
                    why
                };
                let message = format!("the upgrade could not be rehearsed to its end: {why}");
                let fix = "put that right; or pass --skip-rehearsal to `upkeel upgrade`, to go on with the other checks alone";
                seen.add(Observation::blocker(UNFINISHED, message, fix).on(site.host.name()));
                Done::Skipped(why)
            }
        };
        let findings = self.findings(&seen.all());
        let blockers = findings.iter().filter(|finding| finding.blocks).count();
        self.report(findings);
        if blockers > 0 {
            return Err(Failure::Laptop(format!("it found {}", text::count(blockers, "blocker"))));
        }
        Ok(done)
    }

    fn findings(&self, seen: &[Observation]) -> Vec<Finding> {
        let mut findings: Vec<Finding> = seen.iter().map(|one| one.finding(&self.scene.options.allow)).collect();
        findings.sort_by_key(|finding| finding.severity);
        findings
    }

    async fn rehearse_or_recall(
        &self,
        site: Site<'_>,
        rehearsal: &Rehearsal,
        seen: &Observations,
    ) -> Result<Done, Halt> {
        let cluster = self.scene.cluster;
        let context = site.context;
        let webhooks = context.cancellable(cluster.webhooks()).await?;
        let inputs = self.inputs(site, rehearsal, &webhooks);
        let earlier: Option<Remembered> = self.memo(site, CHECK, &inputs).await?;
        // What blocked may have been put right since, in a way that the inputs do not show.
        if let Some(Remembered { time, seen: earlier }) = earlier.filter(|_| !rehearsal.afresh)
            && (SignedDuration::ZERO..RECENT).contains(&time.duration_until(Timestamp::now()))
            && earlier.iter().all(|one| one.severity != Severity::Blocker)
        {
            earlier.into_iter().for_each(|one| seen.add(one));
            return Ok(Done::Skipped(format!("the same was rehearsed at {time:.0}")));
        }
        self.drop_memo(site, CHECK).await?;
        let left_out =
            context.cancellable(webhooks::examine(cluster, &webhooks, &self.drained_nodes(rehearsal), seen)).await?;
        self.in_a_copy(site, rehearsal, &left_out, seen).await?;
        let remembered = Remembered { time: Timestamp::now(), seen: seen.all() };
        self.keep_memo(site, CHECK, &inputs, &remembered).await?;
        Ok(Done::OK)
    }

    fn drained_nodes(&self, rehearsal: &Rehearsal) -> Vec<&str> {
        rehearsal.drains.iter().filter_map(|host| self.scene.survey.host(host)?.node_name.as_deref()).collect()
    }

    /// Stands for all that a rehearsal's result depends on, apart from the workloads.
    fn inputs(&self, site: Site<'_>, rehearsal: &Rehearsal, webhooks: &[Webhook]) -> String {
        let Scene { plan, survey, options, .. } = self.scene;
        let hops: Vec<_> = plan
            .hops()
            .map(|hop| {
                let files: Vec<_> = hop.bundle.contents.files().map(|file| &file.sha256).collect();
                let remedies = &hop.remedies;
                let phases = [&remedies.skip_phases, &remedies.withheld_phases, &remedies.ignore_preflight_errors];
                json!([hop.target, files, hop.bundle.patches.0, remedies.patches, phases, hop.trial.is_some()])
            })
            .collect();
        let inspected = survey.inspection.iter().flat_map(|inspection| inspection.hosts.values().flatten());
        let manifests: Vec<_> = inspected.flat_map(|host| &host.manifest_files).map(|file| &file.sha256).collect();
        let nodes = survey.cluster.iter().flat_map(|cluster| &cluster.nodes);
        let nodes: Vec<_> = nodes.map(|(name, node)| json!([name, node.labels, node.taints, node.cordoned])).collect();
        let sparing = options.allow.covers("replicas", site.host.name());
        text::short_hash(
            json!([hops, survey.settings(), manifests, nodes, webhooks, rehearsal.drains, sparing]).to_string(),
        )
    }

    /// Builds the copy, takes it through the upgrade, and ends it.
    async fn in_a_copy(
        &self,
        site: Site<'_>,
        rehearsal: &Rehearsal,
        left_out: &[Webhook],
        seen: &Observations,
    ) -> Result<(), Halt> {
        let context = site.context;
        let supplies = self.supply_hops(site).await?;
        let id = job::new_id();
        let sandbox = Sandbox::new(site.host, &id);
        let payload = sandbox.payload(site.claim, &supplies.original(site, self.scene.survey)?)?;
        let mut holding = Box::pin(job::run_as(site, &id, &payload, job::Extent::Part, Lines::new(context)));
        let heartbeat = async {
            while sandbox.keep().await.is_ok() {
                clock::awake_for(HEARTBEAT).await;
            }
            std::future::pending().await
        };
        let course = course::Course { scene: self.scene, site, sandbox: &sandbox, supplies: &supplies, seen };
        let mut result = Err(Halt::Cannot("its job ended early".into()));
        let held = tokio::select! {
            never = heartbeat => never,
            held = &mut holding => held,
            ended = Box::pin(course.run(rehearsal, left_out)) => {
                result = ended;
                let (_, held) = tokio::join!(sandbox.end(), holding);
                held
            }
        };
        clock::within(HEARTBEAT, site.host.forget_job(&id)).await;
        match (held, result) {
            (Err(failure), Err(Halt::Cannot(_))) => Err(failure.into()),
            (_, result) => result,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_a_releases_rehearsal_saw_is_read() {
        for remembered in crate::fake::recorded_memos::<Remembered>(CHECK).await {
            assert!(remembered.seen.iter().any(|seen| seen.severity == Severity::Handled));
        }
    }
}
