//! Gives a host its new files, and keeps the cluster's record and ConfigMaps.

use std::{collections::BTreeMap, time::Duration};

use super::{
    documents::{self, Kind},
    host_change::{API_SERVER, HostChange},
    record::{MEMO, Record},
};
use crate::{
    action::{Completion, Effect, Mark, Requires, RunsOn, StepSpec, USUAL_GRACE},
    cluster::{Cluster, Heartbeats},
    engine::Done,
    facts::StaticPod,
    host::{self, Payload, Recipe, TOP, feature_script},
    model::{Failure, Version, merge::Rewrite, text},
    steps::{
        HostStep, Perform, Steps, health, job, quorum, ready, static_pod,
        wait::{self, Setback},
    },
};

pub const KUBELET: StepSpec = StepSpec {
    name: "configure-kubelet",
    effect: Effect::Disrupts,
    usual_time: Duration::from_secs(15),
    timeout: Duration::from_mins(5),
    grace: USUAL_GRACE,
    runs_on: RunsOn::Nodes,
    requires: Requires::Api,
    completion: Completion::Repeated,
    marks: &[Mark::Reconfigures],
};

const CONTROL_PLANE: StepSpec = StepSpec {
    name: "configure",
    usual_time: Duration::from_mins(1),
    timeout: Duration::from_mins(15),
    // It covers the start of the previous components.
    grace: Duration::from_mins(6),
    runs_on: RunsOn::ControlPlanes,
    marks: &[Mark::RestartsControlPlane],
    ..KUBELET
};

const NOTE: StepSpec = StepSpec {
    name: "note-config",
    effect: Effect::Harmless,
    usual_time: Duration::from_secs(5),
    runs_on: RunsOn::ControlPlanes,
    completion: Completion::Chore,
    marks: &[],
    ..KUBELET
};

const WRITE: StepSpec = StepSpec { name: "write-config", effect: Effect::Changes, ..NOTE };

/// With no change it only restarts the kubelet, which an interrupted job may have left stopped.
pub struct Configure {
    pub version: Version,
    pub change: HostChange,
}

#[async_trait::async_trait]
impl Perform for Configure {
    fn spec(&self) -> &'static StepSpec {
        if self.change.restarted().is_empty() { &KUBELET } else { &CONTROL_PLANE }
    }

    fn detail(&self) -> Option<String> {
        Some(format!("restarts {}", self.change.restarts_in_words()))
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        here.context.cancellable(self.stage(here)).await?;
        if self.change.manifests.contains_key("etcd") {
            // A drain may have come since the gate.
            quorum::can_spare(here).await?;
        }
        // The job puts everything back by itself if a program fails.
        job::run(here, &self.payload(here, "apply")?, job::Extent::Part).await?;
        if let Err(failure) = self.works(here).await {
            return Err(job::undo(here, failure, &self.payload(here, "restore")?, "the new settings are in use").await);
        }
        Ok(Done::OK)
    }
}

impl Configure {
    async fn stage(&self, here: HostStep<'_>) -> Result<(), host::Error> {
        let mut recipe = String::new();
        if let Some(certificate) = &self.change.certificate {
            let mut configuration = certificate.configuration.clone();
            let folder = format!("{TOP}/stage/{}/next", here.claim.work);
            json_patch::merge(&mut configuration, &serde_json::json!({"certificatesDir": folder}));
            let inspected =
                here.survey.inspection.as_ref().and_then(|all| all.hosts.get(here.host.name())?.as_ref().ok());
            let api_server = inspected.and_then(|own| own.manifest(API_SERVER)).map(|file| file.pod.clone());
            let own = Recipe {
                configuration: &configuration,
                facts: here.facts,
                api_server: &api_server.unwrap_or_default(),
            };
            recipe = own.text(&self.version.to_string())?;
        }
        let mut script = feature_script!("config/sh/stage", after "place", after "programs")
            .set("own_generation", here.claim.generation)
            .set("work", &here.claim.work)
            .set("recipe", recipe)
            .set("pki", here.survey.certificates_dir());
        for file in self.change.rewritten() {
            script =
                script.arg(file.path.rsplit('/').next().unwrap_or_default()).arg(host::manifest_text(&file.after)?);
        }
        here.host.call(&script).await.map(drop)
    }

