//! Moves a control plane to the new programs, which emulate the old release from their first start.

use std::time::Duration;

use crate::{
    action::{Completion, Effect, Mark, Requires, RunsOn, StepSpec, USUAL_GRACE},
    engine::Done,
    facts::{COMPONENTS, ManifestFile, command},
    host::{self, Payload, feature_script},
    model::{Failure, Finding, Json, Severity, Version, stored_image},
    ssh::Script,
    steps::{
        HostStep, Perform, Steps, health, job, static_pod,
        wait::{self, Setback},
    },
};

pub const ASK: StepSpec = StepSpec {
    name: "try-flags",
    effect: Effect::Harmless,
    usual_time: Duration::from_secs(5),
    timeout: Duration::from_mins(5),
    grace: USUAL_GRACE,
    runs_on: RunsOn::ControlPlanes,
    requires: Requires::Target,
    completion: Completion::Chore,
    marks: &[],
};

pub const EMULATE: StepSpec = StepSpec {
    name: "emulate",
    effect: Effect::Disrupts,
    usual_time: Duration::from_mins(3),
    timeout: Duration::from_mins(15),
    // It covers the start of the previous component.
    grace: Duration::from_mins(3),
    runs_on: RunsOn::ControlPlanes,
    requires: Requires::ApiAndTarget,
    completion: Completion::Repeated,
    marks: &[Mark::RestartsControlPlane],
};

const API_SERVER: &str = COMPONENTS[0];
const FLAGS: &str = "flags";

/// One control plane's part in a trial.
pub struct HostTrial {
    pub target: Version,
    /// The release whose minor release is emulated.
    pub from: Version,
    /// The new manifests, with the checksums of those that they replace.
    pub manifests: Vec<ManifestFile>,
}

/// Puts each new program's flags and gates to that program itself.
pub struct TryFlags(pub HostTrial);

#[async_trait::async_trait]
impl Perform for TryFlags {
    fn spec(&self) -> &'static StepSpec {
        &ASK
    }

    async fn perform(&self, steps: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let Self(trial) = self;
        let host = here.host.name();
        let is_allowed = here.options.allow.covers(FLAGS, host);
        let mut findings = Vec::new();
        for file in &trial.manifests {
            let image = file.pod.text("/spec/containers/0/image").unwrap_or_default();
            // Only the kubelet can fill a variable in.
            let words = command(&file.pod).into_iter().filter(|word| !word.contains("$("));
            let script = feature_script!("trial/ask", after "runtime", after "programs", after "crash");
            let said = here.context.cancellable(here.host.call(&script.arg(stored_image(image)).args(words))).await?;
            if said.trim().is_empty() {
                continue;
            }
            let message = format!(
                "{image} does not take the flags of {} while it emulates {}; {}",
                file.name,
                trial.from.minor_release(),
                said.trim().replace('\n', " ")
            );
            let fix = "remove that flag or gate from the manifest, and from kubeadm-config".into();
            let mut finding = Finding::warning(FLAGS, Some(host.into()), message, fix);
            if !is_allowed {
                finding.severity = Severity::Blocker;
                finding.blocks = true;
                finding.allow = Some(format!("{FLAGS}={host}"));
            }
            findings.push(finding);
        }
        let blocks = findings.iter().any(|finding| finding.blocks);
        steps.report(findings);
        if blocks { Err(Failure::OffHost("a new program refuses its flags".into())) } else { Ok(Done::OK) }
    }
}

/// The API server goes first, so that no component is ever newer than its API server.
pub struct Emulate(pub HostTrial);

#[async_trait::async_trait]
impl Perform for Emulate {
    fn spec(&self) -> &'static StepSpec {
        &EMULATE
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let Self(trial) = self;
        let (cluster, target) = (here.cluster, trial.target);
        let files = &trial.manifests;
        let (server, others): (Vec<&ManifestFile>, Vec<&ManifestFile>) =
            files.iter().partition(|file| file.component() == API_SERVER);
        for file in &server {
            job::run(here, &try_manifest(here, target, trial.from, file)?, job::Extent::Part).await?;
        }
        match wait::retry(here.context, || is_emulating(here, target, trial.from)).await {
            Ok(()) => {}
            Err(failure) if server.is_empty() => return Err(failure),
            Err(failure) => {
                let restore = Payload::of(&script(here, "restore", API_SERVER))?;
                return Err(job::undo(here, failure, &restore, "the new API server is running").await);
            }
        }
        if let Some(last) = wait::retry(here.context, || cluster.default_writes()).await?.into_values().max() {
            let note = feature_script!("trial/note").arg(here.claim.generation).arg(last);
            here.context.cancellable(here.host.call(&note)).await?;
        }
        for file in others {
            job::run(here, &try_manifest(here, target, trial.from, file)?, job::Extent::Part).await?;
        }
        Ok(Done::Ok(format!("{target} runs as {}", trial.from.minor_release())))
    }
}

async fn is_emulating(here: HostStep<'_>, target: Version, from: Version) -> Result<(), Setback> {
    let server = health::api_server(here.host.name(), &here.cluster.api_servers().await)?;
    match server.emulates {
        _ if server.version != target => Err(Setback::Passing(format!("waiting for its API server to be {target}"))),
        Some(emulated) if emulated.minors_ahead_of(from) == 0 => Ok(()),
        _ => Err(Failure::Failed(format!("its API server does not emulate {}", from.minor_release())).into()),
    }
}

fn script(here: HostStep<'_>, mode: &str, component: &str) -> Script {
    let script = feature_script!("trial/emulate", after "runtime", after "place", after "processes", after "unblock", after "crash",
        after "starts", after "programs", after "replace", after "step-out", after "pod-ready", after "static-pod");
    static_pod::about(script, here, component).arg(mode)
}

fn try_manifest(
    here: HostStep<'_>,
    target: Version,
    from: Version,
    file: &ManifestFile,
) -> Result<Payload, host::Error> {
    let own_release = here.facts.settled_version(API_SERVER).unwrap_or(from);
    let script = script(here, "try", file.component())
        .set("version", target)
        .set("from", own_release)
        .set("running", here.facts.image_record())
        .set("expected", &file.sha256)
        .set("text", host::manifest_text(&file.pod)?);
    Payload::of(&script)
}
