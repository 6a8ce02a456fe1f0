//! `kubeadm upgrade apply` and `kubeadm upgrade node`.

mod call;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod crash_tests;
mod phase;
mod restart;

pub use call::{Call, KubeadmOptions, Part};
use parking_lot::Mutex;
use phase::KubeadmPhase;
pub use restart::Restart;

use super::programs::supply;
use crate::{
    action::{StepSpec, specs},
    engine::Done,
    facts::{ManifestFile, Release},
    host::{self, Payload, feature_script},
    model::{Failure, Program, text},
    steps::{
        HostStep, Lines, Perform, Steps, job,
        kubelet::only_restart,
        ready, static_pod,
        wait::{self, met},
    },
};

#[derive(Clone)]
pub struct Kubeadm {
    /// `upgrade apply`, or else `upgrade node`.
    pub apply: bool,
    pub release: Release,
    pub options: KubeadmOptions,
    /// The manifests that must be replaced by these equivalent ones first.
    pub rewrites: Vec<ManifestFile>,
    /// An `ObjectRecord`, for master0 to keep.
    pub object_record: Option<String>,
    /// If kubeadm is not to renew every certificate, those that it does renew.
    pub sole_renewals: Option<Vec<String>>,
    /// kubeadm goes by the API servers' images, so at the end of a trial it would upgrade the addons while some servers
    /// still emulate.
    pub is_too_early_for_addons: bool,
    /// With this, upkeel replaces the manifests and the kubelet, and kubeadm then finds them in place.
    pub restart: Option<Restart>,
}

#[async_trait::async_trait]
impl Perform for Kubeadm {
    fn spec(&self) -> &'static StepSpec {
        if self.apply { &specs::KUBEADM_APPLY } else { &specs::KUBEADM_NODE }
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let (cluster, release) = (here.cluster, &self.release);
        let context = here.context;
        let step = &context.step;
        let tries = here.facts.jobs.iter().filter(|job| job.step == step.name && job.trouble.is_some()).count();
        // Each try restarts an unchanged etcd, and by the third the kubelet's back-off outlasts kubeadm's patience.
        if tries >= 2 && self.restart.is_none() && here.host.host().is_control_plane() {
            context.activity("restarting the kubelet to clear its back-off");
            job::run(here, &only_restart()?, job::Extent::Part).await?;
            ready::node_is_back(here, None).await?;
        }
        if self.apply && self.options.runs_health_job() && !here.options.allow.covers("health-job", "admission") {
            let refusal = |why| format!("waiting for kubeadm's health-check Job to be admitted: {why}");
            wait::retry(context, || async { met(cluster.admission(release.pause()).await?.map(refusal)) }).await?;
        }
        if let Some(restart) = &self.restart {
            self.run(here, Part::Ahead).await?;
            restart.make(here, release.version).await?;
        } else {
            for file in &self.rewrites {
                job::run(here, &rewrite(file)?, job::Extent::Part).await?;
            }
        }
        let holds_addons = self.options.holds_addons && here.host.host().is_control_plane();
        if holds_addons {
            wait::retry(context, || cluster.hold_addons(release.pause())).await?;
        }
        // After a failure kubeadm may still be at work, so the pod stays for the next run, or a rollback, to remove.
        let done = self.run(here, Part::Upgrade).await?;
        if holds_addons {
            wait::retry(context, || cluster.release_addons()).await?;
        }
        Ok(done)
    }
}

impl Kubeadm {
    async fn run(&self, here: HostStep<'_>, part: Part) -> Result<Done, Failure> {
        let context = here.context;
        let call = Call { kubeadm: self, part, work: &here.claim.work, timeout: context.step.timeout };
        context.activity("starting kubeadm");
        let reached = Mutex::new(None);
        let observe = |line: &str| {
            if let Some(phase) = KubeadmPhase::of(line) {
                context.activity(phase.to_string());
                *reached.lock() = Some(phase);
            }
        };
        let payload =
            call.payload(here.facts, supply(here, Program::Kubeadm), static_pod::kubectl(here).unwrap_or_default())?;
        let extent = if part == Part::Ahead { job::Extent::Part } else { job::Extent::Whole };
        match job::run_as(here, &job::new_id(), &payload, extent, Lines::observed(context, &observe)).await {
            Err(failure) if reached.into_inner() == Some(KubeadmPhase::PullingImages) => {
                Err(with_missing_images(here, &self.release, failure).await)
            }
            result => result,
        }
    }
}

/// kubeadm does not say which image it is pulling.
async fn with_missing_images(here: HostStep<'_>, release: &Release, failure: Failure) -> Failure {
    let Ok(facts) = here.host.facts().await else { return failure };
    let missing: Vec<&String> = release.images.iter().filter(|image| !facts.has_image_named(image)).collect();
    match missing.first().and_then(|image| image.split('/').next()) {
        Some(registry) => {
            failure.and(format!("the host lacks {}, and was asking the registry {registry}", text::list(&missing, 7)))
        }
        None => failure,
    }
}

/// Replaces a manifest that is still as it was inspected.
fn rewrite(file: &ManifestFile) -> Result<Payload, host::Error> {
    let text = host::manifest_text(&file.pod)?;
    let script = feature_script!("upgrade/steps/kubeadm/rewrite", after "place");
    Payload::of(&script.args([&file.name, &file.sha256, &text]))
}