    fn replacements(&self) -> Result<BTreeMap<String, StaticPod>, host::Error> {
        let mut pods = BTreeMap::new();
        for (component, file) in &self.change.manifests {
            let pod =
                host::manifest::parse(component, &host::manifest_text(&file.after)?).map_err(host::Error::Host)?;
            pods.insert(component.clone(), pod);
        }
        Ok(pods)
    }

    fn payload(&self, here: HostStep<'_>, mode: &str) -> Result<Payload, host::Error> {
        let stopped: Vec<&str> = self.change.restarted().into_iter().rev().collect();
        let script = if stopped.is_empty() {
            feature_script!("config/sh/kubelet", after "place", after "crash", after "replace", after "service",
                after "kubelet-files", own "config/sh/files")
        } else {
            let script = feature_script!("config/sh/control-plane", after "place", after "processes", after "unblock",
                after "crash", after "starts", after "programs", after "replace", after "service", after "step-out",
                after "pod-ready", after "kubelet-files", after "control-plane", own "config/sh/files");
            static_pod::about_all(script, here, &self.replacements()?).set("stopped", stopped.join(" "))
        };
        let mut files: String =
            self.change.rewritten().map(|file| format!("{} {}\n", file.sha256, file.path)).collect();
        if self.change.certificate.is_some() {
            files.extend(
                ["key", "crt"].map(|ending| format!("- {}/apiserver.{ending}\n", here.survey.certificates_dir())),
            );
        }
        let outdated: String = self.change.outdated.iter().map(|path| format!("{path}\n")).collect();
        Payload::of(&script.set("work", &here.claim.work).set("files", files).set("outdated", outdated).arg(mode))
    }

    async fn works(&self, here: HostStep<'_>) -> Result<(), Failure> {
        match here.facts.installed(crate::model::Program::Kubelet) {
            Some(version) => ready::new_kubelet_is_back(here, version).await?,
            None => drop(ready::node_is_back(here, None).await?),
        }
        if !self.change.restarted().is_empty() {
            health::control_plane_works(here, &here.facts.manifests, Heartbeats::next()).await?;
        }
        Ok(())
    }
}

/// Writes the record before any host changes. With none, it removes that once every host is in step.
pub struct Note {
    pub version: Version,
    pub record: Option<Record>,
}

#[async_trait::async_trait]
impl Perform for Note {
    fn spec(&self) -> &'static StepSpec {
        &NOTE
    }

    async fn perform(&self, steps: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        match &self.record {
            Some(record) => steps.keep_memo(here, MEMO, &self.version.to_string(), record).await?,
            None if here.survey.hosts.keys().any(|host| steps.is_set_aside(host)) => {
                return Ok(Done::Skipped("a lost host has yet to catch up".into()));
            }
            None => steps.drop_memo(here, MEMO).await?,
        }
        Ok(Done::OK)
    }
}

/// One ConfigMap's document, as the plan saw it and as it is to be.
#[derive(Clone)]
pub struct NewText {
    pub kind: Kind,
    pub from: String,
    pub to: String,
}

impl NewText {
    pub fn of(kind: Kind, from: &str, document: &serde_json::Value) -> Option<Self> {
        Some(Self { kind, from: from.into(), to: documents::yaml(document).ok()? })
    }

    pub async fn write(&self, cluster: &Cluster) -> Result<(), Setback> {
        let Self { kind, from, to } = self;
        let with = |text: &str| {
            let mut map = kind.map();
            map["data"] = serde_json::json!({kind.key(): text});
            map
        };
        // Somebody else's text wins in this.
        cluster.rewrite(&Rewrite { from: with(from), to: with(to) }).await?;
        if kind.text_in(&cluster.object(&kind.map()).await?) != Some(to) {
            return Err(Failure::OffHost(format!(
                "the ConfigMap {} has changed since the plan was made",
                kind.map_name()
            ))
            .into());
        }
        Ok(())
    }
}

pub struct WriteMaps(pub Vec<NewText>);

#[async_trait::async_trait]
impl Perform for WriteMaps {
    fn spec(&self) -> &'static StepSpec {
        &WRITE
    }

    async fn perform(&self, _: &Steps<'_>, here: HostStep<'_>) -> Result<Done, Failure> {
        for text in &self.0 {
            wait::retry(here.context, || text.write(here.cluster)).await?;
        }
        Ok(Done::Ok(text::list(self.0.iter().map(|text| text.kind.map_name()), 3)))
    }
}
