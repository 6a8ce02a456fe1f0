//! Sends a host the binaries, images and patches that it lacks.

use std::sync::atomic::{AtomicU64, Ordering};

use super::{HostStep, Perform, Steps, job, relay::Relay};
use crate::{
    action::{StepSpec, specs},
    bundle::Patches,
    engine::Done,
    host::Payload,
    model::{Archive, Artifact, Failure, stored_image},
};

const WORTH_RELAYING: u64 = 256 << 10;

/// How files reach a host.
#[derive(Clone, Copy)]
pub struct Courier<'a> {
    /// With its port, if the inventory asks for it.
    pub relay: Option<(&'a Relay, u16)>,
}

pub struct Push {
    /// kubeadm's, for this host.
    pub patches: Patches,
    /// It is pinned like the release's own.
    pub further_image: Option<String>,
}

#[async_trait::async_trait]
impl Perform for Push {
    fn spec(&self) -> &'static StepSpec {
        &specs::PUSH
    }

    async fn perform(&self, steps: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let plan = here.plan;
        let Some(lacks) = plan.pushes.get(here.host.name()) else {
            return Ok(Done::Skipped("it lacks nothing".into()));
        };
        let stage = async {
            let in_layers = |file: &&Artifact| {
                lacks.archives.iter().any(|archive| archive.file == **file && !archive.members.is_empty())
            };
            let whole: Vec<&Artifact> = lacks.files().filter(|file| !in_layers(file)).collect();
            let layers: Vec<&Artifact> = lacks.archives.iter().flat_map(Archive::layers).collect();
            let sent = steps.courier().send(here, &whole, &layers).await?;
            for binary in &lacks.binaries {
                let version = here.host.version_of(binary.program, Some(&binary.file)).await?;
                if let Some(target) = plan.target.filter(|target| *target != version) {
                    return Err(Failure::Failed(format!("{} is {version}, not {target}", binary.file.path.display())));
                }
            }
            here.host.put_patches(here.claim, &self.patches).await?;
            Ok(sent)
        };
        let sent = here.context.cancellable(stage).await?;
        let manager = lacks.packaged.first().and_then(|program| here.facts.manager(*program));
        if let (Some(manager), Some(target)) = (manager, plan.target) {
            let needs_way_back = !here.options.allow.covers("old-packages", here.host.name());
            let payload = Payload::stage_packages(manager, target, &here.claim.work, lacks, needs_way_back)?;
            job::run(here, &payload, job::Extent::Part).await?;
        }
        let mut images: Vec<String> = lacks.images(&here.facts.arch).map(|(_, image)| image.name.clone()).collect();
        let mut renamed = Vec::new();
        // An image that the host had already is pinned too, or the kubelet might collect it before its turn.
        for (held, name) in already_held(here, self.further_image.as_ref()) {
            if !images.contains(&name) {
                // kubeadm and containerd go by the name, and not through the kubelet's image service.
                if held != name {
                    renamed.push([held.to_owned(), name.clone()]);
                }
                images.push(name);
            }
        }
        job::run(here, &Payload::import(&lacks.archives, &renamed, &images)?, job::Extent::Part).await?;
        Ok(match sent.map(|bytes| bytes.div_ceil(1 << 20)) {
            [0, 0] if !lacks.packaged.is_empty() => Done::OK,
            [0, 0] if lacks.archives.is_empty() => Done::Skipped("it has everything already".into()),
            [direct, 0] => Done::Ok(format!("sent {direct} MiB")),
            [direct, relayed] => Done::Ok(format!("sent {direct} MiB, and other hosts {relayed} MiB")),
        })
    }
}

/// The release's images and the sandbox image, as far as the host has them: what it holds each as, and the wanted name.
fn already_held<'a>(here: HostStep<'a>, further: Option<&String>) -> Vec<(&'a str, String)> {
    let inspected = here.survey.inspection.as_ref().and_then(|all| all.hosts.get(here.host.name())?.as_ref().ok());
    let sandbox = inspected.and_then(|host| host.sandbox_image.as_ref());
    let wanted = here.survey.images().iter().chain(sandbox).chain(further);
    wanted.filter_map(|name| Some((here.facts.find_image(name)?, stored_image(name)))).collect()
}

impl Courier<'_> {
    /// Stages what the host lacks of these. Returns the bytes that came from this machine, and from other hosts.
    pub async fn send(
        self,
        here: HostStep<'_>,
        files: &[&Artifact],
        layers: &[&Artifact],
    ) -> Result<[u64; 2], Failure> {
        let mut direct = 0;
        let mut relayed = 0;
        for file in here.host.lacks(files, layers).await? {
            let started = std::time::Instant::now();
            let reported = AtomicU64::new(0);
            here.context.activity(format!("sending {}", file.name()));
            let parcel = here.host.parcel(file).await?;
            let progress = |sent: u64| {
                let tick = started.elapsed().as_secs() / 3;
                if reported.swap(tick, Ordering::Relaxed) != tick {
                    here.context.activity(format!(
                        "sending {} ({} of {} MiB)",
                        file.name(),
                        sent >> 20,
                        parcel.size >> 20
                    ));
                }
            };
            let relay = self.relay.filter(|_| parcel.size >= WORTH_RELAYING);
            if let Some((relay, port)) = relay
                && relay.fetch(here, port, &parcel, &progress).await
            {
                relayed += parcel.size;
            } else {
                let sent = here.host.upload(&parcel, relay.is_some(), &progress).await;
                sent.map_err(|error| Failure::from(error).and(format!("that was for {}", file.path.display())))?;
                direct += parcel.size;
            }
            here.host.unpack(&parcel, file).await?;
        }
        Ok([direct, relayed])
    }
}
