//! The built-in steps. This file hands each one the few things that it needs.

mod apply;
mod backup;
mod command;
mod drain;
mod explain;
mod gate;
mod health;
mod job;
mod kubeadm;
mod kubelet;
mod local;
mod push;
mod ready;
mod reboot;
mod relay;
mod restore;
mod revert;
mod verify;
mod wait;

use std::{
    collections::BTreeMap,
    io,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use crate::{
    bundle::Bundle,
    cluster::{Cluster, drain::Rules},
    engine::{Context, Done, Step, Trouble},
    model::{Action, Effect, Event, Events, Failure, Fence, HostFacts, Plan, PlannedStep, Program, Stage, Survey},
    node::{Claim, Fleet, Lease, Node, Payload, Supply},
};

/// What steps need of the machine that upkeel runs on.
#[async_trait::async_trait]
pub trait Laptop: Send + Sync {
    async fn confirm(&self, question: &str) -> bool;

    /// Saves a host's evidence, and says where.
    fn keep_evidence(&self, host: &str, pieces: &[(String, String)]) -> io::Result<PathBuf>;

    /// Somewhere to write the copy of a host's backup, unless none is wanted or it exists.
    fn backup_copy(
        &self,
        host: &str,
        facts: &HostFacts,
        name: &str,
        taken: jiff::Timestamp,
    ) -> io::Result<Option<Box<dyn CopyWriter>>>;
}

pub trait CopyWriter: io::Write + Send {
    fn finish(self: Box<Self>) -> io::Result<PathBuf>;
}

/// What the inventory has to say to steps.
pub struct Settings {
    pub cluster: String,
    pub master0: String,
    /// A command on the laptop, and the folder to run it in.
    pub gate: Option<(String, PathBuf)>,
    pub relay_port: Option<u16>,
    pub drain: Rules,
}

/// Runs the steps of one plan.
pub struct Steps<'a> {
    pub plan: &'a Plan,
    pub survey: &'a Survey,
    pub settings: Settings,
    pub bundle: &'a Bundle,
    pub fleet: &'a Fleet,
    pub cluster: &'a Cluster,
    pub claim: &'a Claim,
    /// `None` for `exec`.
    pub lease: Option<Arc<Lease>>,
    pub laptop: &'a dyn Laptop,
    /// The lease's count of absences when each host last passed its gate.
    pub gated: Mutex<BTreeMap<String, u64>>,
    pub relay: relay::Relay,
    pub events: Events,
}

/// The host that a step runs on.
#[derive(Clone, Copy)]
struct Site<'a> {
    context: &'a Context,
    node: &'a Node,
    facts: &'a HostFacts,
    claim: &'a Claim,
}

impl Site<'_> {
    fn node_name(&self) -> Result<&str, Failure> {
        self.facts.node_name.as_deref().ok_or_else(|| Failure::Failed("the host is not a Kubernetes node".into()))
    }
}

/// A command is nothing but its job, which writes the journal by itself.
fn recorded_here(step: &PlannedStep) -> Option<&String> {
    step.journal.as_ref().filter(|_| !matches!(step.action, Action::Run { .. }))
}

