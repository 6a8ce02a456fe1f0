//! One command after another on a simulated fleet: what a rerun must remember, notice and say.

use std::sync::Arc;

use super::{
    NEW, SimulatedFleet,
    steps::Simulated,
    world::{Admin, SimulatedWorld},
};
use crate::{
    action::{Action, PlannedStep},
    engine::Controls,
    features::{
        run_playbook::RunPlaybook,
        upgrade::{Hop, Upgrade},
    },
    model::{Finding, Verdict, source::Source},
    plan::Options,
    playbook::{Playbook, Purpose},
    run::{Ending, Operation, Runner},
};

const PATCHING: &str = "extends = 'upgrade'
hook = [{ after = 'kubelet', hosts = 'workers', name = 'patch', run = 'x' }, { after = 'ready', hosts = 'workers', name = 'last', run = 'x' }]
stage = [{ name = 'announce', hosts = 'master0', step = [{ name = 'announce', run = 'x' }] }]";
const FIRMWARE: &str = "[[stage]]
name = 'firmware'
hosts = 'workers'
strategy = 'rolling'
step = [{ uses = 'drain' }, { name = 'flash', run = 'x' }, { uses = 'uncordon' }]";

struct Lab {
    steps: Simulated,
    options: Options,
}

struct Ran {
    ending: Ending,
    next: Option<String>,
    findings: Vec<Finding>,
}

impl Lab {
    fn new(workers: usize) -> Self {
        let fleet = SimulatedFleet::new(1, workers);
        Self { options: fleet.options(), steps: Simulated::new(fleet, 1, 1) }
    }

    fn fail(&self, step: Option<(&'static str, &'static str)>) {
        *self.steps.failing.lock().unwrap() = step;
    }

    fn limit(&mut self, hosts: &[&str]) {
        self.options.selected = hosts.iter().map(|host| (*host).to_owned()).collect();
    }

    fn count(&self, host: &str, step: &str) -> usize {
        self.steps.fleet().machines[host].completed.get(step).copied().unwrap_or(0)
    }

    fn is_cordoned(&self, host: &str) -> bool {
        self.steps.fleet().machines[host].cordoned_by_us
    }

    async fn run_for<O: Operation<Facts: Clone>>(
        &self,
        admin: &Admin<'_>,
        arguments: &str,
        operation: O,
        facts: O::Facts,
    ) -> Ran {
        let mut options = self.options.clone();
        options.command.arguments = arguments.split(' ').map(String::from).collect();
        let world = SimulatedWorld { steps: &self.steps, facts, events: Arc::new(drop) };
        let controls = Controls::default();
        let runner = Runner::new(&world, admin, &options, &controls);
        let ending = runner.run(operation).await;
        let findings = admin.shown.borrow().iter().flat_map(|plan| plan.findings.clone()).collect();
        Ran { next: runner.next_command(&ending), ending, findings }
    }

    async fn upgrade(&self, playbook: Option<&str>) -> Ran {
        let mut hop: Hop = SimulatedFleet::hop();
        if let Some(text) = playbook {
            hop.playbook = Playbook::parse(&Source::new("patching.toml", text), Purpose::Upgrade).unwrap();
        }
        let arguments = if playbook.is_some() { "upgrade --playbook patching.toml" } else { "upgrade" };
        self.run_for(&Admin::default(), arguments, Upgrade::new(Some(NEW), hop.playbook.clone(), vec![]), hop).await
    }

    async fn playbook(&self, name: &str) -> Ran {
        self.run_for(&Admin::default(), &format!("run {name}.toml"), firmware(name, false), ()).await
    }
}

fn firmware(name: &str, restart: bool) -> RunPlaybook {
    RunPlaybook {
        playbook: Playbook::parse(&Source::new(format!("{name}.toml"), FIRMWARE), Purpose::Run).unwrap(),
        restart,
    }
}

impl Ran {
    #[track_caller]
    fn is(self, verdict: Verdict) -> Self {
        assert_eq!(self.ending.verdict, verdict, "{:?} {:#?}", self.ending, self.findings);
        self
    }

