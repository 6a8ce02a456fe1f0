//! The steps that features share, and what any step is given. This file runs them for the engine.

pub mod addons;
mod adopt;
pub mod apply;
pub mod backup;
mod clean_up;
mod command;
mod condition;
mod confirm;
mod cost;
mod disturbance;
pub mod drain;
mod explain;
mod floating_address;
mod gate;
mod gate_and_journal;
pub mod health;
pub mod job;
pub mod kubelet;
mod lines;
pub mod local;
mod losses;
pub mod memos;
mod node_events;
mod perform;
pub mod pull;
mod push;
pub mod quorum;
pub mod ready;
pub mod reboot;
mod relay;
mod running_work;
mod soak;
pub mod static_pod;
#[cfg(test)]
mod tests;
pub mod wait;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    io,
    path::PathBuf,
};

pub use backup::{FILES_ONLY, TakeBackup};
pub use lines::Lines;
use parking_lot::Mutex;
pub use perform::Perform;
pub use push::{Courier, Push};

use crate::{
    action::{Action, Mark, PlannedStep},
    cluster::Cluster,
    engine::{Context, Done, Step, Trouble},
    facts::{HostFacts, Survey},
    host::{Claim, Fleet, Lease, Remote},
    model::{Cost, Event, Events, Failure, Finding, Version},
    plan::{Options, Plan, Stage},
    store::BackupCopy,
};

/// What steps need of the machine that upkeel runs on.
#[async_trait::async_trait]
pub trait Laptop: Send + Sync {
    async fn confirm(&self, question: &str) -> bool;

    /// Asks even if the admin has said yes to everything.
    async fn insist(&self, question: &str) -> bool;

    /// Shows what a step has found, as a plan's findings are shown.
    fn show_findings(&self, findings: &[Finding]);

    /// When this machine's latest `upgrade` of the cluster began, and its target, unless it succeeded.
    fn last_unfinished_upgrade(&self) -> Option<(jiff::Timestamp, Option<Version>)>;

    /// Saves a host's evidence, and says where.
    fn keep_evidence(&self, host: &str, pieces: &[(String, String)]) -> io::Result<PathBuf>;

    /// Saves kubeadm's documents from before a change of settings, and says where.
    fn keep_documents(&self, text: &str) -> io::Result<PathBuf>;

    /// Whether the inventory asks for a copy of this backup, and there is none yet.
    fn lacks_copy(&self, host: &str, facts: &HostFacts, name: &str, taken: jiff::Timestamp) -> bool;

    /// Somewhere to write the copy of a host's backup, unless none is wanted or it exists.
    fn backup_copy(
        &self,
        host: &str,
        facts: &HostFacts,
        name: &str,
        taken: jiff::Timestamp,
    ) -> io::Result<Option<BackupCopy>>;
}

/// All that the steps of one plan work with.
#[derive(Clone, Copy)]
pub struct Execution<'a> {
    pub options: &'a Options,
    pub plan: &'a Plan,
    pub survey: &'a Survey,
    pub fleet: &'a Fleet,
    pub cluster: &'a Cluster,
    pub claim: &'a Claim,
    /// `None` for an operation that takes no lock.
    pub lease: Option<&'a Lease>,
    pub laptop: &'a dyn Laptop,
    pub events: &'a Events,
}

/// Runs the steps of one plan.
pub struct Steps<'a> {
    pub execution: Execution<'a>,
    passages: Mutex<BTreeMap<String, gate_and_journal::Passage>>,
    /// The hosts whose journals have this run's note.
    noted: Mutex<BTreeSet<String>>,
    /// The Nodes that upkeel has drained and not yet seen back.
    pub in_hand: Mutex<BTreeSet<String>>,
    /// The workers that this plan has put back in service.
    returned: Mutex<BTreeSet<String>>,
    disturbances: Mutex<disturbance::Disturbances>,
    cost: Mutex<Cost>,
    relay: relay::Relay,
    findings: Mutex<Vec<Finding>>,
    losses: Mutex<losses::Losses>,
}

/// The host that a step runs on.
#[derive(Clone, Copy)]
pub struct HostStep<'a> {
    pub context: &'a Context,
    pub host: &'a Remote,
    pub facts: &'a HostFacts,
    pub claim: &'a Claim,
    pub options: &'a Options,
    pub plan: &'a Plan,
    pub survey: &'a Survey,
    pub cluster: &'a Cluster,
}

impl HostStep<'_> {
    pub fn node_name(&self) -> Result<&str, Failure> {
        self.facts.node_name.as_deref().ok_or_else(|| Failure::Failed("the host is not a Kubernetes node".into()))
    }
}

