//! Backs a control plane up, once for each name, and copies that to the laptop.

use std::time::Duration;

use serde_json::{Value, json};

use super::{HostStep, Perform, Steps, job, wait};
use crate::{
    action::{Completion, Requires, StepSpec, specs},
    engine::Done,
    facts::hop_name,
    host::{Payload, TOP, step_script, with_etcd_client},
    model::{Failure, Version, stored_image},
};

/// For work that has its hop's backup already, or that is no hop.
pub const SNAPSHOT: StepSpec = StepSpec { name: "fresh-snapshot", ..specs::BACKUP };

/// For work that changes a control plane's files and not etcd, which may be down.
pub const FILES: StepSpec = StepSpec {
    requires: Requires::Nothing,
    completion: Completion::Journal,
    usual_time: Duration::from_secs(5),
    marks: &[],
    ..specs::BACKUP
};

/// Begins the name of a backup that has no snapshot.
pub const FILES_ONLY: &str = "files-";

pub enum TakeBackup {
    BeforeHop {
        hop: Version,
        /// The version that the whole command is to reach. No backup of the same change is pruned.
        destination: Option<Version>,
        /// One from an earlier try, or from the hop's trial, is replaced.
        is_retaken: bool,
    },
    /// The admin has asked for it, so no automatic one prunes it.
    Snapshot,
    BeforeRollback,
    Fresh,
    Files,
}

#[async_trait::async_trait]
impl Perform for TakeBackup {
    fn spec(&self) -> &'static StepSpec {
        match self {
            Self::BeforeHop { .. } | Self::Snapshot | Self::BeforeRollback => &specs::BACKUP,
            Self::Fresh => &SNAPSHOT,
            Self::Files => &FILES,
        }
    }

    fn fields(&self) -> Value {
        json!({"uses": if matches!(self, Self::Fresh) { "snapshot" } else { "backup" }})
    }

    async fn perform(&self, steps: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let laptop = steps.execution.laptop;
        let name = &match self {
            Self::BeforeHop { hop, .. } => hop_name(*hop),
            Self::Files => format!("{FILES_ONLY}{}", here.claim.run),
            Self::Snapshot | Self::BeforeRollback | Self::Fresh => format!("snapshot-{}", here.claim.run),
        };
        let place = format!("{TOP}/backups/{name}");
        let is_retaken = matches!(self, Self::BeforeHop { is_retaken: true, .. });
        let known = here.facts.backups.get(name).copied().filter(|_| !is_retaken);
        let taken = match known {
            Some(taken) => taken,
            None => {
                take(here, self, name).await?;
                let facts = wait::retry(here.context, || here.host.facts()).await?;
                *facts.backups.get(name).ok_or_else(|| {
                    Failure::Failed(format!(
                        "{place} is there already, but has no `meta` file that says when it was taken"
                    ))
                })?
            }
        };
        let copy = wait::retry(here.context, || async {
            let local =
                |error: std::io::Error| Failure::OffHost(format!("cannot write the copy of the backup: {error}"));
            let Some(mut copy) = laptop.backup_copy(here.host.name(), here.facts, name, taken).map_err(local)? else {
                return Ok(None);
            };
            here.context.activity("copying the backup to this machine");
            here.host.fetch_backup(name, &mut copy).await?;
            Ok::<_, wait::Setback>(Some(copy.finish().map_err(local)?))
        });
        Ok(match copy.await? {
            Some(copy) => Done::Ok(format!("{place}, and encrypted in {}", copy.display())),
            None if known.is_some() => Done::Skipped(format!("{place} is kept as it is")),
            None => Done::Ok(place),
        })
    }
}

async fn take(here: HostStep<'_>, backup: &TakeBackup, name: &str) -> Result<Done, Failure> {
    let only_files = matches!(backup, TakeBackup::Files);
    let objects = match &here.survey.cluster {
        Ok(_) if !only_files => wait::retry(here.context, || here.cluster.kubeadm_objects()).await?,
        _ => String::new(),
    };
    let facts = here.facts;
    // An image that the survey did not find may have been pushed since.
    let held = |name: &str| facts.find_image(name).map_or_else(|| stored_image(name), str::to_owned);
    let tools = match facts.manifests.get("etcd") {
        _ if only_files => String::new(),
        Some(etcd) => held(&etcd.image),
        None if facts.has_tool("etcdctl") => "host".into(),
        None => here.plan.etcd_tools(here.host.name(), facts, here.survey).map(held).unwrap_or_default(),
    };
    let replaced = facts.backups.get(name).map(ToString::to_string).unwrap_or_default();
    let (series, change) = match backup {
        TakeBackup::BeforeHop { destination, .. } => ("", destination.map(String::from).unwrap_or_default()),
        TakeBackup::BeforeRollback | TakeBackup::Fresh => ("automatic", String::new()),
        TakeBackup::Snapshot | TakeBackup::Files => ("", String::new()),
    };
    let client = facts.etcd_client().cloned().unwrap_or_default();
    let script = step_script!("backup", after "runtime", after "place", after "snapshot");
    let script = with_etcd_client(script, &client)
        .set("called", name)
        .set("replaced", replaced)
        .set("series", series)
        .set("change", change)
        .set("tools", tools)
        .set("objects", objects)
        .set("pki", here.survey.certificates_dir())
        .set("running", facts.image_record())
        .args(facts.manifests.values().flat_map(|pod| &pod.reads));
    job::run(here, &Payload::of(&script)?, job::Extent::Part).await
}
