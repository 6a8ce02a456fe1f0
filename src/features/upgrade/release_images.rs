//! Asks the target's own kubeadm, on a control plane, what it is and which images it needs.
//!
//! The laptop may not be able to run it. Nothing is written outside upkeel's own folder.

use std::time::Duration;

use serde_json::Value;

use crate::{
    bundle::Bundle,
    cluster::Cluster,
    facts::{HostFacts, Release, Survey},
    host::Remote,
    model::{Answer, Artifact, Program, Version, clock},
};

const UPLOAD_TIME: Duration = Duration::from_secs(30 * 60);

/// Also picks the bundle for `target`. With no target, the first bundle says what it is.
pub async fn release<'a>(
    remote: &Remote,
    cluster: &Cluster,
    survey: &Survey,
    target: Option<Version>,
    bundles: &'a [Bundle],
) -> (Answer<Release>, Option<&'a Bundle>) {
    let mut bundles: Vec<&Bundle> = bundles.iter().collect();
    bundles.sort_by_key(|bundle| bundle.likely_version() != target);
    let mut chosen = None;
    let ask = async {
        let facts = survey.host(remote.name()).ok_or("no control plane answered")?;
        let current = |facts: &HostFacts| facts.programs.values().all(|installed| installed.version >= target);
        let installed = target.filter(|_| facts.installed(Program::Kubeadm) == target);
        let (version, kubeadm) = match installed {
            // The bundle's own need not be sent if its images say which version it is, or if no host needs it.
            Some(target)
                if bundles.first().is_none_or(|bundle| bundle.likely_version() == Some(target))
                    || survey.reachable().all(|(_, facts)| current(facts)) =>
            {
                chosen = bundles
                    .first()
                    .copied()
                    .filter(|bundle| bundle.likely_version().is_none_or(|version| version == target));
                (target, None)
            }
            _ => {
                let (version, bundle, kubeadm) = find(remote, &facts.arch, target, &bundles).await?;
                chosen = Some(bundle);
                (version, Some(kubeadm))
            }
        };
        let mut configuration = cluster.configuration().await.map_err(|error| error.message)?;
        configuration
            .as_object_mut()
            .map(|fields| fields.insert("kubernetesVersion".into(), Value::from(version.to_string())));
        // For external etcd kubeadm lists no image, but a snapshot needs the etcdctl in it.
        if let Some(etcd) =
            configuration.get_mut("etcd").filter(|etcd| etcd.get("external").is_some() && !facts.has_tool("etcdctl"))
        {
            *etcd = serde_json::json!({"local": {}});
        }
        let images = remote.images_for(kubeadm, &configuration.to_string()).await;
        let rejected = |error| format!("kubeadm {version} rejects the cluster's configuration: {error}");
        Ok(Release { version, images: images.map_err(rejected)? })
    };
    let slow = || Err(format!("{} took over {} to receive and run kubeadm", remote.name(), clock::show(UPLOAD_TIME)));
    (clock::within(UPLOAD_TIME, ask).await.unwrap_or_else(slow), chosen)
}

async fn find<'a>(
    remote: &Remote,
    arch: &str,
    target: Option<Version>,
    bundles: &[&'a Bundle],
) -> Answer<(Version, &'a Bundle, &'a Artifact)> {
    let mut misses = Vec::new();
    for bundle in bundles {
        let path = bundle.path.display();
        let Some(kubeadm) = bundle.contents.binary(Program::Kubeadm, arch).map(|binary| &binary.file) else {
            misses.push(format!("{path} has no kubeadm for {arch}"));
            continue;
        };
        let version = async {
            let sent = remote.stage(kubeadm).await?;
            let version = remote.version_of(Program::Kubeadm, Some(kubeadm)).await;
            // No clean-up would know of a kubeadm that is not the target's.
            if sent && !version.as_ref().is_ok_and(|version| target.is_none_or(|target| target == *version)) {
                remote.unstage(kubeadm).await?;
            }
            version
        };
        match (version.await, target) {
            (Ok(version), Some(target)) if version != target => {
                misses.push(format!("the kubeadm in {path} is {version}, not {target}"))
            }
            (Ok(version), _) => return Ok((version, bundle, kubeadm)),
            (Err(error), _) => misses.push(format!("the kubeadm in {path} does not run on {}: {error}", remote.name())),
        }
    }
    Err(if misses.is_empty() {
        "no bundle was given, and the hosts do not have the target's binaries".into()
    } else {
        misses.join("; ")
    })
}