impl<'a> Steps<'a> {
    pub fn new(execution: Execution<'a>) -> Self {
        let nodes = execution.survey.cluster.iter().flat_map(|cluster| &cluster.nodes);
        let in_hand = nodes.filter(|(_, node)| node.drained_by_us).map(|(name, _)| name.clone()).collect();
        Self {
            execution,
            passages: Mutex::default(),
            noted: Mutex::default(),
            in_hand: Mutex::new(in_hand),
            returned: Mutex::default(),
            disturbances: Mutex::default(),
            cost: Mutex::default(),
            relay: relay::Relay::default(),
            findings: Mutex::default(),
            losses: Mutex::default(),
        }
    }

    pub fn report(&self, findings: Vec<Finding>) {
        self.execution.laptop.show_findings(&findings);
        self.findings.lock().extend(findings);
    }

    pub fn notice(&self, message: String) {
        (self.execution.events)(Event::notice(message));
    }
}

#[async_trait::async_trait]
impl Step for Steps<'_> {
    async fn run(&self, host: &str, context: &Context) -> Result<Done, Failure> {
        let Execution { fleet, survey, cluster, claim, options, plan, .. } = self.execution;
        let (Some(remote), Some(facts)) = (fleet.get(host), survey.host(host)) else {
            return Err(Failure::Failed("it was not surveyed".into()));
        };
        let here = HostStep { context, host: remote, facts, claim, options, plan, survey, cluster };
        self.losses.lock().busy.insert(host.into());
        let result = self.run_on(here).await;
        self.losses.lock().busy.remove(host);
        self.tell_the_node(here, node_events::Occasion::StepEnded(&result)).await;
        result
    }

    async fn set_aside_if_lost(&self, host: &str) -> bool {
        // The engine may have given up on the step, which then never came to its end.
        self.losses.lock().busy.remove(host);
        self.set_aside_if_dead(host).await
    }

    fn lost(&self) -> Vec<String> {
        self.losses.lock().set_aside.clone()
    }

    fn note_canary(&self, host: &str) {
        self.losses.lock().canaries.insert(host.into());
    }

    async fn open(&self, stage: &Stage) {
        if !stage.limits.steer {
            return;
        }
        let drained = stage.tasks.iter().filter(|task| !task.exclusive && task.has(|action| *action == Action::Drain));
        let pending = drained.filter_map(|task| self.execution.survey.host(&task.host)?.node_name.as_deref()).collect();
        if let Err(why) = drain::steer(self.execution.cluster, &pending).await {
            self.notice(format!("evicted pods may move more than once: {why}"));
        }
    }

    async fn close(&self, stage: &Stage, is_complete: bool) {
        self.relay.close().await;
        // An earlier run may have died with Nodes marked.
        let ends_drains = |action: &Action| *action == Action::Uncordon || action.has(Mark::ClosesTheHop);
        if stage.tasks.iter().any(|task| !task.exclusive && task.has(ends_drains))
            && let Err(why) = drain::steer(self.execution.cluster, &HashSet::new()).await
        {
            self.notice(format!("Nodes may still have the taint upkeel/pending: {why}"));
        }
        let is_spread_later = self.execution.plan.steps().any(|(_, step)| step.action.has(Mark::Spreads));
        if is_complete && !is_spread_later && stage.tasks.iter().any(|task| !task.exclusive && task.has(ends_drains)) {
            self.name_gathered_workloads().await;
        }
    }

    fn take_findings(&self) -> Vec<Finding> {
        std::mem::take(&mut self.findings.lock())
    }

    async fn explain(&self, host: &str, step: &PlannedStep, trouble: Trouble) -> Option<Event> {
        let Execution { fleet, survey, cluster, laptop, claim, .. } = self.execution;
        // A command that takes no lock has its output on the screen already.
        if trouble.is_off_host || claim.generation == 0 {
            return None;
        }
        let (remote, facts) = (fleet.get(host)?, survey.host(host)?);
        let workloads = survey.cluster.iter().flat_map(|cluster| &cluster.workloads);
        let only_there = workloads.filter(|(_, workload)| workload.nodes.keys().eq(&facts.node_name));
        let only_there: Vec<&String> = only_there.map(|(name, _)| name).collect();
        let (mut event, is_lost) = explain::run(remote, facts, cluster, laptop, step, trouble, &only_there).await;
        if let (Event::Diagnosis { diagnosis, .. }, Action::Gate, false) = (&mut event, &step.action, is_lost)
            && let Some(death) = self.death_of_another().await
        {
            *diagnosis = death;
        }
        if is_lost {
            self.losses.lock().silent.insert(host.into());
        }
        Some(event)
    }
}
