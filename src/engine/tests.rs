mod losses;
mod waiting;

use std::sync::{Arc, Mutex};

use tokio::time::{Instant, sleep};

use super::*;
use crate::{
    action::{Action, specs},
    model::Outcome,
    plan::{Concurrency, Task},
};

/// Each host's name says how its `kubelet` step behaves; other steps take a second.
struct Scripted;

#[async_trait::async_trait]
impl Step for Scripted {
    async fn run(&self, host: &str, context: &Context) -> Result<Done, Failure> {
        let step = &context.step;
        context.activity("pulling images");
        context.output("last words");
        match if matches!(*step.action.spec(), specs::KUBELET | specs::DRAIN) { host } else { "" } {
            "fails" => return Err(Failure::Failed("no".into())),
            "deaf" => std::future::pending().await,
            "overruns" => {
                let _attached = context.attach();
                sleep(Duration::from_secs(3600)).await;
            }
            "hangs" => {
                context.cancelled().await;
                return Err(Failure::Stopped("it stopped on SIGTERM".into()));
            }
            name => {
                let seconds = if name.is_empty() { 1 } else { 10 };
                context.pause(Duration::from_secs(seconds)).await?;
            }
        }
        Ok(Done::OK)
    }

    async fn explain(&self, _: &str, _: &PlannedStep, _: Trouble) -> Option<Event> {
        sleep(Duration::from_secs(60)).await;
        None
    }
}

async fn run_hosts(
    hosts: &[&str],
    size: usize,
    interrupt: impl AsyncFn(&Controls),
) -> (Tally, Vec<String>, Vec<Event>) {
    let steps = [Action::Gate, Action::Unbound(&specs::KUBELET), Action::Uncordon]
        .map(|action| PlannedStep::new("s", action))
        .to_vec();
    let tasks = hosts.iter().map(|&host| Task { host: host.into(), steps: steps.clone(), ..Task::default() });
    let stage = Stage::unchecked(Concurrency { size, ..Concurrency::default() }, tasks.collect());
    let plan = Plan { stages: vec![stage], ..Plan::default() };
    let seen = Arc::new(Mutex::new(Vec::new()));
    let controls = Controls::default();
    let sink = seen.clone();
    let events: Events = Arc::new(move |event| sink.lock().unwrap().push(event));
    let (tally, ()) = tokio::join!(run(&plan, &Scripted, &controls, &events), interrupt(&controls));
    let seen = seen.lock().unwrap().clone();
    let finished = seen.iter().filter_map(|event| match event {
        Event::StepFinished { host, step, outcome, .. } if step != "gate" => Some(format!("{host} {step} {outcome:?}")),
        _ => None,
    });
    (tally, finished.collect(), seen)
}

#[tokio::test(start_paused = true)]
async fn a_timeout_names_the_host_the_step_and_what_it_was_doing() {
    let (tally, _, events) = run_hosts(&["hangs"], 1, async |_| {}).await;
    assert_eq!(tally.messages(), ["hangs: kubelet timed out after 5m while pulling images; it stopped on SIGTERM"]);
    assert!(
        events.iter().any(|e| matches!(e, Event::StepFinished { last_lines, .. } if last_lines == &["last words"]))
    );
    let first_report = events.iter().find(|event| matches!(event, Event::StepWaiting { .. }));
    assert!(
        matches!(first_report, Some(Event::StepWaiting { quiet_seconds: 30, activity, .. }) if activity == "pulling images")
    );
}

#[tokio::test(start_paused = true)]
async fn a_step_out_of_reach_is_given_up_but_a_live_job_is_not() {
    let started = Instant::now();
    let (_, finished, _) = run_hosts(&["deaf", "overruns"], 2, async |_| {}).await;
    assert_eq!(finished, ["deaf kubelet TimedOut", "overruns kubelet Ok", "overruns uncordon Ok"]);
    assert!(started.elapsed() > Duration::from_secs(3600));
}

