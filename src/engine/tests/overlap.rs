//! A stage that begins while the one before is still going.

use super::*;

/// `first` has each host with its number of ten-second steps, and `second` has one such step on one host.
/// Returns the second at which each stage started.
async fn overlapped(first: &[(&str, usize)], second: &str, stop_after: u64) -> (Tally, Vec<String>) {
    let stage = |name: &str, hosts: &[(&str, usize)], overlaps| {
        let task = |&(host, steps): &(&str, usize)| Task {
            host: host.into(),
            steps: vec![PlannedStep::new(name, Action::Kubelet); steps],
            ..Task::default()
        };
        let mut stage = Stage::unchecked(Window { size: 9, ..Window::default() }, hosts.iter().map(task).collect());
        (stage.name, stage.overlaps) = (name.into(), overlaps);
        stage
    };
    let stages =
        vec![stage("first", first, false), stage("second", &[(second, 1)], true), stage("third", &[("a", 1)], false)];
    let (plan, controls) = (Plan { stages, ..Plan::default() }, Controls::default());
    let (seen, started) = (Arc::new(Mutex::new(Vec::new())), Instant::now());
    let sink = seen.clone();
    let events: Events = Arc::new(move |event| {
        if let Event::StageStarted { stage, .. } = event {
            sink.lock().unwrap().push(format!("{stage} at {}", started.elapsed().as_secs()));
        }
    });
    let stop = async {
        sleep(Duration::from_secs(stop_after)).await;
        controls.stop.cancel();
    };
    let (tally, ()) = tokio::join!(run(&plan, &Scripted, &controls, &events), stop);
    (tally, std::mem::take(&mut seen.lock().unwrap()))
}

const NEVER: u64 = 9999;

#[tokio::test(start_paused = true)]
async fn it_waits_for_its_own_hosts_and_the_next_stage_waits_for_both() {
    let (tally, starts) = overlapped(&[("a", 1), ("b", 5)], "a", NEVER).await;
    assert_eq!(starts, ["first at 0", "second at 10", "third at 50"]);
    assert!(!tally.incomplete);
    assert_eq!(overlapped(&[("a", 5), ("b", 1)], "a", NEVER).await.1, ["first at 0", "second at 50", "third at 60"]);
    assert_eq!(overlapped(&[("b", 5)], "a", NEVER).await.1, ["first at 0", "second at 0", "third at 50"]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_in_either_stage_is_the_runs() {
    for (first, second, expected) in [
        (&[("fails", 1), ("b", 5)][..], "fails", &["first at 0"][..]),
        (&[("fails", 1), ("a", 1)], "a", &["first at 0"]),
        (&[("b", 5)], "fails", &["first at 0", "second at 0"]),
    ] {
        let (tally, starts) = overlapped(first, second, NEVER).await;
        assert_eq!(starts, expected);
        assert!(tally.incomplete);
        assert_eq!(tally.messages(), ["fails: kubelet failed: no"]);
    }
}

#[tokio::test(start_paused = true)]
async fn it_does_not_begin_after_ctrl_c() {
    let (tally, starts) = overlapped(&[("a", 1), ("b", 5)], "a", 5).await;
    assert_eq!(starts, ["first at 0"]);
    assert!(tally.incomplete && tally.failures.is_empty());
}
