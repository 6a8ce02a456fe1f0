//! The real hosts and the real cluster, over SSH.

use std::{
    collections::BTreeSet,
    ops::Range,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{
    Ending, Recorder, Runner, World,
    operation::{Locking, Operation, Surveyor},
    signals,
};
use crate::{
    cluster::Cluster,
    engine::{self, Controls, Tally},
    facts::Survey,
    history,
    host::{self, Claim, Fleet, Lease, Remote},
    inventory::Inventory,
    model::{
        Cost, Event, Events, InputError, TakenOver, Timings, Verdict,
        clock::{self, Stopwatch},
        text,
    },
    plan::{Options, Plan},
    ssh::Dialer,
    steps::{Execution, Steps},
    survey::{self, Reach},
};

const TELLING_TIME: Duration = Duration::from_secs(30);
const LAST_COPY: Duration = Duration::from_secs(5);

/// The way to an inventory's hosts. None is connected to until it is used.
pub struct Connections {
    pub recorder: Arc<Recorder>,
    pub fleet: Fleet,
}

impl Connections {
    pub fn new(inventory: &Inventory, recorder: Arc<Recorder>) -> Self {
        Self { fleet: host::fleet(&inventory.hosts, &Dialer::new(inventory.ssh.clone(), recorder.clone())), recorder }
    }

    /// Is cancelled by the first Ctrl-C.
    pub fn interruption(&self) -> std::io::Result<CancellationToken> {
        let controls = Controls::default();
        signals::listen(&controls, &self.recorder)?;
        Ok(controls.stop)
    }

    pub fn control_planes(&self) -> Vec<&Remote> {
        self.fleet.values().filter(|remote| remote.host().is_control_plane()).collect()
    }

    /// Surveys the selected hosts, and the cluster through the control planes.
    pub async fn survey_selected(
        &self,
        inventory: &Inventory,
        selected: &BTreeSet<String>,
        patience: Duration,
    ) -> (Survey, Arc<Cluster>) {
        let is_asked = |remote: &&Remote| selected.contains(remote.name()) || remote.host().is_control_plane();
        let mut survey =
            survey::hosts_with_progress(self.fleet.values().filter(is_asked).collect(), &self.recorder.events()).await;
        let cluster = self.survey_cluster(inventory, &mut survey, Reach::Api, patience).await;
        (survey, cluster)
    }

    /// Adds the cluster's part to a survey of the hosts.
    pub async fn survey_cluster(
        &self,
        inventory: &Inventory,
        survey: &mut Survey,
        reach: Reach,
        patience: Duration,
    ) -> Arc<Cluster> {
        let (cluster, failures) = survey::connect(&inventory.hosts, &self.fleet, survey, reach).await;
        cluster.heed(&inventory.drain.pods);
        survey.set_cluster(survey::cluster(&cluster, failures, patience).await);
        survey::silent_hosts(inventory, &cluster, survey).await;
        cluster
    }
}

pub struct Live {
    options: Options,
    narrowed: OnceLock<Options>,
    pub connections: Connections,
    /// As the last survey reached it.
    cluster: Mutex<Arc<Cluster>>,
    lease: OnceLock<Arc<Lease>>,
    /// What the run's log is filed under. A command that only looks has none.
    subject: OnceLock<String>,
    /// The control planes that it is copied to.
    historians: Mutex<Vec<Remote>>,
    /// The cluster's timings, with what this run has added.
    timings: Mutex<Option<Timings>>,
    survey_time: Mutex<Option<Duration>>,
    cost: Mutex<Cost>,
    events: Events,
}

impl Live {
    pub fn new(mut options: Options, connections: Connections) -> Self {
        options.admin = connections.recorder.admin.clone();
        options.run = connections.recorder.run.clone();
        let events = connections.recorder.events();
        Self {
            options,
            narrowed: OnceLock::new(),
            connections,
            cluster: Mutex::default(),
            lease: OnceLock::new(),
            subject: OnceLock::new(),
            historians: Mutex::default(),
            timings: Mutex::default(),
            survey_time: Mutex::default(),
            cost: Mutex::default(),
            events,
        }
    }

    pub fn options(&self) -> &Options {
        self.narrowed.get().unwrap_or(&self.options)
    }

    /// The first survey that shows removed hosts takes them out of this run's inventory.
    fn leave_out_the_removed(&self, survey: &mut Survey) {
        let listed = self.options.inventory.hosts.iter().map(|host| &host.name);
        let others = listed.filter(|host| Some(*host) != self.options.subject.as_ref());
        let removed: BTreeSet<String> = others.filter(|host| survey.removal(host).is_some()).cloned().collect();
        if !removed.is_empty() && self.narrowed.set(self.options.without_removed(&removed)).is_ok() {
            let names = text::list(&removed, 10);
            (self.events)(Event::notice(format!(
                "leaving out {names}, which `upkeel host remove` took out of the cluster"
            )));
        }
        survey.hosts.retain(|host, _| !self.options().inventory.removed.contains(host));
    }

    /// The hosts that this run works on.
    fn remotes(&self) -> impl Iterator<Item = &Remote> {
        self.connections.fleet.values().filter(|remote| !self.options().inventory.removed.contains(remote.name()))
    }

    /// Runs an operation from its first event to its last, under the Ctrl-C ladder.
    pub async fn run<O: Operation>(&self, operation: O) -> Result<Verdict, InputError> {
        let recorder = &self.connections.recorder;
        let controls = Controls::default();
        let leave = signals::listen(&controls, recorder)
            .map_err(|error| InputError::new(format!("cannot listen for Ctrl-C: {error}")))?;
        let inventory = &self.options().inventory;
        if let Some(command) = inventory.notify.as_ref().filter(|_| O::LOCKING == Locking::Exclusive) {
            recorder.start_notifying(command, &inventory.folder);
        }
        let playbook = operation.playbook().filter(|_| recorder.command == "run");
        let subject = self
            .subject
            .get_or_init(|| playbook.map_or(recorder.command.clone(), |playbook| format!("run {}", playbook.name)));
        recorder.emit(Event::RunStarted {
            run: recorder.run.clone(),
            folder: recorder.folder(),
            target: operation.target(),
        });
        let runner = Runner::new(self, &**recorder, self.options(), &controls);
        let ending = leave.run_until_cancelled(runner.run(operation)).await.unwrap_or_else(|| {
            Ending::cancelled(
                "Left at once. Jobs go on running on the hosts, under their deadlines; the same command reattaches.",
            )
        });
        let next = runner.next_command(&ending);
        let Ending { verdict, message, unfinished, .. } = ending;
        if verdict == Verdict::Done {
            recorder.prune();
        }
        if let Some(name) = recorder.chronicle.name() {
            let historians = self.historians.lock().clone();
            let historians: Vec<&Remote> = historians.iter().collect();
            let earlier = history::runs_of_the_change(&historians, Some((&name, subject)));
            match leave.run_until_cancelled(earlier).await {
                Some(Ok(runs)) => recorder.report_on_too(runs),
                Some(Err(why)) => recorder.emit(Event::notice(format!("the report has only this run: {why}"))),
                None => {}
            }
        }
        recorder.emit(Event::RunFinished {
            outcome: verdict,
            message,
            unfinished,
            next,
            cost: self.cost.lock().clone(),
        });
        let told = async { tokio::join!(recorder.chronicle.close(LAST_COPY), recorder.finish_notifying()) };
        let hurried = async {
            leave.cancelled().await;
            tokio::time::sleep(Duration::from_secs(1)).await;
        };
        tokio::select! {
            _ = told => {}
            () = hurried => {}
        }
        Ok(verdict)
    }

    fn learn(&self, survey: &Survey, tally: &Tally) {
        let mut samples = tally.timings.clone();
        samples.insert(Timings::SURVEY.into(), Vec::from_iter(self.survey_time.lock().take()));
        let mut timings = self.timings.lock();
        let timings = timings.get_or_insert_with(|| survey.timings().cloned().unwrap_or_default());
        timings.learn(&samples);
        self.connections.recorder.chronicle.keep_timings(timings);
    }

    pub async fn preview<O: Operation>(&self, operation: &O) -> Result<(Plan, Survey), InputError> {
        Runner::new(self, &*self.connections.recorder, self.options(), &Controls::default()).preview(operation).await
    }

    /// As `Runner::preview_with`, under the Ctrl-C ladder.
    pub async fn preview_with<O: Operation>(&self, operation: &O, stage: &str) -> Result<Plan, Ending> {
        let recorder = &self.connections.recorder;
        let controls = Controls::default();
        let leave = signals::listen(&controls, recorder)
            .map_err(|error| Ending::failed(format!("cannot listen for Ctrl-C: {error}")))?;
        let runner = Runner::new(self, &**recorder, self.options(), &controls);
        let result = leave.run_until_cancelled(runner.preview_with(operation, stage)).await;
        recorder.prune();
        result.unwrap_or_else(|| Err(Ending::cancelled("Left at once. The host ends its job by itself.")))
    }

    pub fn surveyor<'a>(&'a self, cluster: &'a Cluster) -> Surveyor<'a> {
        let Connections { recorder, fleet } = &self.connections;
        Surveyor { options: self.options(), fleet, cluster, laptop: &**recorder, events: &self.events }
    }

    /// Asks something of each host that answered. One that misses it is only noted in the trace.
    async fn tell<'a, F>(&'a self, survey: &Survey, wanted: impl Fn(&str) -> bool, ask: impl Fn(&'a Remote) -> F)
    where
        F: Future<Output = Result<(), host::Error>>,
    {
        let hosts = survey.reachable().filter(|(host, _)| wanted(host));
        let remotes = stream::iter(hosts.filter_map(|(host, _)| self.connections.fleet.get(host)));
        let tell_one = async |remote: &'a Remote| {
            if let Some(Err(error)) = clock::within(TELLING_TIME, ask(remote)).await {
                tracing::warn!(host = remote.name(), %error, "not told");
            }
        };
        remotes.for_each_concurrent(survey::HOSTS_AT_ONCE, &tell_one).await;
    }
}

impl<O: Operation> World<O> for Live {
    fn narrowed(&self) -> Option<&Options> {
        self.narrowed.get()
    }

    async fn survey_hosts(&self, only: Option<&BTreeSet<String>>) -> Survey {
        let asked = self.remotes().filter(|remote| only.is_none_or(|names| names.contains(remote.name())));
        let mut survey = survey::hosts_with_progress(asked.collect(), &self.events).await;
        self.leave_out_the_removed(&mut survey);
        survey
    }

    async fn survey_briefly(&self, time: Duration) -> Survey {
        survey::hosts_until(self.remotes(), clock::awake_for(time)).await
    }

    async fn gather(&self, operation: &O, survey: &mut Survey) -> Result<O::Facts, InputError> {
        let stopwatch = Stopwatch::start();
        let mut cluster = Arc::default();
        if let Some(patience) = operation.api_patience(survey) {
            cluster =
                self.connections.survey_cluster(&self.options().inventory, survey, Reach::ApiAndEtcd, patience).await;
        }
        *self.cluster.lock() = cluster.clone();
        let facts = operation.gather(&self.surveyor(&cluster), survey).await;
        // Only an upgrade's survey is long, and the hosts' own part of that is not.
        *self.survey_time.lock() = survey.inspection.as_ref().map(|_| stopwatch.elapsed());
        facts
    }

    async fn take_lock(&self, claim: &Claim) -> Result<(), String> {
        let control_planes = self.options().inventory.control_planes();
        let keepers = control_planes.filter_map(|host| self.connections.fleet.get(&host.name).cloned()).collect();
        let lease = Lease::take(keepers, claim.clone()).await?;
        self.lease.get_or_init(|| Arc::new(lease));
        Ok(())
    }

    /// A host that misses this hears it with its first step.
    async fn announce(&self, claim: &Claim, survey: &Survey) {
        self.tell(survey, |_| true, |remote| remote.fence(claim)).await;
        if let Some(subject) = self.subject.get() {
            let answered = self.options().inventory.control_planes().filter(|host| survey.host(&host.name).is_some());
            let remotes: Vec<Remote> =
                answered.filter_map(|host| self.connections.fleet.get(&host.name).cloned()).collect();
            self.historians.lock().clone_from(&remotes);
            self.connections.recorder.chronicle.publish(
                remotes,
                claim.generation,
                subject,
                self.options.command.resuming(),
            );
        }
    }

    async fn forget(&self, claim: &Claim, survey: &Survey) {
        self.tell(survey, |host| self.options().selected.contains(host), |remote| remote.forget_work(claim)).await;
    }

    async fn execute(
        &self,
        plan: &Plan,
        stages: Range<usize>,
        survey: &Survey,
        claim: &Claim,
        controls: &Controls,
    ) -> Result<Tally, TakenOver> {
        let cluster = self.cluster.lock().clone();
        let lease = self.lease.get();
        if let Some(lease) = lease {
            cluster.allow_changes(lease.clone());
        }
        let steps = Steps::new(Execution {
            options: self.options(),
            plan,
            survey,
            fleet: &self.connections.fleet,
            cluster: &cluster,
            claim,
            lease: lease.map(|lease| &**lease),
            laptop: &*self.connections.recorder,
            events: &self.events,
        });
        let lost = async { Some(lease?.lost().await) };
        let only_looks = stages.end <= plan.stages_before_the_question();
        let tally = tokio::select! {
            biased;
            Some(lost) = lost => return Err(lost),
            tally = engine::run_stages(plan, stages, &steps, controls, &self.events) => tally,
            never = cluster.follow() => match never {},
            never = steps.sample_the_api(), if !only_looks => never,
            never = steps.watch_the_floating_address(), if !only_looks => never,
        };
        let cost = steps.cost().await;
        self.cost.lock().add(cost);
        self.learn(survey, &tally);
        Ok(Tally { lost: steps.lost_hosts(!tally.failures.is_empty() && lease.is_some()).await, ..tally })
    }

    async fn release_lock(&self) {
        if let Some(lease) = self.lease.get() {
            lease.release().await;
        }
    }
}
