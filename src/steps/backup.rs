//! Backs a control plane up, once for each name, and copies that to the laptop.

use std::time::Duration;

use super::{Action, Completion, Effect, Laptop, RunsOn, Site, StepSpec, USUAL_GRACE, job, wait};
use crate::{
    cluster::Cluster,
    engine::Done,
    facts::{Survey, hop_name},
    host::{Payload, TOP, step_script},
    model::{Failure, stored_image},
    plan::Plan,
};

pub const SPEC: StepSpec = StepSpec {
    name: "backup",
    effect: Effect::Harmless,
    timeout: Duration::from_mins(15),
    grace: USUAL_GRACE,
    runs_on: RunsOn::ControlPlanes,
    needs_api: true,
    needs_target: true,
    completion: Completion::Chore,
    records_itself: false,
};

/// For work that has its hop's backup already, or that is no hop.
pub const SNAPSHOT: StepSpec = StepSpec {
    name: "fresh-snapshot",
    effect: Effect::Harmless,
    timeout: Duration::from_mins(15),
    grace: USUAL_GRACE,
    runs_on: RunsOn::ControlPlanes,
    needs_api: true,
    needs_target: true,
    completion: Completion::Chore,
    records_itself: false,
};

/// For work that changes a control plane's files and not etcd, which may be down.
pub const FILES: StepSpec = StepSpec { needs_api: false, needs_target: false, completion: Completion::Journal, ..SPEC };

/// Begins the name of a backup that has no snapshot.
pub const FILES_ONLY: &str = "files-";

pub async fn run(
    site: Site<'_>,
    cluster: &Cluster,
    survey: &Survey,
    plan: &Plan,
    laptop: &dyn Laptop,
) -> Result<Done, Failure> {
    let action = &site.context.step.action;
    let hop = plan.target.filter(|_| *action == Action::Backup);
    let name = &match hop {
        Some(hop) => hop_name(hop),
        None if *action == Action::BackupFiles => format!("{FILES_ONLY}{}", site.claim.run),
        None => format!("snapshot-{}", site.claim.run),
    };
    let place = format!("{TOP}/backups/{name}");
    let is_retaken = hop.is_some() && plan.remedies.retaken_backups.contains(site.host.name());
    let known = site.facts.backups.get(name).copied().filter(|_| !is_retaken);
    let taken = match known {
        Some(taken) => taken,
        None => {
            take(site, cluster, survey, plan, name).await?;
            let facts = wait::retry(site.context, || site.host.facts()).await?;
            *facts.backups.get(name).ok_or_else(|| {
                Failure::Failed(format!("{place} is there already, but has no `meta` file that says when it was taken"))
            })?
        }
    };
    let copy = wait::retry(site.context, || async {
        let local = |error: std::io::Error| Failure::Laptop(format!("cannot write the copy of the backup: {error}"));
        let Some(mut copy) = laptop.backup_copy(site.host.name(), site.facts, name, taken).map_err(local)? else {
            return Ok(None);
        };
        site.context.activity("copying the backup to this machine");
        site.host.fetch_backup(name, &mut copy).await?;
        Ok::<_, wait::Setback>(Some(copy.finish().map_err(local)?))
    });
    Ok(match copy.await? {
        Some(copy) => Done::Ok(format!("{place}, and encrypted in {}", copy.display())),
        None if known.is_some() => Done::Skipped(format!("{place} is kept as it is")),
        None => Done::Ok(place),
    })
}

async fn take(site: Site<'_>, cluster: &Cluster, survey: &Survey, plan: &Plan, name: &str) -> Result<Done, Failure> {
    let objects = match &survey.cluster {
        Ok(_) if site.context.step.action != Action::BackupFiles => {
            wait::retry(site.context, || cluster.kubeadm_objects()).await?
        }
        _ => String::new(),
    };
    let (facts, action) = (site.facts, &site.context.step.action);
    // An image that the survey did not find may have been pushed since.
    let held = |name: &str| facts.find_image(name).map_or_else(|| stored_image(name), str::to_owned);
    let tools = match facts.manifests.get("etcd") {
        _ if *action == Action::BackupFiles => String::new(),
        Some(etcd) => held(&etcd.image),
        None if facts.has_tool("etcdctl") => "host".into(),
        None => plan.etcd_tools(site.host.name(), facts, survey).map(held).unwrap_or_default(),
    };
    let replaced = facts.backups.get(name).map(ToString::to_string).unwrap_or_default();
    let series = if *action == Action::Snapshot || plan.undoes.is_some() { "automatic" } else { "" };
    let change = plan.destination.filter(|_| *action == Action::Backup).map(String::from).unwrap_or_default();
    let client = facts.etcd_client().cloned().unwrap_or_default();
    let script = step_script!("backup", after "runtime", after "place")
        .args([&replaced, series, &change, name, &objects, &tools])
        .arg(client.servers.join(" "))
        .args(client.files)
        .args([survey.certificates_dir(), &facts.image_record()])
        .args(facts.manifests.values().flat_map(|pod| &pod.reads));
    job::run(site, &Payload::of(&script)?, job::Extent::Part).await
}
