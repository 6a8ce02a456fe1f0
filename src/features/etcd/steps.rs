//! One etcd member's part in a restore.

use std::time::Duration;

use futures::{StreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    action::{Completion, Effect, Requires, RunsOn, StepSpec, USUAL_GRACE},
    engine::Done,
    facts::{HostFacts, Member, hop_name},
    host::{Error, Payload, Remote, TOP, feature_script, patiently, script, stdout},
    model::{Failure, Version, stored_image},
    ssh::Script,
    steps::{HostStep, Perform, Steps, job, kubelet},
};

pub const PREPARE: StepSpec = StepSpec {
    name: "etcd-prepare",
    effect: Effect::Harmless,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(60),
    grace: USUAL_GRACE,
    runs_on: RunsOn::ControlPlanes,
    requires: Requires::Nothing,
    completion: Completion::Unrecorded,
    marks: &[],
};

pub const STOP: StepSpec = StepSpec {
    name: "etcd-stop",
    effect: Effect::Disrupts,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(5),
    grace: USUAL_GRACE,
    runs_on: RunsOn::ControlPlanes,
    requires: Requires::Nothing,
    completion: Completion::Repeated,
    marks: &[],
};

pub const REPLACE: StepSpec =
    StepSpec { name: "etcd-replace", effect: Effect::Changes, timeout: Duration::from_mins(15), ..STOP };

pub const RESTART_KUBELET: StepSpec = StepSpec {
    name: "restart-kubelet",
    effect: Effect::Changes,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(5),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    requires: Requires::Api,
    completion: Completion::Repeated,
    marks: &[],
};

/// What a member's new data is made from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Restoration {
    pub backup: String,
    /// The host whose snapshot every member takes.
    pub source: String,
    pub sha256: String,
    pub size: u64,
    /// The etcd that will run on the data.
    pub image: String,
    /// As `--initial-cluster` takes them.
    pub members: String,
    /// Added to the revision, so that no watcher mistakes the past for news.
    pub bump: u64,
}

pub struct Prepare(pub Restoration);

#[async_trait::async_trait]
impl Perform for Prepare {
    fn spec(&self) -> &'static StepSpec {
        &PREPARE
    }

    fn fields(&self) -> Value {
        let mut fields = json!(self.0);
        json_patch::merge(&mut fields, &json!({"uses": PREPARE.name}));
        fields
    }

    async fn perform(&self, steps: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let Self(from) = self;
        let own = here.host.name() == from.source;
        if let Some(source) = steps.execution.fleet.get(&from.source).filter(|_| !own) {
            here.context.activity(format!("copying the snapshot from {}", from.source));
            here.context.cancellable(here.host.take_snapshot_from(source, from)).await?;
        }
        job::run(here, &prepare_job(here.facts, &here.claim.work, from, own)?, job::Extent::Part).await
    }
}

pub struct Stop;

#[async_trait::async_trait]
impl Perform for Stop {
    fn spec(&self) -> &'static StepSpec {
        &STOP
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let stopped = job::run(here, &stop_job(here.facts)?, job::Extent::Whole).await;
        stopped.map_err(|failure| {
            failure.and("no data has been replaced, but the control plane stays down until the restore is finished")
        })
    }
}

pub struct Replace {
    pub backup: String,
    /// With one, the control plane starts again from that hop's backup of the manifests.
    pub hop: Option<Version>,
    /// The host's files that come from the backup too.
    pub credentials: Vec<String>,
}

#[async_trait::async_trait]
impl Perform for Replace {
    fn spec(&self) -> &'static StepSpec {
        &REPLACE
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let script = phase("replace", here.facts)?.0.arg(self.hop.map(hop_name).unwrap_or_default());
        let script = script.arg(&self.backup).args(&self.credentials);
        job::run(here, &Payload::of(&script)?, job::Extent::Whole).await
    }
}

pub struct RestartKubelet;

#[async_trait::async_trait]
impl Perform for RestartKubelet {
    fn spec(&self) -> &'static StepSpec {
        &RESTART_KUBELET
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        job::run(here, &kubelet::only_restart()?, job::Extent::Whole).await
    }
}

fn phase<'a>(name: &str, facts: &'a HostFacts) -> Result<(Script, &'a Member), Error> {
    let member = facts.member().ok_or_else(|| Error::Host("it has no etcd member".into()))?;
    let script = feature_script!("etcd/restore", after "runtime", after "place", after "processes", after "unblock");
    Ok((script.args([name, &member.data]), member))
}

/// `own` says that this host is the snapshot's source. Any other has been sent it.
fn prepare_job(facts: &HostFacts, work: &str, from: &Restoration, own: bool) -> Result<Payload, Error> {
    let (script, member) = phase("prepare", facts)?;
    let snapshot =
        if own { format!("{TOP}/backups/{}/etcd.db", from.backup) } else { format!("{TOP}/stage/{}", from.sha256) };
    let script =
        script.set("work", work).set("backup", &from.backup).set("snapshot", snapshot).set("sum", &from.sha256);
    let script = script.set("image", stored_image(&from.image)).set("in_use", facts.image_record());
    Payload::of(&script.args([
        format!("--name={}", member.name),
        format!("--initial-advertise-peer-urls={}", member.peer_urls),
        format!("--initial-cluster={}", from.members),
        // A member that was prepared in another try belongs to another cluster, and cannot join.
        format!("--initial-cluster-token=upkeel-{}", from.bump),
        format!("--bump-revision={}", from.bump),
        "--mark-compacted".into(),
    ]))
}

fn stop_job(facts: &HostFacts) -> Result<Payload, Error> {
    Payload::of(&phase("stop", facts)?.0.arg(facts.endpoint("kube-apiserver")))
}

impl Remote {
    /// Stages another control plane's snapshot here. It passes through this machine's memory, never its disk.
    pub async fn take_snapshot_from(&self, source: &Self, from: &Restoration) -> Result<(), Error> {
        let receive = script!("stage", after "receive").args(["receive", &from.sha256]).args([from.size, 0]).arg("no");
        let attempt = || async {
            let mut reading = source.transport.start(&script!("read").args(["snapshot", &from.backup])).await?;
            let chunks =
                stream::unfold(&mut reading, |reading| async { Some((Ok(reading.next().await.ok()??), reading)) });
            let received = stdout(&receive, self.transport.start(&receive).await?.feed(chunks.boxed(), &|_| {}).await?);
            if received.is_err() {
                // If the source's connection is why, this is worth another try.
                reading.next().await?;
            }
            received.map(drop)
        };
        patiently(attempt).await
    }
}