#[async_trait::async_trait]
impl Step for Steps<'_> {
    async fn run(&self, host: &str, step: &PlannedStep, context: &Context) -> Result<Done, Failure> {
        let (node, facts) =
            self.fleet.get(host).zip(self.survey.host(host)).ok_or(Failure::Failed("it was not surveyed".into()))?;
        let site = Site { context, node, facts, claim: self.claim };
        context.cancellable(self.begin(site)).await?;
        let done = self.perform(site).await?;
        if let Some(key) = recorded_here(step) {
            node.record_done(self.claim, key).await?;
        }
        Ok(done)
    }

    async fn open(&self, stage: &Stage) {
        if stage.limits.steer {
            let drained =
                stage.tasks.iter().filter(|task| !task.exclusive && task.has(|action| *action == Action::Drain));
            let pending = drained.filter_map(|task| self.survey.host(&task.host)?.node_name.as_deref()).collect();
            if let Some(why) = drain::steer(self.cluster, &pending).await {
                (self.events)(Event::notice(format!("evicted pods may move more than once: {why}")));
            }
        }
    }

    async fn close(&self, stage: &Stage) {
        self.relay.close().await;
        // An earlier run may have died with Nodes marked.
        let ends_drains = |action: &Action| matches!(action, Action::Uncordon | Action::Retire { .. });
        if stage.tasks.iter().any(|task| !task.exclusive && task.has(ends_drains))
            && let Some(why) = drain::steer(self.cluster, &Default::default()).await
        {
            (self.events)(Event::notice(format!("Nodes may still have the taint upkeel/pending: {why}")));
        }
    }

    async fn explain(&self, host: &str, step: &PlannedStep, trouble: Trouble) -> Option<Event> {
        // A command given to `exec` has its output on the screen already, and a refusal needs no logs.
        if self.lease.is_none() || matches!(step.action, Action::Confirm { .. }) {
            return None;
        }
        Some(
            explain::run(self.fleet.get(host)?, self.survey.host(host)?, self.cluster, self.laptop, step, trouble)
                .await,
        )
    }
}

