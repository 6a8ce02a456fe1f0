//! Finds the OS's updates, gets them and the new containerd on to a host, installs the OS's, and reboots.

use std::time::Duration;

use super::facts::OsUpdates;
use crate::{
    action::{Completion, Effect, Goal, Mark, Requires, RunsOn, StepSpec, specs},
    bundle::runtime::Supply,
    engine::Done,
    host::{Error, Payload, Remote, feature_script, split},
    model::{Artifact, Failure, Version},
    ssh::Script,
    steps::{HostStep, Perform, Steps, job, reboot},
};

pub const FETCH_UPDATES: StepSpec = StepSpec { name: "fetch-updates", ..specs::PUSH };

pub const OS_PACKAGES: StepSpec = StepSpec {
    name: "os-packages",
    effect: Effect::Disrupts,
    usual_time: Duration::from_mins(3),
    timeout: Duration::from_mins(30),
    grace: Duration::from_mins(15),
    runs_on: RunsOn::Nodes,
    requires: Requires::ApiAndTarget,
    completion: Completion::Goal(Goal::OsPackages),
    marks: &[Mark::OutdatesTheGate],
};

/// As the inventory's `[os]` asks.
pub const OS_REBOOT: StepSpec = StepSpec {
    name: "os-reboot",
    effect: Effect::Disrupts,
    runs_on: RunsOn::Nodes,
    requires: Requires::ApiAndTarget,
    completion: Completion::Goal(Goal::Reboot),
    ..specs::REBOOT
};

pub struct FetchUpdates {
    pub containerd: Option<(Version, Supply)>,
    pub os: bool,
}

#[async_trait::async_trait]
impl Perform for FetchUpdates {
    fn spec(&self) -> &'static StepSpec {
        &FETCH_UPDATES
    }

    async fn perform(&self, steps: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        if let Some((version, supply)) = &self.containerd {
            let files: Vec<&Artifact> = supply.files.iter().map(|file| &file.artifact).collect();
            here.context.cancellable(steps.courier().send(here, &files, &[])).await?;
            here.context.activity(format!("staging containerd {}", version.number()));
            here.context.cancellable(here.host.stage_containerd(&here.claim.work, *version, supply)).await?;
        }
        if self.os {
            job::run(here, &Payload::of(&os("download"))?, job::Extent::Part).await?;
        }
        Ok(Done::OK)
    }
}

pub struct InstallUpdates;

#[async_trait::async_trait]
impl Perform for InstallUpdates {
    fn spec(&self) -> &'static StepSpec {
        &OS_PACKAGES
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        job::run(here, &Payload::of(&os("install"))?, job::Extent::Whole).await
    }
}

pub struct RebootAfterUpdates {
    pub only_if_needed: bool,
}

#[async_trait::async_trait]
impl Perform for RebootAfterUpdates {
    fn spec(&self) -> &'static StepSpec {
        &OS_REBOOT
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        reboot::run(here, self.only_if_needed).await
    }
}

fn os(mode: &str) -> Script {
    feature_script!("upkeep/os", after "owner", after "place", after "repositories", after "package-view", after "package-install",
        after "needs-reboot")
    .arg(mode)
}

impl Remote {
    /// The repositories are asked only `with_packages`.
    pub async fn os_updates(&self, with_packages: bool) -> Result<OsUpdates, Error> {
        let text = self.call(&os("survey").arg(if with_packages { "yes" } else { "no" })).await?;
        let mut updates = OsUpdates::default();
        for line in text.lines() {
            match split(line) {
                ("update", name) => updates.packages.push(name.into()),
                ("reboot", why) if !why.is_empty() => updates.reboot = Some(why.into()),
                _ => {}
            }
        }
        Ok(updates)
    }
}
