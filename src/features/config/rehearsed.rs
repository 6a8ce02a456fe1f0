//! Tries the new manifests on the sealed copy, and each kubelet's new settings on a sealed kubelet.

use serde_json::Value;

use super::host_change::HostChange;
use crate::{
    action::StepSpec,
    bundle::Patches,
    engine::Done,
    features::{
        rehearsal::{
            Course, Halt, Kubelet, ORDER, RehearsedChange,
            compare::{self, CopyContents},
            copy::CopiedCluster,
            sealed_kubelet::{self, Configuration, SealedKubelet},
        },
        upgrade::steps::TRY_KUBELET,
    },
    host::{self, Supply},
    model::{Failure, Program, Version},
    steps::{HostStep, Perform, Steps},
};

pub struct RehearsedSettings(pub HostChange);

#[async_trait::async_trait]
impl RehearsedChange for RehearsedSettings {
    fn fingerprint(&self) -> Value {
        self.0.manifests.values().map(|file| file.after.clone()).collect()
    }

    fn further_images(&self) -> Vec<&str> {
        vec![]
    }

    async fn make(
        &self,
        course: &Course<'_>,
        copy: &CopiedCluster,
        kubelet: &mut Kubelet<'_>,
        before: &CopyContents,
    ) -> Result<(), Halt> {
        for (component, file) in &self.0.manifests {
            course.sandbox.replace_manifest(component, &host::manifest_text(&file.after)?).await?;
        }
        kubelet.bring_up(&ORDER, copy).await?;
        course.here.context.activity("comparing the copy's objects");
        compare::compare(course, before, &CopyContents::read(course, copy, kubelet).await?).await
    }
}

pub struct TrySettings {
    /// The cluster's, for a host whose kubeadm does not say its own.
    pub version: Version,
    pub settings: Value,
    pub forgets_allocations: bool,
}

#[async_trait::async_trait]
impl Perform for TrySettings {
    fn spec(&self) -> &'static StepSpec {
        &TRY_KUBELET
    }

    /// What it finds blocks the run. The step succeeds all the same, so that every other host is tried too.
    async fn perform(&self, steps: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        let configuration = Configuration {
            shared: self.settings.clone(),
            patches: Patches::default(),
            runtime_socket: here.facts.runtime_socket.clone(),
            forgets_allocations: self.forgets_allocations,
        };
        let sealed = SealedKubelet {
            version: here.facts.installed(Program::Kubeadm).unwrap_or(self.version),
            kubelet: Supply::Nothing,
            kubeadm: Supply::Nothing,
            configuration: Some(&configuration),
            stripped_flags: &[],
            containerd: None,
        };
        let fault = match here.context.cancellable(sealed.fault(here.host, steps.execution.laptop)).await {
            Ok(None) => return Ok(Done::Ok("it starts with its new settings".into())),
            Ok(Some(fault)) => fault,
            Err(failure) if here.context.is_cancelled() => return Err(failure),
            Err(failure) => sealed_kubelet::untried(here.host, failure.text()),
        };
        steps.report(vec![fault.finding(&here.options.allow)]);
        Ok(Done::Skipped("see its finding".into()))
    }
}