#[tokio::test(start_paused = true)]
async fn a_failure_lets_hosts_in_flight_finish_and_starts_no_other() {
    let (tally, finished, _) = run_hosts(&["a", "fails", "later"], 2, async |_| {}).await;
    assert_eq!(finished, ["fails kubelet Failed", "a kubelet Ok", "a uncordon Ok"]);
    assert_eq!(tally.half_done, [HalfDone { host: "fails".into(), step: "kubelet".into(), cordon: Cordon::Absent }]);
}

#[tokio::test(start_paused = true)]
async fn one_interrupt_finishes_a_changed_host_and_two_cancel_it() {
    let after = |millis, twice| {
        async move |controls: &Controls| {
            sleep(Duration::from_millis(millis)).await;
            controls.stop.cancel();
            if twice {
                controls.cancel.cancel();
            }
        }
    };
    assert!(run_hosts(&["a", "b"], 1, after(500, false)).await.1.is_empty());
    assert_eq!(run_hosts(&["a", "b"], 1, after(5000, false)).await.1, ["a kubelet Ok", "a uncordon Ok"]);
    let (tally, finished, _) = run_hosts(&["a", "b"], 1, after(5000, true)).await;
    assert_eq!(finished, ["a kubelet Cancelled"]);
    assert!(tally.incomplete && tally.failures.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_blocked_drain_is_set_aside_until_three_in_a_row_are() {
    let started = async |hosts: &[&str]| {
        let task = |&host: &&str| Task {
            host: host.into(),
            steps: vec![PlannedStep::new("s", Action::Drain)],
            ..Task::default()
        };
        let concurrency = Concurrency { size: 1, canary: true, keep_going: false };
        let stage = Stage::unchecked(concurrency, hosts.iter().map(task).collect());
        let plan = Plan { stages: vec![stage.clone(), stage], ..Plan::default() };
        let seen = Arc::new(Mutex::new(0));
        let sink = seen.clone();
        let events: Events =
            Arc::new(move |event| *sink.lock().unwrap() += usize::from(matches!(event, Event::StepStarted { .. })));
        assert!(run(&plan, &Scripted, &Controls::default(), &events).await.incomplete);
        *seen.lock().unwrap()
    };
    assert_eq!(started(&["hangs", "hangs", "fine", "hangs", "fine"]).await, 5);
    assert_eq!(started(&["fine", "hangs", "hangs", "hangs", "fine"]).await, 4);
    assert_eq!(started(&["fails", "fine"]).await, 1);
}

#[tokio::test(start_paused = true)]
async fn one_ctrl_c_never_parts_a_stage_from_the_one_that_mends_what_it_did() {
    let stage = |name: &str, inseparable| {
        let task = Task {
            host: "fine".into(),
            steps: vec![PlannedStep::new(name, Action::Unbound(&specs::KUBELET))],
            ..Task::default()
        };
        let mut stage = Stage::unchecked(Concurrency::default(), vec![task]);
        stage.inseparable = inseparable;
        stage
    };
    for (at, expected) in [("before", &["before"][..]), ("down", &["before", "down", "up"])] {
        let stages = vec![stage("before", false), stage("down", false), stage("up", true), stage("after", false)];
        let controls = Controls::default();
        let finished = Arc::new(Mutex::new(Vec::new()));
        let stop = controls.stop.clone();
        let sink = finished.clone();
        let events: Events = Arc::new(move |event| match event {
            Event::StepStarted { stage, .. } if stage == at => stop.cancel(),
            Event::StepFinished { stage, outcome: Outcome::Ok, .. } => sink.lock().unwrap().push(stage),
            _ => {}
        });
        assert!(run(&Plan { stages, ..Plan::default() }, &Scripted, &controls, &events).await.incomplete);
        assert_eq!(*finished.lock().unwrap(), expected);
    }
}
