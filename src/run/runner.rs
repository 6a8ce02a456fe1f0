//! Survey, plan, rehearse, confirm, revalidate, execute, and on to the next phase.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeSet, HashSet},
    ops::Range,
    time::Duration,
};

use jiff::Timestamp;

use super::{
    Audience, Ending, World,
    absent::Absent,
    checked_plan, closing,
    operation::{Locking, Operation, Phase, Planned},
    settle,
};
use crate::{
    action::Effect,
    engine::{Controls, FailedStep, Tally},
    facts::Survey,
    host::Claim,
    model::{
        InputError, Next, Role, Verdict, Version,
        clock::{self, Patience, Stopwatch},
        text,
    },
    plan::{FleetState, Options, Plan},
    playbook::Playbook,
};

/// A job that is adopted may be lost, and then needs recovering.
const SETTLING_ROUNDS: usize = 3;
/// How long a later phase waits for blockers that may mend by themselves.
const MENDING_TIME: Duration = Duration::from_secs(120);
/// After a wait of this long for the admin, or a survey of that long, the cluster may not be as it was planned for.
const LONG_WAIT: Duration = Duration::from_secs(5);
const SLOW_SURVEY: Duration = Duration::from_secs(60);
const QUIET: Duration = Duration::from_secs(30);
const LAST_LOOK: Duration = Duration::from_secs(20);

pub struct Runner<'a, O, W, A> {
    world: &'a W,
    audience: &'a A,
    options: &'a Options,
    controls: &'a Controls,
    /// The generation of the lock, once this run holds it.
    generation: Cell<Option<u64>>,
    started_over: Cell<bool>,
    changed_hosts: Cell<bool>,
    /// The findings that the admin has seen already.
    shown: RefCell<HashSet<(String, Option<String>, String)>>,
    /// The last plan that was run, for a playbook that has steps to follow it.
    last: RefCell<Option<Executed>>,
    absent: RefCell<Absent>,
    operation: std::marker::PhantomData<O>,
}

struct Executed {
    survey: Survey,
    target: Option<Version>,
    failures: Vec<FailedStep>,
}

/// A plan that has yet to be agreed to. It has no facts if it only deals with another run's lock or jobs.
type Proposal<F> = Planned<Option<F>>;

impl<'a, O: Operation, W: World<O>, A: Audience> Runner<'a, O, W, A> {
    pub fn new(world: &'a W, audience: &'a A, options: &'a Options, controls: &'a Controls) -> Self {
        Self {
            world,
            audience,
            options,
            controls,
            generation: Cell::new(None),
            started_over: Cell::new(false),
            changed_hosts: Cell::new(false),
            shown: RefCell::default(),
            last: RefCell::default(),
            absent: RefCell::default(),
            operation: std::marker::PhantomData,
        }
    }

