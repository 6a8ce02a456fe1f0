//! `kubeadm upgrade apply` and `kubeadm upgrade node`.

use super::{Site, job, ready};
use crate::{
    cluster::Cluster,
    engine::Done,
    model::{Action, Artifact, Failure, Version},
    node::{kubeadm::Upgrade, kubelet},
};

pub async fn run(
    site: Site<'_>,
    cluster: &Cluster,
    target: Version,
    (skip_phases, ignore_preflight_errors): (&[String], &[String]),
    kubeadm: Option<&Artifact>,
    kubectl: Option<&Artifact>,
) -> Result<Done, Failure> {
    let step = &site.context.step;
    let tries = site.facts.jobs.iter().filter(|job| job.step == step.name).count();
    // Each try restarts an unchanged etcd, and by the third the kubelet's back-off outlasts kubeadm's patience.
    if tries >= 2 && site.node.link.host().is_control_plane() {
        site.context.activity("restarting the kubelet to clear its back-off");
        job::run(site, &kubelet::restart()?, job::Role::Part).await?;
        ready::node_is_back(site, cluster, None).await?;
    }
    let apply = step.action == Action::KubeadmApply;
    let upgrade =
        Upgrade { target, apply, work: &site.claim.work, skip_phases, ignore_preflight_errors, timeout: step.timeout };
    site.context.activity("starting kubeadm");
    job::run(site, &upgrade.payload(site.facts, kubeadm, kubectl)?, job::Role::Whole).await
}
