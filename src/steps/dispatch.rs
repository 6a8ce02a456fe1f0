//! Hands each step the few things that it needs.

use super::{
    Action, Scene, Site, Steps, adopt, apply, backup, clean_up, command, confirm, copy, health, job::Extent, kubeadm,
    kubelet, local, objects, patch_etcd, pull, push, ready, reboot, restore, revert, runtime, spread, trial, uncordon,
    until, updates, verify,
};
use crate::{
    engine::Done,
    host::{Payload, Supply},
    inventory::Reboot,
    model::{Artifact, Failure, Program},
};

fn missing(what: &str) -> Failure {
    Failure::Failed(format!("{what} is not known"))
}

impl Steps<'_> {
    pub(super) async fn perform(&self, site: Site<'_>) -> Result<Done, Failure> {
        let Scene { plan, survey, cluster, laptop, .. } = self.scene;
        let context = site.context;
        let host = site.host.name();
        let target = || plan.target.ok_or_else(|| missing("the version to upgrade to"));
        let trial_work = || plan.trial.as_ref().ok_or_else(|| missing("the trial"));
        let courier =
            push::Courier { survey, relay: site.options.inventory.rollout.relay.map(|port| (&self.relay, port)) };
        let api = survey.cluster.is_ok().then_some(cluster);
        match &context.step.action {
            Action::Push => push::run(site, plan, courier, &plan.bundle.patches).await,
            Action::Pull => pull::run(site, plan, Extent::Part).await,
            Action::Backup | Action::Snapshot | Action::BackupFiles => {
                backup::run(site, cluster, survey, plan, laptop).await
            }
            Action::Gate => self.gate(site).await,
            Action::KubeadmApply | Action::KubeadmNode => {
                let release = survey.release().ok_or_else(|| missing("the release"))?;
                let new = self.supply(site, Program::Kubeadm);
                kubeadm::run(site, cluster, release, &plan.remedies, new).await
            }
            Action::Rehearse { rehearsal } => Box::pin(self.rehearse(site, rehearsal)).await,
            Action::Probe { moment } => Box::pin(self.probe(site, *moment)).await,
            Action::PatchEtcd => {
                let image = plan.remedies.etcd_patch.as_deref().ok_or_else(|| missing("etcd's image"))?;
                patch_etcd::run(site, cluster, target()?, image).await
            }
            Action::TryFlags => self.try_flags(site, trial_work()?).await,
            Action::Emulate => trial::emulate(site, cluster, target()?, trial_work()?).await,
            Action::WriteObjects => objects::write(context, cluster, &plan.remedies.objects).await,
            Action::WriteAddons => objects::write(context, cluster, &plan.remedies.addons).await,
            Action::Health => health::run(site, cluster).await,
            Action::Drain => Box::pin(self.drain(site, survey.node(host).ok_or_else(|| missing("its Node"))?)).await,
            Action::Soak { time, earlier } => Box::pin(self.soak(site, *time, earlier)).await,
            Action::Spread { workload } => spread::run(site, cluster, workload).await,
            Action::FetchUpdates => updates::fetch(site, courier).await,
            Action::RuntimeSwap => {
                let version = site.options.inventory.containerd.ok_or_else(|| missing("containerd's version"))?;
                runtime::run(site, cluster, version, plan.runtime.swaps.get(host)).await
            }
            Action::OsPackages => updates::install(site).await,
            Action::OsReboot => reboot::run(site, api, site.options.inventory.os.reboot == Reboot::IfNeeded).await,
            Action::Kubelet => {
                let new = self.supply(site, Program::Kubelet);
                kubelet::run(site, cluster, target()?, new, self.supply(site, Program::Kubectl)).await
            }
            Action::Kubectl => kubelet::swap_kubectl(site, self.supply(site, Program::Kubectl)).await,
            Action::RestartKubelet => kubelet::restart(site).await,
            Action::Uncordon => uncordon::run(site, cluster).await,
            Action::Ready => {
                let in_hand = self.in_hand.lock().contains(site.node_name()?);
                ready::run(site, cluster, plan.excused(host), in_hand).await
            }
            Action::Manifests => apply::run(context, cluster, &plan.bundle.manifests).await,
            Action::Verify => verify::run(site, cluster, survey, plan, target()?).await,
            Action::CleanUp => clean_up::run(site, plan).await,
            // Its line in the journal is all that it does.
            Action::Seal => Ok(Done::OK),
            Action::Retire { hop } => clean_up::retire(site, *hop).await,
            Action::Reboot => reboot::run(site, api, false).await,
            Action::Run { command } => command::run(site, &Payload::command(command, &self.environment(site))?).await,
            Action::Local { command, folder } => local::run(context, command, folder, &self.environment(site)).await,
            Action::Copy { from, to, mode, keeps_mode } => copy::run(site, courier, from, to, *mode, *keeps_mode).await,
            Action::Apply { objects, .. } => apply::run(context, cluster, objects).await,
            Action::Wait { until } => until::run(site, cluster, until, &self.environment(site)).await,
            Action::Confirm { message } => confirm::run(site, laptop, message).await,
            Action::Adopt { job } => adopt::follow(site, job).await,
            Action::Recover { job } => adopt::recover(site, job).await,
            Action::RevertKubelet { hop, version } => revert::kubelet(site, api, *hop, *version).await,
            Action::RevertControlPlane { hop, with_etcd } => {
                let backup = survey.past.as_ref().and_then(|past| past.backup(host));
                revert::control_plane(site, api, backup.ok_or_else(|| missing("its backup"))?, *hop, *with_etcd).await
            }
            Action::RevertObjects { taken, objects } => {
                revert::objects(context, cluster, survey, plan.excused(host), objects, *taken).await
            }
            Action::EtcdPrepare(from) => restore::prepare(site, self.scene.fleet, from).await,
            Action::EtcdStop => restore::stop(site).await,
            Action::EtcdReplace { hop } => {
                restore::replace(site, *hop, survey.past.as_ref().ok_or_else(|| missing("the backup"))?).await
            }
        }
    }

    fn staged(&self, site: Site<'_>, program: Program) -> Option<&Artifact> {
        let lacks = self.scene.plan.pushes.get(site.host.name())?;
        Some(&lacks.binary(program, &site.facts.arch)?.file)
    }

    /// Where the host gets the program's new version from.
    fn supply(&self, site: Site<'_>, program: Program) -> Supply<'_> {
        let lacks = self.scene.plan.pushes.get(site.host.name());
        match self.staged(site, program) {
            // A kubectl that was staged only for the supervisor's use is not installed.
            Some(_) if program == Program::Kubectl && !site.facts.programs.contains_key(&program) => Supply::Nothing,
            Some(file) => Supply::File(file),
            None if lacks.is_some_and(|lacks| lacks.packaged.contains(&program)) => {
                Supply::Packages(&self.scene.claim.work)
            }
            None => Supply::Nothing,
        }
    }

    /// How values reach a user's commands.
    pub(super) fn environment(&self, site: Site<'_>) -> Vec<(&'static str, String)> {
        let usual = [
            ("UPKEEL_CLUSTER", site.options.inventory.name.clone()),
            ("UPKEEL_HOST", site.host.name().into()),
            ("UPKEEL_NODE", site.facts.node_name.clone().unwrap_or_default()),
            ("UPKEEL_ROLE", site.host.host().role.name().into()),
            ("UPKEEL_RUN", site.claim.run.clone()),
            ("UPKEEL_VERSION", self.scene.plan.target.map(String::from).unwrap_or_default()),
        ];
        usual.into_iter().chain(site.context.step.environment.iter().cloned()).collect()
    }
}
