//! One etcd member's part in a restore.

use std::time::Duration;

use super::{Completion, Effect, RunsOn, Site, StepSpec, USUAL_GRACE, job};
use crate::{
    engine::Done,
    facts::{HostFacts, Member, Past, Restoration, hop_name},
    host::{self, Fleet, Payload, TOP, step_script},
    model::{Failure, Version, stored_image},
    ssh::Script,
};

pub const PREPARE: StepSpec = StepSpec {
    name: "etcd-prepare",
    effect: Effect::Harmless,
    timeout: Duration::from_mins(60),
    grace: USUAL_GRACE,
    runs_on: RunsOn::ControlPlanes,
    needs_api: false,
    needs_target: false,
    completion: Completion::Unrecorded,
    records_itself: false,
};

pub const STOP: StepSpec = StepSpec {
    name: "etcd-stop",
    effect: Effect::Disrupts,
    timeout: Duration::from_mins(5),
    grace: USUAL_GRACE,
    runs_on: RunsOn::ControlPlanes,
    needs_api: false,
    needs_target: false,
    completion: Completion::Repeated,
    records_itself: false,
};

pub const REPLACE: StepSpec = StepSpec {
    name: "etcd-replace",
    effect: Effect::Changes,
    timeout: Duration::from_mins(15),
    grace: USUAL_GRACE,
    runs_on: RunsOn::ControlPlanes,
    needs_api: false,
    needs_target: false,
    completion: Completion::Repeated,
    records_itself: false,
};

pub async fn prepare(site: Site<'_>, fleet: &Fleet, from: &Restoration) -> Result<Done, Failure> {
    let own = site.host.name() == from.source;
    if let Some(source) = fleet.get(&from.source).filter(|_| !own) {
        site.context.activity(format!("copying the snapshot from {}", from.source));
        site.context.cancellable(site.host.take_snapshot_from(source, from)).await?;
    }
    job::run(site, &prepare_job(site.facts, &site.claim.work, from, own)?, job::Extent::Part).await
}

pub async fn stop(site: Site<'_>) -> Result<Done, Failure> {
    let stopped = job::run(site, &stop_job(site.facts)?, job::Extent::Whole).await;
    stopped.map_err(|failure| {
        failure.and("no data has been replaced, but the control plane stays down until the restore is finished")
    })
}

pub async fn replace(site: Site<'_>, hop: Option<Version>, past: &Past) -> Result<Done, Failure> {
    let script = phase("replace", site.facts)?.0.arg(hop.map(hop_name).unwrap_or_default());
    let script = script.arg(&past.name).args(past.credentials(site.host.name()));
    job::run(site, &Payload::of(&script)?, job::Extent::Whole).await
}

fn phase<'a>(name: &str, facts: &'a HostFacts) -> Result<(Script, &'a Member), host::Error> {
    let member = facts.member().ok_or_else(|| host::Error::Host("it has no etcd member".into()))?;
    let script = step_script!("restore", after "runtime", after "place", after "processes", after "unblock");
    Ok((script.args([name, &member.data]), member))
}

/// `own` says that this host is the snapshot's source. Any other has been sent it.
fn prepare_job(facts: &HostFacts, work: &str, from: &Restoration, own: bool) -> Result<Payload, host::Error> {
    let (script, member) = phase("prepare", facts)?;
    let snapshot =
        if own { format!("{TOP}/backups/{}/etcd.db", from.backup) } else { format!("{TOP}/stage/{}", from.sha256) };
    let script = script.args([work, &from.backup, &snapshot, &from.sha256, &stored_image(&from.image)]);
    Payload::of(&script.arg(facts.image_record()).args([
        format!("--name={}", member.name),
        format!("--initial-advertise-peer-urls={}", member.peer_urls),
        format!("--initial-cluster={}", from.members),
        // A member that was prepared in another try belongs to another cluster, and cannot join.
        format!("--initial-cluster-token=upkeel-{}", from.bump),
        format!("--bump-revision={}", from.bump),
        "--mark-compacted".into(),
    ]))
}

fn stop_job(facts: &HostFacts) -> Result<Payload, host::Error> {
    Payload::of(&phase("stop", facts)?.0.arg(facts.endpoint("kube-apiserver")))
}