    fn options(&self) -> &'a Options {
        self.world.narrowed().unwrap_or(self.options)
    }

    /// What `run` would show first, once no job of an earlier run is left. It changes nothing.
    pub async fn preview(&self, operation: &O) -> Result<(Plan, Survey), InputError> {
        self.propose(operation, false).await.map(|proposal| (proposal.plan, proposal.survey))
    }

    /// As `preview`, but under the lock it runs the one harmless stage of this name, whose findings join the plan's.
    pub async fn preview_with(&self, operation: &O, stage: &str) -> Result<Plan, Ending> {
        let proposal = self.propose_patiently(operation, Duration::ZERO, false).await?;
        let mut plan = proposal.plan.clone();
        let Some(index) = plan.stages.iter().position(|own| own.name == stage).filter(|_| !plan.is_blocked()) else {
            return Ok(plan);
        };
        self.audience.record(&plan, &proposal.survey);
        let ran = async {
            self.lock(&proposal).await?;
            self.run_stages(&plan, index..index + 1, &proposal.survey).await
        };
        let tally = ran.await;
        self.world.release_lock().await;
        let tally = tally?;
        plan.add_findings(&tally.findings);
        Ending::of_steps(&tally, &plan, Locking::None).filter(|_| !plan.is_blocked()).map_or(Ok(plan), Err)
    }

    pub async fn run(&self, operation: O) -> Ending {
        let playbook = operation.playbook().filter(|playbook| playbook.closing_steps().next().is_some()).cloned();
        let (Ok(mut ending) | Err(mut ending)) = self.phases(operation).await;
        self.absent.borrow().add_to(&mut ending, self.options());
        if self.generation.get().is_some() {
            if let Some(playbook) = playbook {
                self.close(&playbook, &mut ending).await;
            }
            self.world.release_lock().await;
            // The report gives what the hosts say now, not what the steps claimed.
            if self.changed_hosts.get() {
                self.audience.record_afterwards(&self.world.survey_briefly(LAST_LOOK).await);
            }
        }
        ending
    }

    /// Runs the playbook's closing steps. One Ctrl-C does not keep them from running, but a second does.
    async fn close(&self, playbook: &Playbook, ending: &mut Ending) {
        let Some(Executed { survey, target, failures }) = self.last.take() else { return };
        let plan = Plan { target, ..closing::plan(self.options(), &survey, playbook, ending, &failures) };
        let controls = Controls { cancel: self.controls.cancel.clone(), ..Controls::default() };
        let stages = 0..plan.stages.len();
        let Ok(tally) = self.world.execute(&plan, stages, &survey, &self.claim(&plan), &controls).await else { return };
        if let Some(failure) = tally.failures.first() {
            ending.message.push_str(&format!("\nAfterwards, {}", failure.message));
            // The same command would find nothing to do, and so would not run that step again.
            if ending.verdict == Verdict::Done {
                ending.verdict = Verdict::Failed;
                ending.next = Next::Unknown;
            }
        }
    }

    /// The command that goes on from this ending, if there is one.
    pub fn next_command(&self, ending: &Ending) -> Option<String> {
        match O::LOCKING {
            Locking::Exclusive => ending.next_command(&self.options().command, self.started_over.get()),
            Locking::None => None,
        }
    }

    /// An `Err` is only an early ending.
    async fn phases(&self, operation: O) -> Result<Ending, Ending> {
        let mut phase = Phase { operation, notice: None, if_blocked: Ending::blocked("Blocked before any change.") };
        let mut patience = Duration::ZERO;
        let mut settled = 0;
        loop {
            let Planned { plan, survey, facts } = self.agree(&phase, patience, settled < SETTLING_ROUNDS).await?;
            let Some(facts) = facts else {
                self.execute(&plan, &survey, &phase.operation).await?;
                settled += 1;
                continue;
            };
            if phase.operation.starts_over() && self.generation.get().is_some() && !self.started_over.replace(true) {
                self.unless_stopped(self.world.forget(&self.claim(&plan), &survey)).await?;
            }
            for work in &plan.gives_up {
                let claim = Claim { work: work.clone(), ..self.claim(&plan) };
                self.unless_stopped(self.world.forget(&claim, &survey)).await?;
            }
            let executed = self.execute(&plan, &survey, &phase.operation).await;
            let mut done = Planned { plan, survey, facts };
            let unfinished = done.plan.unfinished.drain(..).chain(self.absent.borrow().set_aside());
            done.plan.unfinished = Vec::from_iter(unfinished.collect::<BTreeSet<_>>());
            let next = phase.operation.next_phase(self.options(), &done);
            let next = match (executed, next) {
                (Ok(()), None) => return Ok(self.summarise(&phase.operation, &done).await),
                (Ok(()), Some(next)) if self.has_time_to_survey(&done.survey) => next,
                (Err(ending), next) if next.is_none() || ending.verdict != Verdict::Done => return Err(ending),
                // Every Node has the phases that the window has no time for ahead of it.
                _ => {
                    let nodes = self.options().inventory.hosts.iter().filter(|host| host.role != Role::Etcd);
                    return Ok(Ending::out_of_time(nodes.map(|host| &host.name)));
                }
            };
            phase = next;
            patience = MENDING_TIME;
            if let Some(notice) = phase.notice.take() {
                self.audience.notice(notice);
            }
        }
    }

    fn has_time_to_survey(&self, earlier: &Survey) -> bool {
        let needed = 2 * FleetState::new(self.options(), earlier, String::new(), false).survey_time() + LAST_LOOK;
        self.options().until.is_none_or(|until| until.left() > needed)
    }

    /// Comes to a plan that is not blocked, that the admin has agreed to, and that is still right under the lock.
    async fn agree(
        &self,
        phase: &Phase<O>,
        patience: Duration,
        may_settle: bool,
    ) -> Result<Proposal<O::Facts>, Ending> {
        let surveying = Stopwatch::start();
        let mut proposal = self.propose_patiently(&phase.operation, patience, may_settle).await?;
        // A holder that is silent but still connected may wake at any moment.
        let from_a_sleeper =
            self.generation.get().is_none() && proposal.survey.lock().is_some_and(|lock| lock.silent_seconds.is_some());
        let mut doubtful = from_a_sleeper || surveying.elapsed() > SLOW_SURVEY;
        let mut agreed: Option<Plan> = None;
        let is_agreed =
            |agreed: &Option<Plan>, plan: &Plan| agreed.as_ref().is_some_and(|agreed| plan.is_within(agreed));
        loop {
            if !is_agreed(&agreed, &proposal.plan) {
                if agreed.is_some() {
                    self.audience.notice("the cluster has changed since the plan was shown".into());
                }
                self.present(&proposal);
            }
            if proposal.plan.is_blocked() {
                return Err(phase.if_blocked.clone().blocked_by(&proposal.plan));
            }
            // Another run's lock is taken over only with the admin's yes, so then the rehearsal has to wait for that.
            let is_free = self.generation.get().is_some() || proposal.survey.lock().is_none();
            if is_free {
                self.rehearse_and_probe(&mut proposal).await?;
            }
            if is_agreed(&agreed, &proposal.plan) {
                self.audience.record(&proposal.plan, &proposal.survey);
                return Ok(proposal);
            }
            let waiting = Stopwatch::start();
            proposal = self.confirm(&phase.operation, proposal).await?;
            // With nothing to do the lock is left alone, unless a dead run's has to be cleared.
            if O::LOCKING == Locking::None || (proposal.plan.stages.is_empty() && proposal.survey.lock().is_none()) {
                return Ok(proposal);
            }
            self.lock(&proposal).await?;
            agreed = Some(proposal.plan.clone());
            if std::mem::take(&mut doubtful) || waiting.elapsed() > LONG_WAIT {
                proposal = self.propose_patiently(&phase.operation, patience, may_settle).await?;
            } else if is_free {
                return Ok(proposal);
            }
        }
    }

    /// Runs the stages that come before the question, under the lock. What they find joins the plan's findings.
    async fn rehearse_and_probe(&self, proposal: &mut Proposal<O::Facts>) -> Result<(), Ending> {
        let count = proposal.plan.stages_before_the_question();
        if count == 0 {
            return Ok(());
        }
        self.lock(proposal).await?;
        let tally = self.run_stages(&proposal.plan, 0..count, &proposal.survey).await?;
        proposal.plan.add_findings(&tally.findings);
        let shown = tally.findings.iter().map(|one| (one.check.clone(), one.host.clone(), one.message.clone()));
        self.shown.borrow_mut().extend(shown);
        Ending::of_steps(&tally, &proposal.plan, O::LOCKING).map_or(Ok(()), Err)
    }

    async fn run_stages(&self, plan: &Plan, stages: Range<usize>, survey: &Survey) -> Result<Tally, Ending> {
        let tally = self.world.execute(plan, stages, survey, &self.claim(plan), self.controls).await;
        tally.map_err(|lost| Ending::failed(format!("Stopped: {lost}.")))
    }

    async fn propose(&self, operation: &O, may_settle: bool) -> Result<Proposal<O::Facts>, InputError> {
        let options = self.options();
        let mut survey = match O::LOCKING {
            // Hosts that a limit leaves out still count for skew, and get images.
            Locking::Exclusive => {
                self.audience.notice(format!("checking {}", text::count(options.inventory.hosts.len(), "host")));
                self.world.survey_hosts(None).await
            }
            Locking::None => self.world.survey_hosts(Some(&options.selected)).await,
        };
        let options = self.options();
        if options.selected.is_empty() {
            return Err(InputError::new("every selected host has been removed from the cluster"));
        }
        if O::LOCKING == Locking::Exclusive {
            let jobs = || settle::earlier_jobs(options, &survey).filter(|_| may_settle);
            if let Some(plan) = settle::locked_out(options, &survey).or_else(jobs) {
                return Ok(Planned { plan: Plan { target: operation.target(), ..plan }, survey, facts: None });
            }
        }
        let facts = self.with_notices(self.world.gather(operation, &mut survey)).await?;
        let plan = checked_plan(operation, options, &survey, &facts);
        Ok(Planned { plan, survey, facts: Some(facts) })
    }

    /// A survey can take minutes, and has no steps to say what it waits for.
    async fn with_notices<T>(&self, checking: impl Future<Output = T>) -> T {
        let mut checking = std::pin::pin!(checking);
        let stopwatch = Stopwatch::start();
        loop {
            match clock::within(QUIET, &mut checking).await {
                Some(answer) => return answer,
                None => self
                    .audience
                    .notice(format!("still checking the cluster, after {}", clock::show(stopwatch.elapsed()))),
            }
        }
    }

    /// The phase before may have left something that mends by itself.
    async fn propose_patiently(
        &self,
        operation: &O,
        patience: Duration,
        may_settle: bool,
    ) -> Result<Proposal<O::Facts>, Ending> {
        let started = tokio::time::Instant::now();
        let mut pauses = clock::pauses(Patience::Endless);
        loop {
            let proposal = self.unless_stopped(self.propose(operation, may_settle)).await?;
            let proposal = proposal.map_err(|error| Ending::failed(error.to_string()))?;
            let mut blockers = proposal.plan.findings.iter().filter(|finding| finding.blocks);
            let may_mend = proposal.plan.is_blocked() && blockers.all(|finding| finding.passing);
            if !may_mend || started.elapsed() >= patience {
                return Ok(proposal);
            }
            self.unless_stopped(clock::awake_for(pauses.next().unwrap_or_default())).await?;
        }
    }

    /// Shows a plan, without the findings that an earlier plan of this run has shown.
    fn present(&self, proposal: &Proposal<O::Facts>) {
        self.audience.record(&proposal.plan, &proposal.survey);
        let mut plan = proposal.plan.clone();
        let mut shown = self.shown.borrow_mut();
        plan.findings.retain(|finding| {
            shown.insert((finding.check.clone(), finding.host.clone(), finding.message.clone())) || finding.blocks
        });
        self.audience.show(&plan);
    }

    async fn confirm(&self, operation: &O, proposal: Proposal<O::Facts>) -> Result<Proposal<O::Facts>, Ending> {
        let Planned { plan, survey, facts } = proposal;
        let has_work = !plan.stages.is_empty() || !plan.later.is_empty();
        let (question, proposal) = match facts {
            None => (Some("Take over these jobs?".into()), Planned { plan, survey, facts: None }),
            Some(facts) => {
                let planned = Planned { plan, survey, facts };
                let question = operation.question(self.options(), &planned);
                (question, Planned { plan: planned.plan, survey: planned.survey, facts: Some(planned.facts) })
            }
        };
        match question.filter(|_| has_work) {
            Some(question) if !self.unless_stopped(self.audience.agrees(&question)).await? => {
                Err(Ending::cancelled("Cancelled before any change."))
            }
            _ => Ok(proposal),
        }
    }

    /// Takes the lock if this run does not have it yet, and tells every host.
    async fn lock(&self, proposal: &Proposal<O::Facts>) -> Result<(), Ending> {
        if self.generation.get().is_none() {
            let generation = proposal.survey.generation().saturating_add(1);
            let claim = Claim { generation, ..self.claim(&proposal.plan) };
            self.world.take_lock(&claim).await.map_err(|why| Ending::blocked(format!("Blocked: {why}.")))?;
            self.generation.set(Some(generation));
        }
        self.unless_stopped(self.world.announce(&self.claim(&proposal.plan), &proposal.survey)).await
    }

    fn claim(&self, plan: &Plan) -> Claim {
        Claim {
            run: self.options().run.clone(),
            generation: self.generation.get().unwrap_or(0),
            holder: self.options().admin.clone(),
            started: format!("{:.0}", Timestamp::now()),
            work: plan.work.clone(),
        }
    }

    async fn execute(&self, plan: &Plan, survey: &Survey, operation: &O) -> Result<(), Ending> {
        if (plan.target.is_some() && !plan.stages.is_empty())
            || plan.steps().any(|(_, step)| step.action.spec().effect == Effect::Disrupts)
        {
            self.changed_hosts.set(true);
        }
        self.last.take();
        let tally = self.run_stages(plan, plan.stages_before_the_question()..plan.stages.len(), survey).await?;
        if O::LOCKING == Locking::Exclusive {
            self.absent.borrow_mut().note(plan, survey, &tally.lost);
        }
        if operation.playbook().is_some_and(|playbook| playbook.closing_steps().next().is_some()) {
            let failures = tally.failures.clone();
            self.last.replace(Some(Executed { survey: survey.clone(), target: plan.target, failures }));
        }
        Ending::of_steps(&tally, plan, O::LOCKING).map_or(Ok(()), Err)
    }

    async fn summarise(&self, operation: &O, done: &Planned<O::Facts>) -> Ending {
        let mut afterwards = None;
        if O::LOOKS_AGAIN {
            let look = async { self.world.gather(operation, &mut self.world.survey_hosts(None).await).await };
            afterwards = self.unless_stopped(look).await.ok().and_then(Result::ok);
        }
        operation.summary(self.options(), done, afterwards.as_ref())
    }

    async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Ending> {
        let result = self.controls.stop.run_until_cancelled(work).await;
        result.ok_or_else(|| Ending::cancelled("Cancelled; no step was in flight."))
    }
}
