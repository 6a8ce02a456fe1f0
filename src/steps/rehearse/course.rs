//! Takes the copy through the upgrade: the present control plane, each hop's kubeadm, and then the drains.

use std::time::Duration;

use super::{
    Halt, Observation, Observations, Rehearsal, drains,
    kubelet::{API_SERVER, KILLED, Kubelet, ORDER},
    objects,
    original::Supplies,
    pod, trial,
};
use crate::{
    cluster::{self, Webhook, describe, rehearsal::CopiedCluster},
    evidence,
    facts::authority,
    host::sandbox::Sandbox,
    model::{
        Version,
        clock::{self, Patience},
        split_image, text,
    },
    ops::upgrade::journal_of,
    plan::{Plan, Remedies},
    steps::{Goal, Scene, Site, kubeadm},
};

/// kubeadm's checks of a machine and of real pods, neither of which the copy has. The plan's own checks cover them.
const UNREAL_CHECKS: [&str; 3] = ["SystemVerification", "CreateJob", "ImagePull"];
const API_PATIENCE: Duration = Duration::from_secs(30);

pub struct Course<'a> {
    pub scene: Scene<'a>,
    pub site: Site<'a>,
    pub sandbox: &'a Sandbox,
    pub supplies: &'a Supplies,
    pub seen: &'a Observations,
}

/// For a request to an API server that has only just started.
pub async fn patiently<T, F: Future<Output = Result<T, cluster::Error>>>(
    request: impl Fn() -> F,
) -> Result<T, cluster::Error> {
    clock::retry(Patience::Pauses(API_PATIENCE), |error: &cluster::Error| error.passing, request).await
}

