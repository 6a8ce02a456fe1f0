//! Steps that act on a simulated fleet, and panic if a promise is broken.

use std::{
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use tokio::time::sleep;

use super::{NEW, SimulatedFleet};
use crate::{
    action::{Action, Effect, Goal, PlannedStep, built_in_names, specs},
    engine::{Context, Done, Step, Trouble},
    model::{Event, Failure},
    plan::Plan,
};

pub struct Simulated {
    pub fleet: Mutex<SimulatedFleet>,
    pub random: Mutex<fastrand::Rng>,
    pub concurrency: usize,
    /// The plan that is being run.
    pub plan: Mutex<Plan>,
    /// A host, and its step that fails.
    pub failing: Mutex<Option<(&'static str, &'static str)>>,
}

impl Simulated {
    pub fn new(fleet: SimulatedFleet, concurrency: usize, seed: u64) -> Self {
        let random = Mutex::new(fastrand::Rng::with_seed(seed));
        Self { fleet: Mutex::new(fleet), random, concurrency, plan: Mutex::default(), failing: Mutex::default() }
    }

    fn plan(&self) -> MutexGuard<'_, Plan> {
        self.plan.lock().unwrap()
    }

    pub fn fleet(&self) -> MutexGuard<'_, SimulatedFleet> {
        self.fleet.lock().unwrap()
    }

    fn check_promises(&self, host: &str, step: &PlannedStep) {
        let fleet = self.fleet();
        let own = &fleet.machines[host];
        let action = &step.action;
        let others = || fleet.machines.iter().filter(|(name, _)| *name != host).map(|(_, machine)| machine);
        if action.spec().effect == Effect::Harmless {
            return;
        }
        assert!(own.job.is_none(), "{host}: a second job beside a running one");
        if own.control_plane.is_some() {
            let out =
                others().any(|other| other.control_plane.is_some() && (other.job.is_some() || other.cordoned_by_us));
            assert!(!out, "promise 2: {host} went down beside another control plane");
        } else {
            let out = others()
                .filter(|other| other.control_plane.is_none() && other.evicted && !other.journals.is_empty())
                .count();
            assert!(out < self.concurrency, "{host} makes {} workers out of service", out + 1);
        }
        if *action == Action::Drain {
            assert!(!own.completed.contains_key("ready"), "{host} was finished, and is drained again");
        }
        if self.plan().target.is_none() {
            return;
        }
        assert!(
            fleet.machines.values().all(|machine| machine.staged),
            "promise 1: {host} changed before every host had its artifacts"
        );
        assert!(
            fleet.machines.values().all(|m| m.control_plane.is_none() || m.backed_up),
            "{host} changed with no backup"
        );
        let control_planes = || fleet.inventory.control_planes().map(|host| (&host.name, &fleet.machines[&host.name]));
        if action.goal() == Some(Goal::Kubeadm) || action.is(&specs::KUBELET) {
            assert!(
                own.control_plane != Some(super::OLD) || !action.is(&specs::KUBELET),
                "{host}'s kubelet is ahead of it"
            );
            let mut ahead = control_planes().take_while(|(name, _)| *name != host);
            assert!(
                ahead.all(|(_, machine)| machine.control_plane == Some(NEW)),
                "promise 2: {} on {host} is out of turn",
                step.name
            );
        }
        if own.control_plane.is_none() {
            assert!(
                control_planes().all(|(_, machine)| machine.kubelet == NEW),
                "promise 2: {host} went before a control plane"
            );
        }
    }

    /// What a step has done by the time it can first be interrupted.
    fn begin(&self, host: &str, step: &PlannedStep) {
        let mut fleet = self.fleet();
        let own = fleet.machine(host);
        if let Some(key) = &step.journal {
            let plan = self.plan();
            let journal = own.journals.entry(plan.work.clone()).or_default();
            journal.note = plan.notes.get(host).cloned().or(journal.note.take());
            journal.begin(key);
        }
        match *step.action.spec() {
            specs::DRAIN => {
                own.cordoned_by_us = !own.cordoned_by_admin;
                own.evicted = true;
            }
            specs::KUBEADM_APPLY | specs::KUBEADM_NODE => own.kubeadm = NEW,
            _ => {}
        }
        if step.action.goal() == Some(Goal::Kubeadm) || matches!(*step.action.spec(), specs::KUBELET | specs::RUN) {
            own.job = Some(step.clone());
        }
    }

    fn complete(&self, host: &str, step: &PlannedStep) {
        assert!(!matches!(step.action, Action::Unbound(_)), "{} has no inputs", step.name);
        assert!(built_in_names().any(|name| name == step.name) || !matches!(step.action, Action::Bound(_)));
        let mut fleet = self.fleet();
        let own = fleet.machine(host);
        own.job = None;
        *own.completed.entry(step.name.clone()).or_default() += 1;
        // A job that is adopted finishes the journal that it began.
        for journal in own.journals.values_mut() {
            if let Some(key) = step.journal.as_ref().filter(|key| journal.begun.contains(*key)) {
                journal.finish(key);
            }
        }
        let plan = self.plan();
        match *step.action.spec() {
            specs::PUSH => own.staged = true,
            specs::BACKUP => own.backed_up = true,
            specs::KUBEADM_APPLY | specs::KUBEADM_NODE => own.control_plane = own.control_plane.and(Some(NEW)),
            specs::KUBELET => own.kubelet = NEW,
            specs::UNCORDON => own.cordoned_by_us = false,
            specs::READY => own.evicted = false,
            specs::CLEAN_UP if plan.finishing.contains(host) => {
                own.journals.remove(&plan.work);
            }
            _ => {}
        }
        if step.action.is(&specs::KUBEADM_APPLY) {
            fleet.configured = NEW;
        }
        if step.action.goal() == Some(Goal::Kubeadm)
            && fleet.machines.values().all(|machine| machine.control_plane.is_none_or(|version| version == NEW))
        {
            fleet.kube_proxy = NEW;
        }
    }
}

#[async_trait::async_trait]
impl Step for Simulated {
    async fn run(&self, host: &str, context: &Context) -> Result<Done, Failure> {
        let step = &context.step;
        let takes = Duration::from_millis(self.random.lock().unwrap().u64(100..4000));
        sleep(Duration::from_millis(10)).await;
        let cordoned_before = self.fleet().machines[host].cordoned_by_us;
        let step = match step.action {
            Action::Adopt { .. } => self.fleet().machines[host].job.clone().unwrap(),
            _ => {
                self.check_promises(host, step);
                self.begin(host, step);
                step.clone()
            }
        };
        let mut result = context.pause(takes).await;
        if self.failing.lock().unwrap().is_some_and(|(own, name)| own == host && name == step.name) {
            result = Err(Failure::Failed("it was told to".into()));
        }
        if result.is_ok() {
            self.complete(host, &step);
        } else {
            let mut fleet = self.fleet();
            let own = fleet.machine(host);
            own.job = None;
            if step.action == Action::Drain && !cordoned_before {
                own.cordoned_by_us = false;
                own.evicted = false;
            }
        }
        result.map(|()| Done::OK)
    }

    async fn explain(&self, _: &str, _: &PlannedStep, _: Trouble) -> Option<Event> {
        None
    }
}
