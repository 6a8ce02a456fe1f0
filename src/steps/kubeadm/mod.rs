//! `kubeadm upgrade apply` and `kubeadm upgrade node`.

mod call;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod crash_tests;
mod phase;

use std::time::Duration;

pub use call::Upgrade;
use parking_lot::Mutex;
use phase::KubeadmPhase;

use super::{
    Site, job, ready, static_pod,
    wait::{self, met},
};
use crate::{
    cluster::Cluster,
    engine::Done,
    facts::{ManifestFile, Release},
    host::{self, Payload, Supply, step_script},
    model::{Failure, text},
    plan::Remedies,
    steps::{Action, Completion, Effect, Goal, RunsOn, StepSpec, lines::Lines},
};

/// It covers one of kubeadm's own five-minute waits, and the rollback after it.
const GRACE: Duration = Duration::from_mins(6);

pub const APPLY: StepSpec = StepSpec {
    name: "kubeadm-apply",
    effect: Effect::Disrupts,
    timeout: Duration::from_mins(20),
    grace: GRACE,
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: true,
    completion: Completion::Goal(Goal::Kubeadm),
    records_itself: false,
};

pub const NODE: StepSpec = StepSpec {
    name: "kubeadm-node",
    effect: Effect::Disrupts,
    timeout: Duration::from_mins(20),
    grace: GRACE,
    runs_on: RunsOn::Nodes,
    needs_api: true,
    needs_target: true,
    completion: Completion::Goal(Goal::Kubeadm),
    records_itself: false,
};

pub async fn run(
    site: Site<'_>,
    cluster: &Cluster,
    release: &Release,
    remedies: &Remedies,
    kubeadm: Supply<'_>,
) -> Result<Done, Failure> {
    let context = site.context;
    let step = &context.step;
    let tries = site.facts.jobs.iter().filter(|job| job.step == step.name).count();
    // Each try restarts an unchanged etcd, and by the third the kubelet's back-off outlasts kubeadm's patience.
    if tries >= 2 && site.host.host().is_control_plane() {
        context.activity("restarting the kubelet to clear its back-off");
        job::run(site, &super::kubelet::only_restart()?, job::Extent::Part).await?;
        ready::node_is_back(site, cluster, None).await?;
    }
    let apply = step.action == Action::KubeadmApply;
    if apply && remedies.runs_health_job() && !site.options.allow.covers("health-job", "admission") {
        let refusal = |why| format!("waiting for kubeadm's health-check Job to be admitted: {why}");
        wait::retry(context, || async { met(cluster.admission(release.pause()).await?.map(refusal)) }).await?;
    }
    for file in remedies.rewrites.get(site.host.name()).into_iter().flatten() {
        job::run(site, &rewrite(file)?, job::Extent::Part).await?;
    }
    let holds_addons = remedies.holds_addons && site.host.host().is_control_plane();
    if holds_addons {
        wait::retry(context, || cluster.hold_addons(release.pause())).await?;
    }
    let host = site.host.name();
    let upgrade =
        Upgrade { target: release.version, apply, host, work: &site.claim.work, remedies, timeout: step.timeout };
    context.activity("starting kubeadm");
    let reached = Mutex::new(None);
    let observe = |line: &str| {
        if let Some(phase) = KubeadmPhase::of(line) {
            context.activity(phase.to_string());
            *reached.lock() = Some(phase);
        }
    };
    let payload = upgrade.payload(site.facts, kubeadm, static_pod::kubectl(site).unwrap_or_default())?;
    let result =
        job::run_as(site, &job::new_id(), &payload, job::Extent::Whole, Lines::observed(context, &observe)).await;
    // After a failure kubeadm may still be at work, so the pod stays for the next run, or a rollback, to remove.
    if holds_addons && result.is_ok() {
        wait::retry(context, || cluster.release_addons()).await?;
    }
    match result {
        Err(failure) if reached.into_inner() == Some(KubeadmPhase::PullingImages) => {
            Err(with_missing_images(site, release, failure).await)
        }
        result => result,
    }
}

/// kubeadm does not say which image it is pulling.
async fn with_missing_images(site: Site<'_>, release: &Release, failure: Failure) -> Failure {
    let Ok(facts) = site.host.facts().await else { return failure };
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
    Payload::of(&step_script!("kubeadm/rewrite", after "place").args([&file.name, &file.sha256, &text]))
}
