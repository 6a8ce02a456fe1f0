//! Sends a host each kubelet that it is to get, and starts that one sealed.

use std::time::Duration;

use crate::{
    action::{Completion, Effect, Mark, Requires, RunsOn, StepSpec, USUAL_GRACE},
    engine::Done,
    features::{
        rehearsal::{
            Observation,
            sealed_kubelet::{self, Configuration, SealedKubelet, StagedRuntime},
        },
        upkeep::RuntimeSwap,
    },
    host::{Payload, Supply},
    model::{Artifact, Contents, Failure, Program, Version, text, upgrade_journal},
    steps::{HostStep, Perform, Steps, job},
};

pub const TRY_KUBELET: StepSpec = StepSpec {
    name: "try-kubelet",
    effect: Effect::Harmless,
    usual_time: Duration::from_secs(10),
    timeout: Duration::from_mins(60),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    requires: Requires::ApiAndTarget,
    completion: Completion::Chore,
    marks: &[Mark::BeforeTheQuestion],
};

const NEEDED: [Program; 2] = [Program::Kubeadm, Program::Kubelet];

/// What one hop gives a host.
#[derive(Clone)]
pub struct NextKubelet {
    pub version: Version,
    pub lacks: Contents,
    pub configuration: Option<Configuration>,
    pub stripped_flags: Vec<String>,
    pub containerd: Option<(Version, RuntimeSwap)>,
}

/// In the order of the hops.
pub struct TryKubelets(pub Vec<NextKubelet>);

#[async_trait::async_trait]
impl Perform for TryKubelets {
    fn spec(&self) -> &'static StepSpec {
        &TRY_KUBELET
    }

    /// What it finds blocks the run. The step succeeds all the same, so that every other host is tried too.
    async fn perform(&self, steps: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let context = here.context;
        let fault = match self.first_fault(steps, here).await {
            Ok(None) => {
                return Ok(Done::Ok(format!(
                    "{} started",
                    text::list(self.0.iter().map(|next| next.version.to_string()), 9)
                )));
            }
            Ok(Some(fault)) => fault,
            Err(failure) if context.is_cancelled() => return Err(failure),
            Err(failure) => sealed_kubelet::untried(here.host, failure.text()),
        };
        steps.report(vec![fault.finding(&here.options.allow)]);
        Ok(Done::Skipped("see its finding".into()))
    }
}

impl TryKubelets {
    async fn first_fault(&self, steps: &Steps<'_>, here: HostStep<'_>) -> Result<Option<Observation>, Failure> {
        let context = here.context;
        let mut runtime = None;
        for next in &self.0 {
            let work = upgrade_journal(next.version);
            // The real step fetches the packages to go back to as well, and must do that when its turn has come.
            let packages = format!("{work}/tried");
            next.stage(steps, here, &packages).await?;
            if let Some((version, swap)) = &next.containerd {
                let files: Vec<&Artifact> = swap.supply.files.iter().map(|file| &file.artifact).collect();
                context.cancellable(steps.courier().send(here, &files, &[])).await?;
                context.cancellable(here.host.stage_containerd(&work, *version, &swap.supply)).await?;
                runtime = Some((work, swap.rewritten.as_ref().map(|(text, _)| text.as_str())));
            }
            let supply = |program| match next.lacks.binary(program, &here.facts.arch) {
                Some(binary) => Supply::File(&binary.file),
                None if next.lacks.packaged.contains(&program) => Supply::Packages(&packages),
                None => Supply::Nothing,
            };
            let sealed = SealedKubelet {
                version: next.version,
                kubelet: supply(Program::Kubelet),
                kubeadm: supply(Program::Kubeadm),
                configuration: next.configuration.as_ref(),
                stripped_flags: &next.stripped_flags,
                containerd: runtime
                    .as_ref()
                    .map(|(work, configuration)| StagedRuntime { work, configuration: *configuration }),
            };
            context.activity(format!("starting the kubelet of {}, sealed", next.version));
            if let Some(fault) = context.cancellable(sealed.fault(here.host, steps.execution.laptop)).await? {
                return Ok(Some(fault));
            }
        }
        Ok(None)
    }
}

impl NextKubelet {
    async fn stage(&self, steps: &Steps<'_>, here: HostStep<'_>, packages: &str) -> Result<(), Failure> {
        let mut needed = Contents { archives: vec![], ..self.lacks.clone() };
        needed.binaries.retain(|binary| NEEDED.contains(&binary.program));
        needed.packaged.retain(|program| NEEDED.contains(program));
        needed.packages.retain(|package| NEEDED.contains(&package.goes_with()));
        here.context.cancellable(steps.courier().send(here, &Vec::from_iter(needed.files()), &[])).await?;
        if let Some(manager) = needed.packaged.first().and_then(|program| here.facts.manager(*program)) {
            let payload = Payload::stage_packages(manager, self.version, packages, &needed, false)?;
            job::run(here, &payload, job::Extent::Aside).await?;
        }
        Ok(())
    }
}
