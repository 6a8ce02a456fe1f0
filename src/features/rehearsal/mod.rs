//! Runs the upgrade on a sealed copy of the control plane, and reports what that shows as findings.

pub mod compare;
pub mod copy;
mod course;
mod differences;
mod drains;
mod kubelet;
mod observation;
mod original;
pub mod pod;
pub mod sandbox;
pub mod sealed_kubelet;
mod webhooks;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use compare::CopyContents;
use copy::CopiedCluster;
use course::Reach;
pub use course::{Course, patiently};
use jiff::{SignedDuration, Timestamp};
pub use kubelet::{KILLED, Kubelet, ORDER};
use observation::Observations;
pub use observation::{Halt, Observation};
use sandbox::Sandbox;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    action::{Completion, Effect, Mark, Requires, RunsOn, StepSpec, USUAL_GRACE},
    cluster::Webhook,
    engine::Done,
    model::{Failure, Finding, Severity, clock, text},
    steps::{Execution, HostStep, Lines, Perform, Steps, job, memos},
};

pub const SPEC: StepSpec = StepSpec {
    name: "rehearse",
    effect: Effect::Harmless,
    usual_time: Duration::from_mins(1),
    timeout: Duration::from_mins(30),
    grace: USUAL_GRACE,
    runs_on: RunsOn::ControlPlanes,
    requires: Requires::ApiAndTarget,
    completion: Completion::Chore,
    marks: &[Mark::Lengthy, Mark::BeforeTheQuestion],
};

/// What `--allow rehearsal=` calls a rehearsal that did not run to its end.
const UNFINISHED: &str = "unfinished";
const RECENT: SignedDuration = SignedDuration::from_hours(12);
const HEARTBEAT: Duration = Duration::from_secs(10);

pub struct Rehearse {
    /// By control plane. Those that are set up otherwise than the step's own host get copies too.
    pub changes: BTreeMap<String, Box<dyn RehearsedChange>>,
    /// A recent rehearsal does not count.
    pub afresh: bool,
}

/// What an operation does to the copy. The plan's drains follow it.
#[async_trait::async_trait]
pub trait RehearsedChange: Send + Sync {
    /// Stands for all that it does, beyond the plan's releases and bundles.
    fn fingerprint(&self) -> Value;

    /// The images that it needs besides the releases' own.
    fn further_images(&self) -> Vec<&str>;

    /// `before` has the copy's objects as they were at its start.
    async fn make(
        &self,
        course: &Course<'_>,
        copy: &CopiedCluster,
        kubelet: &mut Kubelet<'_>,
        before: &CopyContents,
    ) -> Result<(), Halt>;
}

/// A control plane that gets a copy.
struct Copied<'a> {
    here: HostStep<'a>,
    change: &'a dyn RehearsedChange,
    setup: String,
}

#[derive(Serialize, Deserialize)]
struct Remembered {
    time: Timestamp,
    seen: Vec<Observation>,
}

#[async_trait::async_trait]
impl Perform for Rehearse {
    fn spec(&self) -> &'static StepSpec {
        &SPEC
    }

    async fn perform(&self, steps: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let context = here.context;
        let seen = Observations::default();
        let done = match steps.rehearse_or_recall(here, self, &seen).await {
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
                let message = format!("the {} could not be rehearsed to its end: {why}", here.plan.noun());
                let fix =
                    "put that right; or make the change with --skip-rehearsal, to go on with the other checks alone";
                seen.add(Observation::blocker(UNFINISHED, message, fix).on(here.host.name()));
                Done::Skipped(why)
            }
        };
        let findings = steps.rehearsal_findings(&seen.all());
        let blockers = findings.iter().filter(|finding| finding.blocks).count();
        steps.report(findings);
        if blockers > 0 {
            return Err(Failure::OffHost(format!("it found {}", text::count(blockers, "blocker"))));
        }
        Ok(done)
    }
}