impl Course<'_> {
    pub async fn run(&self, rehearsal: &Rehearsal, left_out: &[Webhook]) -> Result<(), Halt> {
        let context = self.site.context;
        let mut kubelet = Kubelet::new(self);
        let copy = self.start(&mut kubelet, left_out).await?;
        context.activity("listing the copy's objects");
        let before = objects::State::read(self, &copy, &kubelet).await?;
        self.sandbox.mark().await?;
        if let Some(trial) = &self.site.plan.trial {
            return trial::rehearse(self, trial, &copy, &mut kubelet, &before).await;
        }
        for hop in self.site.plan.hops() {
            self.upgrade(hop, &copy, &mut kubelet).await?;
        }
        context.activity("comparing the copy's objects");
        objects::compare(self, &before, &objects::State::read(self, &copy, &kubelet).await?).await?;
        drains::rehearse(self, &copy, rehearsal, left_out).await
    }

    /// Saves logs in the run folder. Gives words that say where, to follow a sentence.
    pub fn keep_evidence(&self, pieces: &[(String, String)]) -> String {
        let kept = self.scene.laptop.keep_evidence(&format!("{}-copy", self.site.host.name()), pieces);
        kept.map(|folder| format!(" (the log is in {})", folder.display())).unwrap_or_default()
    }

    async fn start(&self, kubelet: &mut Kubelet<'_>, left_out: &[Webhook]) -> Result<CopiedCluster, Halt> {
        let Self { sandbox, site, .. } = self;
        while !sandbox.keep().await? {
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
        site.context.activity("starting the present control plane in the copy");
        let address = site.facts.manifests.get(API_SERVER).and_then(|pod| pod.endpoint.clone());
        let address = address.ok_or_else(|| Halt::Cannot("the API server's address is not known".into()))?;
        sandbox.aim(&format!("https://{}", authority(&address))).await?;
        if let Some((image, data)) = self.supplies.own_etcd() {
            sandbox.start_container("external-etcd", &pod::own_etcd(image, data)).await?;
        }
        let mut copy = CopiedCluster::open(sandbox, address).await?;
        copy.api.heed(&site.options.inventory.drain.pods);
        kubelet.bring_up(&["etcd", API_SERVER], &copy).await?;
        copy.isolate(site.node_name()?, left_out).await?;
        kubelet.bring_up(&ORDER, &copy).await?;
        Ok(copy)
    }

    async fn upgrade(&self, hop: &Plan, copy: &CopiedCluster, kubelet: &mut Kubelet<'_>) -> Result<(), Halt> {
        let Some(target) = hop.target else { return Ok(()) };
        let remedies = &hop.remedies;
        if let Some((image, etcd)) = remedies.etcd_patch.as_ref().zip(kubelet.pod("etcd")) {
            self.sandbox.retag_etcd(pod::image(etcd), image).await?;
            kubelet.bring_up(&ORDER, copy).await?;
        }
        if remedies.holds_addons {
            let pause = hop.images.iter().find(|image| split_image(image).0 == "pause").map_or("pause", String::as_str);
            patiently(|| copy.api.hold_addons(pause)).await?;
        }
        self.run_kubeadm(hop, target, copy, kubelet).await?;
        kubelet.bring_up(&ORDER, copy).await?;
        patiently(|| copy.api.release_addons()).await?;
        for (task, _) in hop.steps().filter(|(_, step)| step.action.goal() == Some(Goal::Kubelet)) {
            if let Some(node) = self.scene.survey.host(&task.host).and_then(|facts| facts.node_name.as_ref()) {
                patiently(|| copy.report_kubelet(node, target)).await?;
            }
        }
        for rewrite in remedies.objects.iter().chain(&remedies.addons) {
            if let Err(error) = patiently(|| copy.api.rewrite(rewrite)).await {
                let name = describe(rewrite.object());
                let message = format!("in the copy at {target}, {name} cannot be written: {error}");
                // A later hop's objects are merged afresh when its turn comes.
                let is_certain = hop.target == self.site.plan.target;
                self.seen
                    .add(Observation::blocker("objects", message, "correct what the error names").only_if(is_certain));
            }
        }
        Ok(())
    }

    async fn run_kubeadm(
        &self,
        hop: &Plan,
        target: Version,
        copy: &CopiedCluster,
        kubelet: &mut Kubelet<'_>,
    ) -> Result<(), Halt> {
        let Self { site, sandbox, .. } = self;
        site.context.activity(format!("running kubeadm {target} in the copy"));
        let mut remedies: Remedies = hop.remedies.clone();
        // The copy has only this control plane.
        remedies.too_early_for_addons.clear();
        if !remedies.ignore_preflight_errors.iter().any(|name| name.eq_ignore_ascii_case("all")) {
            remedies.ignore_preflight_errors.extend(UNREAL_CHECKS.map(String::from));
        }
        let work = journal_of(target);
        let host = site.host.name();
        let call = kubeadm::Upgrade {
            target,
            apply: true,
            host,
            work: &work,
            remedies: &remedies,
            timeout: kubeadm::APPLY.timeout,
        };
        let run = format!("kubeadm.{target}");
        sandbox
            .start_kubeadm(&run, &call.in_a_copy(site.facts, self.supplies.kubeadm(hop)?, &hop.bundle.patches))
            .await?;
        let status = loop {
            if let Some(status) = kubelet.tend(&ORDER, copy).await?.ended.get(&run) {
                break *status;
            }
            // kubeadm waits for the pod of its health-check Job. The API may be restarting, and is asked again anyway.
            if ORDER.iter().all(|component| kubelet.pod(component).is_none() || kubelet.is_up(component)) {
                clock::within(Duration::from_secs(5), copy.play_kubelets()).await;
            }
        };
        let log = evidence::redact(&console::strip_ansi_codes(&sandbox.log(&run).await?));
        log.lines().for_each(|line| site.context.output(line));
        match status {
            0 => Ok(()),
            KILLED => Err(Halt::Cannot("the copy's kubeadm ran out of memory".into())),
            _ => {
                let last = text::last_lines(&log, 2).join(" ");
                let pieces = [("kubeadm.log".to_owned(), log)];
                let found = evidence::diagnose(&pieces);
                let cause = if found.evidence.is_empty() { last } else { found.cause };
                let fix = format!("{}{}", found.fix, self.keep_evidence(&pieces));
                Err(self.seen.fault(
                    Observation::blocker("kubeadm", format!("in the copy, on the way to {target}, {cause}"), fix)
                        .on(host),
                ))
            }
        }
    }
}
