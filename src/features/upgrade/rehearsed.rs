//! When an upgrade is rehearsed and probed, from which host, and what it does to the copy.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};

use super::{
    RELEASES, Rehearsing,
    needs::Needs,
    steps::{
        NextKubelet, TryKubelets,
        kubeadm::{Call, Kubeadm, KubeadmOptions, Part},
    },
};
use crate::{
    action::{Goal, specs},
    bundle::Patches,
    cluster::describe,
    evidence,
    facts::Release,
    features::{
        probe::Moment,
        rehearsal::{
            Course, Halt, KILLED, Kubelet, ORDER, Observation, Rehearse, RehearsedChange,
            compare::{self, CopyContents},
            copy::CopiedCluster,
            patiently, pod,
            sealed_kubelet::Configuration,
        },
    },
    model::{Host, clock, merge::Rewrite, text, upgrade_journal},
    plan::Plan,
};

/// kubeadm's checks of a machine and of real pods, neither of which the copy has. The plan's own checks cover them.
const UNREAL_CHECKS: [&str; 3] = ["SystemVerification", "CreateJob", "ImagePull"];

/// What one hop does to the copy.
#[derive(Clone)]
pub struct RehearsedHop {
    etcd_patch: Option<String>,
    kubeadm: Kubeadm,
    patches: Patches,
    objects: Vec<Rewrite>,
}

/// One for each of the plan's hops.
struct RehearsedHops(Vec<RehearsedHop>);

impl<'a> Needs<'a> {
    /// A control plane that does not lead etcd, if there is one. There is none once a control plane has moved.
    pub fn rehearser(&self) -> Option<&'a Host> {
        if self.hop.rehearsing == Rehearsing::Never || !self.no_control_plane_has_moved() {
            return None;
        }
        self.survey.inspection.as_ref()?;
        let hosts = self.control_planes().map(|(host, _)| host);
        hosts.filter(|host| self.is_selected(host)).min_by_key(|host| self.survey.leads_etcd(&host.name))
    }

    /// This hop and the later ones, for a copy of this control plane and of any other that the run upgrades.
    pub fn rehearsal(&self, host: &Host) -> Option<Rehearse> {
        let change = |host: &Host| {
            let later = self.hop.later.iter().map(|hop| hop.rehearsed.get(&host.name).cloned());
            let hops = [self.rehearsed_hop(host)].into_iter().chain(later).collect::<Option<_>>()?;
            let change: Box<dyn RehearsedChange> = Box::new(RehearsedHops(hops));
            Some((host.name.clone(), change))
        };
        let selected = self.control_planes().map(|(host, _)| host).filter(|host| self.is_selected(host));
        let changes: BTreeMap<_, _> = selected.filter_map(change).collect();
        let afresh = self.hop.rehearsing == Rehearsing::Always;
        changes.contains_key(&host.name).then_some(Rehearse { changes, afresh })
    }

    pub fn rehearsed_hop(&self, host: &Host) -> Option<RehearsedHop> {
        // The copy has only this control plane.
        let mut kubeadm = Kubeadm { is_too_early_for_addons: false, ..self.kubeadm_step(&host.name, true)? };
        let ignored = &mut kubeadm.options.ignore_preflight_errors;
        if !ignored.iter().any(|name| name.eq_ignore_ascii_case("all")) {
            ignored.extend(UNREAL_CHECKS.map(String::from));
        }
        let objects = [self.objects.others(self.applies()), self.objects.addons()].concat();
        Some(RehearsedHop { etcd_patch: self.etcd_patch(), kubeadm, patches: self.patches(&host.name), objects })
    }

    /// What this hop gives the host, if that is a new kubelet.
    pub fn next_kubelet(&self, host: &Host) -> Option<NextKubelet> {
        let facts = self.survey.host(&host.name).filter(|_| self.is_selected(host) && self.kubelet(host))?;
        let version = self.hop.target?;
        let is_configured =
            self.inspected(&host.name)?.reads_kubeadms_file() && !self.kubeadm_options().skips("kubelet-config");
        let configuration = Configuration {
            forgets_allocations: false,
            shared: self.survey.settings()?.kubelet.clone(),
            patches: self.patches(&host.name),
            runtime_socket: facts.runtime_socket.clone(),
        };
        Some(NextKubelet {
            version,
            lacks: self.lacks(host, facts),
            configuration: is_configured.then_some(configuration),
            stripped_flags: RELEASES.flags_stripped_by(version),
            containerd: self.options.inventory.containerd.zip(self.upkeep.swap(host).cloned()),
        })
    }

    /// The kubelets of this hop and the later ones. A host that is half done does not wait for any to be tried.
    pub fn kubelets_to_try(&self, host: &Host) -> Option<TryKubelets> {
        if self.hop.rehearsing == Rehearsing::Never || (self.is_resumed() && self.any_host_is_half_done()) {
            return None;
        }
        let later = self.hop.later.iter().filter_map(|hop| hop.kubelets.get(&host.name).cloned());
        let all: Vec<NextKubelet> = self.next_kubelet(host).into_iter().chain(later).collect();
        (!all.is_empty()).then_some(TryKubelets(all))
    }

    /// The probes are of the whole cluster, and are run in this host's name.
    pub fn prober(&self) -> Option<&'a Host> {
        self.control_planes().map(|(host, _)| host).next()
    }

    /// The probe before a run's first change. A host that is half done may be why a probe fails, so then there is none.
    pub fn first_probe(&self) -> Option<Moment> {
        match self.is_resumed() {
            false => Some(Moment::Before),
            true if self.any_host_is_half_done() => None,
            true => Some(Moment::Resumed),
        }
    }
}