impl Steps<'_> {
    fn rehearsal_findings(&self, seen: &[Observation]) -> Vec<Finding> {
        let mut findings: Vec<Finding> = seen.iter().map(|one| one.finding(&self.execution.options.allow)).collect();
        findings.sort_by_key(|finding| finding.severity);
        findings
    }

    async fn rehearse_or_recall(
        &self,
        here: HostStep<'_>,
        rehearsal: &Rehearse,
        seen: &Observations,
    ) -> Result<Done, Halt> {
        let cluster = here.cluster;
        let context = here.context;
        let webhooks = context.cancellable(cluster.webhooks()).await?;
        let copies = context.cancellable(self.copies(here, rehearsal)).await?;
        let inputs = self.inputs(here, &copies, &webhooks);
        let earlier: Option<Remembered> = self.memo(here, memos::REHEARSED, &inputs).await?;
        // What blocked may have been put right since, in a way that the inputs do not show.
        if let Some(Remembered { time, seen: earlier }) = earlier.filter(|_| !rehearsal.afresh)
            && (SignedDuration::ZERO..RECENT).contains(&time.duration_until(Timestamp::now()))
            && earlier.iter().all(|one| one.severity != Severity::Blocker)
        {
            earlier.into_iter().for_each(|one| seen.add(one));
            return Ok(Done::Skipped(format!("the same was rehearsed at {time:.0}")));
        }
        self.drop_memo(here, memos::REHEARSED).await?;
        let left_out = context.cancellable(webhooks::examine(cluster, &webhooks, &self.drained_nodes(), seen)).await?;
        if !left_out.is_empty() {
            context.cancellable(webhooks::ask_about_mirror_pods(cluster, here.survey, seen)).await?;
        }
        let mut copies = copies.iter();
        if let Some(own) = copies.next() {
            self.in_a_copy(own, Reach::WithDrains, &left_out, seen).await?;
        }
        for other in copies {
            let (host, its_own) = (other.here.host.name(), Observations::default());
            context.output(format!("{host} is set up otherwise, so it is copied too"));
            let result = self.in_a_copy(other, Reach::ControlPlane, &left_out, &its_own).await;
            its_own.all().into_iter().filter_map(|one| one.of_another(host)).for_each(|one| seen.add(one));
            result.map_err(|halt| match halt {
                Halt::Cannot(why) => Halt::Cannot(format!("on {host}, {why}")),
                Halt::Fault => Halt::Fault,
            })?;
        }
        let remembered = Remembered { time: Timestamp::now(), seen: seen.all() };
        self.keep_memo(here, memos::REHEARSED, &inputs, &remembered).await?;
        Ok(Done::OK)
    }

    /// The step's own host, and then one control plane of each other setup.
    async fn copies<'h>(&'h self, here: HostStep<'h>, rehearsal: &'h Rehearse) -> Result<Vec<Copied<'h>>, Failure> {
        let mut changes = Vec::from_iter(&rehearsal.changes);
        changes.sort_by_key(|(name, _)| *name != here.host.name());
        let mut copies = Vec::new();
        let mut setups = BTreeSet::new();
        for (name, change) in changes {
            let (Some(host), Some(facts)) = (self.execution.fleet.get(name), here.survey.host(name)) else { continue };
            let setup = differences::setup(host, facts, here.survey, change.as_ref()).await?;
            if setups.insert(setup.clone()) {
                copies.push(Copied { here: HostStep { host, facts, ..here }, change: change.as_ref(), setup });
            }
        }
        Ok(copies)
    }

    fn drained_nodes(&self) -> Vec<&str> {
        let hosts = drains::hosts(self.execution.plan).into_iter();
        hosts.filter_map(|host| self.execution.survey.node_name(host)).map(String::as_str).collect()
    }

    /// Stands for all that a rehearsal's result depends on, apart from the workloads.
    fn inputs(&self, here: HostStep<'_>, copies: &[Copied], webhooks: &[Webhook]) -> String {
        let Execution { plan, survey, options, .. } = self.execution;
        let hops: Vec<_> = plan
            .hops()
            .map(|hop| {
                let files: Vec<_> = hop.bundle.contents.files().map(|file| &file.sha256).collect();
                json!([hop.target, files, hop.bundle.patches.0])
            })
            .collect();
        let inspected = survey.inspection.iter().flat_map(|inspection| inspection.hosts.values().flatten());
        let manifests: Vec<_> = inspected.flat_map(|host| &host.manifest_files).map(|file| &file.sha256).collect();
        let nodes = survey.cluster.iter().flat_map(|cluster| &cluster.nodes);
        let nodes: Vec<_> = nodes.map(|(name, node)| json!([name, node.labels, node.taints, node.cordoned])).collect();
        let sparing = options.allow.covers("replicas", here.host.name());
        let setups: BTreeSet<&String> = copies.iter().map(|copied| &copied.setup).collect();
        let drains = drains::hosts(plan);
        text::short_hash(
            json!([hops, setups, survey.settings(), manifests, nodes, webhooks, drains, sparing]).to_string(),
        )
    }

    /// Builds the copy, takes it through the upgrade, and ends it.
    async fn in_a_copy(
        &self,
        copied: &Copied<'_>,
        reach: Reach,
        left_out: &[Webhook],
        seen: &Observations,
    ) -> Result<(), Halt> {
        let Copied { here, change, .. } = *copied;
        let context = here.context;
        let supplies = self.supply_hops(here, &change.further_images()).await?;
        let id = job::new_id();
        let sandbox = Sandbox::new(here.host, &id);
        let payload = sandbox.payload(here.claim, &supplies.original(here)?)?;
        let mut holding = Box::pin(job::run_as(here, &id, &payload, job::Extent::Part, Lines::new(context)));
        let heartbeat = async {
            while sandbox.keep().await.is_ok() {
                clock::awake_for(HEARTBEAT).await;
            }
            std::future::pending().await
        };
        let course = course::Course { execution: self.execution, here, sandbox: &sandbox, supplies: &supplies, seen };
        let mut result = Err(Halt::Cannot("its job ended early".into()));
        let held = tokio::select! {
            never = heartbeat => never,
            held = &mut holding => held,
            ended = Box::pin(course.run(change, reach, left_out)) => {
                result = ended;
                let (_, held) = tokio::join!(sandbox.end(), holding);
                held
            }
        };
        clock::within(HEARTBEAT, here.host.forget_job(&id)).await;
        match (held, result) {
            (Err(failure), Err(Halt::Cannot(_))) => Err(failure.into()),
            (_, result) => result,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::steps::memos;

    #[tokio::test]
    async fn what_a_releases_rehearsal_saw_is_read() {
        for remembered in crate::fake::recorded_memos::<Remembered>(memos::REHEARSED).await {
            assert!(remembered.seen.iter().any(|seen| seen.severity == Severity::Handled));
        }
    }
}