impl Steps<'_> {
    /// Makes sure that this run may still act, and records that the step has begun.
    async fn begin(&self, site: Site<'_>) -> Result<(), Failure> {
        let (step, host) = (&site.context.step, site.node.name());
        if let Some(lease) = &self.lease {
            wait::slowly(
                site.context,
                "waiting for a majority of the control planes to confirm the lock",
                lease.check(),
            )
            .await?;
            let gated = self.gated.lock().unwrap_or_else(PoisonError::into_inner).get(host).copied();
            // The cluster may have changed while the laptop slept.
            if step.action.effect() == Effect::Disrupts
                && step.action != Action::EtcdStop
                && gated.is_some_and(|absences| absences != lease.absences())
            {
                self.gate(site).await?;
            }
        }
        if let Some(key) = recorded_here(step) {
            wait::slowly(site.context, "reconnecting", site.node.record_begun(self.claim, key)).await?;
        }
        Ok(())
    }

    async fn gate(&self, site: Site<'_>) -> Result<Done, Failure> {
        let absences = self.lease.as_ref().map_or(0, |lease| lease.absences());
        gate::cluster_is_healthy(site, self.cluster, self.survey).await?;
        if site.node.link.host().is_control_plane() && !self.plan.remedies.allowed.contains("etcd") {
            gate::etcd_can_spare(site, self.cluster).await?;
        }
        if let Some((command, folder)) = &self.settings.gate {
            gate::command_passes(site.context, command, folder, &self.environment(site)).await?;
        }
        self.gated.lock().unwrap_or_else(PoisonError::into_inner).insert(site.node.name().into(), absences);
        Ok(Done::OK)
    }

    async fn perform(&self, site: Site<'_>) -> Result<Done, Failure> {
        let (context, cluster, host) = (site.context, self.cluster, site.node.name());
        let target = || self.plan.target.ok_or(Failure::Failed("there is no version to upgrade to".into()));
        let lacks = self.plan.pushes.get(host);
        let staged = |program: Program| Some(&lacks?.binary(program, &site.facts.arch)?.file);
        let supply = |program: Program| match staged(program) {
            // A kubectl that was staged only for the supervisor's use is not installed.
            Some(_) if program == Program::Kubectl && !site.facts.programs.contains_key(&program) => Supply::Nothing,
            Some(file) => Supply::File(file),
            None if lacks.is_some_and(|lacks| lacks.packaged.contains(&program)) => Supply::Packages(&self.claim.work),
            None => Supply::Nothing,
        };
        let courier =
            push::Courier { survey: self.survey, relay: self.settings.relay_port.map(|port| (&self.relay, port)) };
        let kubectl = || supply(Program::Kubectl);
        let api = self.survey.cluster.is_ok().then_some(cluster);
        match &context.step.action {
            Action::Push => push::run(site, self.plan, courier, &self.bundle.patches).await,
            Action::Pull => push::pull(site, self.plan).await,
            Action::Backup => backup::run(site, cluster, self.survey, self.plan, self.laptop).await,
            Action::Gate => self.gate(site).await,
            Action::KubeadmApply | Action::KubeadmNode => {
                let release = self.survey.release().ok_or(Failure::Failed("the release is not known".into()))?;
                kubeadm::run(
                    site,
                    cluster,
                    release,
                    &self.plan.remedies,
                    supply(Program::Kubeadm),
                    staged(Program::Kubectl),
                )
                .await
            }
            Action::Health => health::run(site, cluster).await,
            Action::Drain => drain::run(site, cluster, self.settings.drain).await,
            Action::Kubelet => kubelet::run(site, cluster, target()?, supply(Program::Kubelet), kubectl()).await,
            Action::Kubectl => job::run(site, &crate::node::kubelet::swap_kubectl(kubectl())?, job::Role::Whole).await,
            Action::Uncordon => drain::uncordon(site, cluster).await,
            Action::Ready => ready::run(site, cluster).await,
            Action::Manifests => apply::run(context, cluster, &self.bundle.manifests).await,
            Action::Verify => {
                let first = host == self.settings.master0;
                verify::run(site, cluster, self.survey, first.then_some(&self.plan.remedies), target()?).await
            }
            Action::CleanUp => {
                let finished = self.plan.finishing.contains(host);
                if let Some(hop) = self.plan.target.filter(|_| finished) {
                    context.cancellable(site.node.prune(self.claim, hop)).await?;
                }
                let staged = finished.then(|| self.bundle.contents.files().map(|file| file.sha256.as_str()).collect());
                context.cancellable(site.node.clean(self.claim, staged)).await.map(|()| Done::OK)
            }
            Action::Reboot => reboot::run(site).await,
            Action::Run { command } => command::run(site, &Payload::command(command, &self.environment(site))?).await,
            Action::Local { command, folder } => local::step(context, command, folder, &self.environment(site)).await,
            Action::Copy { from, to, mode } => command::copy(site, courier, from, to, *mode).await,
            Action::Apply { objects, .. } => apply::run(context, cluster, objects).await,
            Action::Wait { until } => command::wait(site, cluster, until, &self.environment(site)).await,
            Action::Confirm { message } => local::confirm(context, self.laptop, host, message).await,
            Action::Adopt { job } => job::adopt(site, job).await,
            Action::Recover { job } => {
                Ok(Done::Ok(context.cancellable(site.node.recover(self.claim, job)).await?.trim().into()))
            }
            Action::Seal => Ok(Done::OK),
            Action::RevertKubelet { hop, version } => revert::kubelet(site, api, *hop, *version).await,
            Action::RevertControlPlane { hop } => {
                let backup = self.survey.past.as_ref().and_then(|past| past.backup(host));
                revert::control_plane(site, api, backup.ok_or(Failure::Failed("it has no backup".into()))?, *hop).await
            }
            Action::RevertObjects { objects } => revert::objects(context, cluster, self.survey, objects).await,
            Action::Retire { hop } => context.cancellable(site.node.retire(self.claim, *hop)).await.map(|()| Done::OK),
            Action::EtcdPrepare(from) => restore::prepare(site, self.fleet, from).await,
            Action::EtcdStop => restore::stop(site).await,
            Action::EtcdReplace { hop } => restore::replace(site, *hop).await,
            Action::RestartKubelet => job::run(site, &crate::node::kubelet::restart()?, job::Role::Whole).await,
        }
    }

    /// How values reach a user's commands.
    fn environment(&self, site: Site<'_>) -> Vec<(&'static str, String)> {
        vec![
            ("UPKEEL_CLUSTER", self.settings.cluster.clone()),
            ("UPKEEL_HOST", site.node.name().into()),
            ("UPKEEL_NODE", site.facts.node_name.clone().unwrap_or_default()),
            ("UPKEEL_ROLE", site.node.link.host().role.name().into()),
            ("UPKEEL_RUN", self.claim.run.clone()),
            ("UPKEEL_VERSION", self.plan.target.map(String::from).unwrap_or_default()),
        ]
    }
}
