//! Hosts that stand by, canaries, and the maintenance window.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    action::{Action, PlannedStep, specs},
    engine::{Context, Controls, Done, Progress, Step, Tally, Trouble, run},
    model::{Deadline, Event, Events, Failure, Footprint, Limits, Resources},
    plan::{Concurrency, Plan, Stage, Task},
};

/// Each step takes 10 s. The drain of a host named `NAME+SECONDS` first stands by for that long, and of `held` in vain.
struct Timed {
    start: Instant,
    /// Each host, and the second at which it went out of service.
    drained: Mutex<Vec<String>>,
}

#[async_trait::async_trait]
impl Step for Timed {
    async fn run(&self, host: &str, context: &Context) -> Result<Done, Failure> {
        let (name, wait) = host.split_once('+').unwrap_or((host, ""));
        if matches!(context.step.action, Action::Drain | Action::Gate) {
            if let Ok(seconds) = wait.parse() {
                context.stand_by(context.pause(Duration::from_secs(seconds))).await?;
            }
            if name == "held" {
                context.report(Progress::Held);
                return Err(Failure::Failed("a pod".into()));
            }
            self.drained.lock().push(format!("{name}@{}", self.start.elapsed().as_secs()));
        }
        context.pause(Duration::from_secs(10)).await.map(|()| Done::OK)
    }

    async fn explain(&self, _: &str, _: &PlannedStep, _: Trouble) -> Option<Event> {
        None
    }
}

fn task(host: &str, actions: &[Action]) -> Task {
    let step = |action: &Action| PlannedStep {
        expected: Duration::from_secs(10),
        timeout: Duration::from_secs(15),
        ..PlannedStep::new("s", action.clone())
    };
    Task { host: host.into(), steps: actions.iter().map(step).collect(), ..Task::default() }
}

/// One at a time, each for 20 s.
fn rolling(hosts: &str) -> Stage {
    let tasks = hosts.split(' ').map(|host| task(host, &[Action::Drain, Action::Unbound(&specs::KUBELET)])).collect();
    Stage::unchecked(Concurrency { size: 1, canary: true, keep_going: false }, tasks)
}

async fn roll(stages: Vec<Stage>, window: Option<u64>, controls: &Controls) -> (String, Tally) {
    let until = window.map(|seconds| Deadline::after(Duration::from_secs(seconds)));
    let steps = Timed { start: Instant::now(), drained: Mutex::default() };
    let events: Events = std::sync::Arc::new(|_| {});
    let tally = run(&Plan { stages, until, ..Plan::default() }, &steps, controls, &events).await;
    (format!("{} end@{}", steps.drained.lock().join(" "), steps.start.elapsed().as_secs()), tally)
}

async fn order(stage: Stage) -> String {
    roll(vec![stage], None, &Controls::default()).await.0
}

#[tokio::test(start_paused = true)]
async fn others_go_ahead_of_a_waiting_host_which_then_takes_its_turn() {
    assert_eq!(order(rolling("a+30 b c d")).await, "b@0 c@20 a@40 d@60 end@80");
}

#[tokio::test(start_paused = true)]
async fn no_more_hosts_wait_aside_than_the_window_is_wide() {
    assert_eq!(order(rolling("a+100 b+30 c")).await, "b@30 c@50 a@100 end@120");
}

#[tokio::test(start_paused = true)]
async fn nobody_goes_ahead_if_the_cordoned_node_is_the_only_room() {
    let mut stage = rolling("a+30 b");
    let pods = |pods| Resources { pods, ..Resources::default() };
    stage.limits = Limits { pools: vec![pods(200)], ..Limits::default() };
    stage.tasks.iter_mut().for_each(|task| task.footprint = Footprint { room: pods(110), ..Footprint::default() });
    assert_eq!(order(stage).await, "a@30 b@50 end@70");
}

#[tokio::test(start_paused = true)]
async fn any_number_of_held_hosts_are_set_aside_but_not_a_named_canary() {
    assert_eq!(order(rolling("held held held held a")).await, "a@0 end@20");
    let mut stage = rolling("held a");
    stage.tasks[0].canary = true;
    stage.canaries.are_named = true;
    assert_eq!(order(stage).await, " end@0");
}

#[tokio::test(start_paused = true)]
async fn the_check_comes_after_all_the_canaries_or_first_if_they_are_done() {
    let mut stage = rolling("a+30 b c");
    stage.after_canary = Some(task("check", &[Action::Gate]));
    let mut resumed = stage.clone();
    stage.tasks[..2].iter_mut().for_each(|task| task.canary = true);
    assert_eq!(order(stage).await, "b@0 a@30 check@50 c@60 end@80");
    resumed.canaries.are_done = true;
    assert!(order(resumed).await.starts_with("check@0 b@10"));
}

#[tokio::test(start_paused = true)]
async fn a_window_ends_in_time_and_leaves_no_host_half_done() {
    for (hosts, window, expected, left) in [
        ("a b c d", 75, "a@0 b@20 c@40 end@60", "d"),
        ("a+900 b", 100, "b@0 end@70", "a+900"),
        ("a b", 20, " end@0", "a b"),
    ] {
        let (order, tally) = roll(vec![rolling(hosts)], Some(window), &Controls::default()).await;
        assert_eq!((&*order, Vec::from_iter(tally.unfinished).join(" ")), (expected, left.into()));
        assert!(tally.out_of_time && tally.failures.is_empty() && tally.half_done.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_half_done_host_is_finished_however_late_and_a_backup_is_never_left_alone() {
    let mut stage = rolling("a b");
    stage.tasks[0].resumed = true;
    assert_eq!(roll(vec![stage], Some(1), &Controls::default()).await.0, "a@0 end@20");
    let backup = Stage::unchecked(Concurrency::default(), vec![task("m", &[Action::Unbound(&specs::BACKUP)])]);
    assert_eq!(roll(vec![backup, rolling("a")], Some(35), &Controls::default()).await.0, " end@0");
}

#[tokio::test(start_paused = true)]
async fn one_ctrl_c_ends_a_wait() {
    let controls = Controls::default();
    let press = async {
        tokio::time::sleep(Duration::from_secs(5)).await;
        controls.stop.cancel();
    };
    assert_eq!(tokio::join!(roll(vec![rolling("a+900 b c")], None, &controls), press).0.0, "b@0 end@20");
}