    fn of(&self, check: &str) -> Vec<&Finding> {
        self.findings.iter().filter(|finding| finding.check == check).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_rerun_that_drops_the_playbook_is_blocked_until_that_is_given_up() {
    for failing in [("w1", "patch"), ("w1", "kubelet"), ("m1", "health")] {
        let mut lab = Lab::new(2);
        lab.fail(Some(failing));
        lab.upgrade(Some(PATCHING)).await.is(Verdict::Failed);
        lab.fail(None);
        let blocked = lab.upgrade(None).await.is(Verdict::Blocked);
        assert_eq!(blocked.next.as_deref(), Some("upkeel upgrade --playbook patching.toml"));
        let finding = blocked.of("playbook")[0];
        assert!(finding.message.contains("the playbook patching") && finding.fix.contains("--playbook patching.toml"));
        lab.options.allow.0.push(finding.allow.as_ref().unwrap().parse().unwrap());
        lab.upgrade(None).await.is(Verdict::Done);
        assert_eq!((lab.count("w1", "patch"), lab.is_cordoned("w1")), (0, false));
    }
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_failed_under_the_first_release_blocks_too() {
    let lab = Lab::new(1);
    lab.fail(Some(("w1", "patch")));
    lab.upgrade(Some(PATCHING)).await.is(Verdict::Failed);
    lab.fail(None);
    for machine in lab.steps.fleet().machines.values_mut() {
        machine.journals.values_mut().for_each(|journal| journal.note = None);
    }
    let blocked = lab.upgrade(None).await.is(Verdict::Blocked);
    assert_eq!((blocked.of("playbook")[0].allow.as_deref(), blocked.next.as_deref()), (Some("playbook=patch"), None));
    lab.upgrade(Some(PATCHING)).await.is(Verdict::Done);
}

#[tokio::test(start_paused = true)]
async fn no_other_work_returns_a_node_that_a_playbook_left_half_done() {
    let lab = Lab::new(2);
    lab.fail(Some(("w1", "flash")));
    let failed = lab.playbook("firmware").await.is(Verdict::Failed);
    assert!(failed.ending.message.contains("w1 (at flash, "), "{:?}", failed.ending);
    lab.fail(None);
    for blocked in [lab.upgrade(None).await, lab.playbook("other").await] {
        assert_eq!(blocked.is(Verdict::Blocked).next.as_deref(), Some("upkeel run firmware.toml"));
    }
    assert!(lab.is_cordoned("w1"));
    let mut giving_up = Lab::new(2);
    *giving_up.steps.fleet() = lab.steps.fleet().clone();
    giving_up.options.allow.0.push("playbook=firmware".parse().unwrap());
    giving_up.playbook("other").await.is(Verdict::Done);
    assert!(giving_up.steps.fleet().machines.values().all(|machine| machine.journals.is_empty()));

    lab.playbook("firmware").await.is(Verdict::Done);
    assert!(lab.steps.fleet().machines.values().all(|machine| !machine.evicted && machine.journals.is_empty()));
}

#[tokio::test(start_paused = true)]
async fn a_last_stage_runs_in_the_command_that_finishes_the_fleet() {
    let mut lab = Lab::new(2);
    lab.limit(&["m1"]);
    lab.upgrade(Some(PATCHING)).await.is(Verdict::Done);
    let before = lab.count("m1", "announce");
    lab.limit(&["w1", "w2"]);
    lab.fail(Some(("w2", "last")));
    assert_eq!(lab.upgrade(Some(PATCHING)).await.is(Verdict::Failed).of("stages").len(), 1);
    lab.limit(&["m1", "w1", "w2"]);
    lab.fail(None);
    for _ in 0..2 {
        lab.upgrade(Some(PATCHING)).await.is(Verdict::Done);
        assert_eq!(lab.count("m1", "announce"), before + 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rerun_lists_no_backup_that_is_there_already() {
    let lab = Lab::new(1);
    lab.fail(Some(("w1", "kubelet")));
    lab.upgrade(None).await.is(Verdict::Failed);
    lab.fail(None);
    lab.upgrade(None).await.is(Verdict::Done);
    assert_eq!(lab.count("m1", "backup"), 1);
}

#[tokio::test(start_paused = true)]
async fn after_a_long_wait_the_plan_is_held_against_the_cluster_again() {
    let asked = async |change: fn(&mut SimulatedFleet)| {
        let lab = Lab::new(2);
        let admin = Admin::default();
        admin.meanwhile.replace(Some(Box::new(|| change(&mut lab.steps.fleet()))));
        lab.run_for(&admin, "run firmware.toml", firmware("firmware", false), ()).await.is(Verdict::Done);
        (admin.questions.take(), lab.count("w2", "left behind"))
    };
    let question = "Run firmware on sim?";
    assert_eq!(asked(|_| {}).await, (vec![question.to_owned()], 0));
    let with_a_warning = asked(|fleet| fleet.machine("w2").cordoned_by_admin = true).await;
    assert_eq!(with_a_warning.0, [question; 2]);
    let with_a_job = asked(|fleet| {
        let step = PlannedStep::new("s", Action::Run { command: "x".into() });
        fleet.machine("w2").job = Some(PlannedStep { name: "left behind".into(), ..step });
    });
    let (questions, followed) = with_a_job.await;
    assert_eq!((questions, followed), ([question, "Take over these jobs?", question].map(String::from).into(), 1));
}

#[tokio::test(start_paused = true)]
async fn restart_stays_in_the_next_command_until_it_has_been_done() {
    let lab = Lab::new(1);
    let admin = Admin::default();
    admin.meanwhile.replace(Some(Box::new(|| lab.steps.fleet().generation += 1)));
    let refused = lab.run_for(&admin, "run f --restart", firmware("f", true), ()).await.is(Verdict::Blocked);
    assert_eq!(refused.next.as_deref(), Some("upkeel run f --restart"));
    lab.fail(Some(("w1", "flash")));
    let failed = lab.run_for(&Admin::default(), "run f --restart", firmware("f", true), ()).await.is(Verdict::Failed);
    assert_eq!(failed.next.as_deref(), Some("upkeel run f"));
}
