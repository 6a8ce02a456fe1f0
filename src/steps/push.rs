//! Sends a host the binaries, images and patches that it lacks.

use std::sync::atomic::{AtomicU64, Ordering};

use super::{Site, job};
use crate::{
    bundle::Patches,
    engine::Done,
    model::{Artifact, Failure, Plan, Survey},
    node::Payload,
};

pub async fn run(site: Site<'_>, plan: &Plan, survey: &Survey, patches: &Patches) -> Result<Done, Failure> {
    let Some(lacks) = plan.pushes.get(site.node.name()) else { return Ok(Done::Skipped("it lacks nothing".into())) };
    let stage = async {
        let sent = send(site, lacks.files().collect()).await?;
        for binary in &lacks.binaries {
            let version = site.node.version_of(binary.program, Some(&binary.file)).await?;
            if let Some(target) = plan.target.filter(|target| *target != version) {
                return Err(Failure::Failed(format!("{} is {version}, not {target}", binary.file.path.display())));
            }
        }
        let mut patches = patches.clone();
        patches.0.extend(plan.remedies.patches.get(site.node.name()).cloned().unwrap_or_default());
        site.node.put_patches(site.claim, &patches).await?;
        Ok(sent)
    };
    let sent = site.context.cancellable(stage).await?;
    if let Some((manager, target)) =
        lacks.packaged.first().and_then(|program| site.facts.manager(*program)).zip(plan.target)
    {
        job::run(site, &Payload::stage_packages(manager, target, &site.claim.work, lacks)?, job::Role::Part).await?;
    }
    let arrived = lacks.images(&site.facts.arch).map(|(_, image)| image.name.as_str());
    // An image that the host had already is pinned too, or the kubelet might collect it before its turn.
    let listed = survey.release().into_iter().flat_map(|release| &release.images).map(String::as_str);
    let images: Vec<&str> = arrived.chain(listed.filter(|name| site.facts.has_image_named(name))).collect();
    job::run(site, &Payload::import(&lacks.archives, &images)?, job::Role::Part).await?;
    Ok(match sent {
        0 if !lacks.packaged.is_empty() => Done::OK,
        0 if lacks.archives.is_empty() => Done::Skipped("it has everything already".into()),
        bytes => Done::Ok(format!("sent {} MiB", bytes.div_ceil(1 << 20))),
    })
}

/// Has the host fetch images from a registry by itself.
pub async fn pull(site: Site<'_>, plan: &Plan) -> Result<Done, Failure> {
    let images = plan.pulls.get(site.node.name()).map_or(&[][..], Vec::as_slice);
    job::run(site, &Payload::pull(images)?, job::Role::Part).await?;
    Ok(Done::Ok(format!("pulled {}", crate::model::text::count(images.len(), "image"))))
}

/// Uploads those of `files` that are not staged intact, and returns their size.
pub async fn send(site: Site<'_>, files: Vec<&Artifact>) -> Result<u64, Failure> {
    let mut total = 0;
    for file in site.node.lacks(files).await? {
        let (started, reported) = (std::time::Instant::now(), AtomicU64::new(0));
        site.context.activity(format!("sending {}", file.name()));
        let progress = |sent: u64| {
            let tick = started.elapsed().as_secs() / 3;
            if reported.swap(tick, Ordering::Relaxed) != tick {
                site.context.activity(format!("sending {} ({} of {} MiB)", file.name(), sent >> 20, file.size >> 20));
            }
        };
        site.node.upload(file, &progress).await?;
        total += file.size;
    }
    Ok(total)
}