#[async_trait::async_trait]
impl RehearsedChange for RehearsedHops {
    fn fingerprint(&self) -> Value {
        let of_hop = |hop: &RehearsedHop| {
            let KubeadmOptions { skip_phases, withheld_phases, ignore_preflight_errors, .. } = &hop.kubeadm.options;
            // The kubelets are tried by themselves.
            let patches = hop.patches.0.iter().filter(|(name, _)| !name.starts_with("kubeletconfiguration!upkeel"));
            json!([Vec::from_iter(patches), skip_phases, withheld_phases, ignore_preflight_errors])
        };
        self.0.iter().map(of_hop).collect()
    }

    fn further_images(&self) -> Vec<&str> {
        self.0.iter().filter_map(|hop| hop.etcd_patch.as_deref()).collect()
    }

    async fn make(
        &self,
        course: &Course<'_>,
        copy: &CopiedCluster,
        kubelet: &mut Kubelet<'_>,
        before: &CopyContents,
    ) -> Result<(), Halt> {
        for (hop, plan) in self.0.iter().zip(course.here.plan.hops()) {
            hop.make(course, plan, copy, kubelet).await?;
        }
        course.here.context.activity("comparing the copy's objects");
        compare::compare(course, before, &CopyContents::read(course, copy, kubelet).await?).await
    }
}

impl RehearsedHop {
    async fn make(
        &self,
        course: &Course<'_>,
        hop: &Plan,
        copy: &CopiedCluster,
        kubelet: &mut Kubelet<'_>,
    ) -> Result<(), Halt> {
        let Release { version: target, .. } = self.kubeadm.release;
        if let (Some(image), Some(etcd)) = (self.etcd_patch.as_ref(), kubelet.pod("etcd")) {
            course.sandbox.retag_etcd(pod::image(etcd), image).await?;
            kubelet.stop_all().await?;
            kubelet.bring_up(&ORDER, copy).await?;
        }
        if self.kubeadm.options.holds_addons {
            let pause = self.kubeadm.release.image("pause").unwrap_or("pause");
            patiently(|| copy.api.hold_addons(pause)).await?;
        }
        if let Some(restart) = &self.kubeadm.restart {
            self.run_kubeadm(Part::Ahead, course, hop, copy, kubelet).await?;
            kubelet.stop_all().await?;
            course.sandbox.place_rendered(&upgrade_journal(target), &restart.components()).await?;
            kubelet.bring_up(&ORDER, copy).await?;
        }
        self.run_kubeadm(Part::Upgrade, course, hop, copy, kubelet).await?;
        kubelet.bring_up(&ORDER, copy).await?;
        patiently(|| copy.api.release_addons()).await?;
        for (task, _) in hop.steps().filter(|(_, step)| step.action.goal() == Some(Goal::Kubelet)) {
            if let Some(node) = course.here.survey.node_name(&task.host) {
                patiently(|| copy.report_kubelet(node, target)).await?;
            }
        }
        for rewrite in &self.objects {
            if let Err(error) = patiently(|| copy.api.rewrite(rewrite)).await {
                let name = describe(rewrite.object());
                let message = format!("in the copy at {target}, {name} cannot be written: {error}");
                // A later hop's objects are merged afresh when its turn comes.
                let is_certain = hop.target == course.here.plan.target;
                course
                    .seen
                    .add(Observation::blocker("objects", message, "correct what the error names").only_if(is_certain));
            }
        }
        Ok(())
    }

    async fn run_kubeadm(
        &self,
        part: Part,
        course: &Course<'_>,
        hop: &Plan,
        copy: &CopiedCluster,
        kubelet: &mut Kubelet<'_>,
    ) -> Result<(), Halt> {
        let Course { here, sandbox, .. } = course;
        let target = self.kubeadm.release.version;
        here.context.activity(format!("running kubeadm {target} in the copy"));
        let host = here.host.name();
        let call = Call {
            kubeadm: &self.kubeadm,
            part,
            work: &upgrade_journal(target),
            timeout: specs::KUBEADM_APPLY.timeout,
        };
        let run = format!("kubeadm.{target}.{part:?}");
        sandbox
            .start_kubeadm(&run, &call.in_a_copy(here.facts, course.supplies.kubeadm(hop)?, self.patches.clone()))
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
        log.lines().for_each(|line| here.context.output(line));
        match status {
            0 => Ok(()),
            KILLED => Err(Halt::Cannot("the copy's kubeadm ran out of memory".into())),
            _ => {
                let last = text::last_lines(&log, 2).join(" ");
                let pieces = [("kubeadm.log".to_owned(), log)];
                let found = evidence::diagnose(&pieces);
                let cause = if found.evidence.is_empty() { last } else { found.cause };
                let fix = format!("{}{}", found.fix, course.keep_evidence(&pieces));
                Err(course.seen.fault(
                    Observation::blocker("kubeadm", format!("in the copy, on the way to {target}, {cause}"), fix)
                        .on(host),
                ))
            }
        }
    }
}
