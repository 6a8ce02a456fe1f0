//! Gets the OS's updates and the new containerd on to a host, installs the OS's, and reboots.

use std::time::Duration;

use crate::{
    action::{Completion, Effect, Goal, Mark, RunsOn, StepSpec, USUAL_GRACE},
    bundle::runtime::Supply,
    engine::Done,
    host::Payload,
    model::{Artifact, Failure, Version},
    steps::{HostStep, Perform, Steps, job, reboot},
};

pub const FETCH_UPDATES: StepSpec = StepSpec {
    name: "fetch-updates",
    effect: Effect::Harmless,
    usual_time: Duration::from_mins(1),
    timeout: Duration::from_mins(60),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: true,
    completion: Completion::Chore,
    records_itself: false,
    marks: &[Mark::Lengthy],
};

pub const OS_PACKAGES: StepSpec = StepSpec {
    name: "os-packages",
    effect: Effect::Disrupts,
    usual_time: Duration::from_mins(3),
    timeout: Duration::from_mins(30),
    grace: Duration::from_mins(15),
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: true,
    completion: Completion::Goal(Goal::OsPackages),
    records_itself: false,
    marks: &[Mark::OutdatesTheGate],
};

/// As the inventory's `[os]` asks.
pub const OS_REBOOT: StepSpec = StepSpec {
    name: "os-reboot",
    effect: Effect::Disrupts,
    usual_time: Duration::from_mins(5),
    timeout: Duration::from_mins(20),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: true,
    completion: Completion::Goal(Goal::Reboot),
    records_itself: false,
    marks: &[Mark::Reboots],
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
            job::run(here, &Payload::download_os_updates()?, job::Extent::Part).await?;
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
        job::run(here, &Payload::install_os_updates()?, job::Extent::Whole).await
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

    async fn perform(&self, steps: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        reboot::run(here, steps.api(), self.only_if_needed).await
    }
}
