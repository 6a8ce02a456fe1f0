//! Backs a control plane up, once a hop, and copies that to the laptop.

use super::{Laptop, Site, job, wait};
use crate::{
    cluster::Cluster,
    engine::Done,
    model::{Failure, Plan, Survey, Version},
    node::{Payload, TOP, hop_name},
};

pub async fn run(
    site: Site<'_>,
    cluster: &Cluster,
    survey: &Survey,
    plan: &Plan,
    target: Version,
    laptop: &dyn Laptop,
) -> Result<Done, Failure> {
    let place = format!("{TOP}/backups/{}", hop_name(target));
    let taken = site.facts.backups.contains(&hop_name(target));
    if !taken {
        let configmaps = wait::retry(site.context, || cluster.kubeadm_configmaps()).await?;
        let certificates = survey.cluster.as_ref().map_or("/etc/kubernetes/pki", |facts| &facts.certificates_dir);
        let image = survey.release().and_then(|release| release.image("etcd"));
        let image = image.filter(|image| plan.will_have_image(site.node.name(), site.facts, image));
        job::run(site, &Payload::backup(target, site.facts, image, certificates, &configmaps)?, job::Role::Part)
            .await?;
    }
    let copy = wait::retry(site.context, || async {
        let local = |error: std::io::Error| Failure::Failed(format!("cannot write the copy of the backup: {error}"));
        let Some(mut copy) = laptop.backup_copy(site.node.name(), site.facts, target).map_err(local)? else {
            return Ok(None);
        };
        site.context.activity("copying the backup to this machine");
        site.node.fetch_backup(target, &mut copy).await?;
        Ok::<_, wait::Setback>(Some(copy.finish().map_err(local)?))
    });
    Ok(match copy.await? {
        Some(copy) => Done::Ok(format!("{place}, and encrypted in {}", copy.display())),
        None if taken => Done::Skipped(format!("{place} is kept as it is")),
        None => Done::Ok(place),
    })
}
