//! Commands that follow each other on one host are each a job of their own.

use std::collections::BTreeSet;

use crate::harness::{
    jobs::{POLITE, assert_all_gone, kill_supervisor},
    lab::Lab,
    run::{Ended, Signal},
};

const UNTIL_GO: &str = "until rm /root/go 2>/dev/null; do sleep 0.1; done";
const SAY_UNIT: &str = "echo unit $(grep -o 'upkeel-job-[0-9a-f]*' /proc/self/cgroup | sort -u)";

fn step(name: &str, command: &str, more: &str) -> String {
    format!("name = '{name}'\nrun = \"\"\"echo {name} >>/root/starts; {SAY_UNIT}; {command}\"\"\"\n{more}")
}

fn units(ended: &Ended) -> BTreeSet<String> {
    ended
        .events(&["event=step_output", "line=unit upkeel-job-"])
        .iter()
        .map(|event| event["line"].to_string())
        .collect()
}

fn starts(lab: &Lab) -> String {
    lab.on("worker0", "xargs </root/starts; rm /root/starts")
}

fn assert_nothing_is_left(lab: &Lab) {
    assert_all_gone(lab);
    assert_eq!(lab.on("worker0", "find /run -path '/run/upkeel-*/*'"), "");
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn each_command_has_its_own_processes_deadline_and_result() {
    let lab = Lab::shared();
    let first = step("first", "setsid sleep 903 & sleep 3", "timeout = '1h'");
    let second = step("second", "! pgrep -xf 'sleep 903'", "timeout = '2s'");
    let run = |third: &str| {
        let last = step("last", "true", "if = 'false'");
        let playbook =
            lab.playbook("successive", "worker0", &[&first, &second, &step("third", third, "timeout = '2s'"), &last]);
        lab.start_playbook(&playbook, &[]).end()
    };
    let ended = run(POLITE).exits(1).has(&["step=second", "outcome=ok"]).lacks(&["step=last"]);
    let ended = ended.has(&["step=third", "outcome=timed_out", "message=it stopped on SIGTERM"]);
    assert_eq!(units(&ended).len(), 3);
    assert_eq!(lab.on("worker0", "cat /root/swept; rm /root/swept"), "swept");
    assert_all_gone(&lab);

    run("true").exits(0).has(&["step=last", "outcome=skipped"]);
    lab.assert_tidy();
    assert_eq!(starts(&lab), "first second third third");
    assert_nothing_is_left(&lab);
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_command_runs_once_whatever_befalls_its_supervisor() {
    let lab = Lab::shared();
    let rounds = format!("for n in 1 2 3; do echo round $n; {UNTIL_GO}; done");
    let steps = [step("first", "true", ""), step("second", &rounds, ""), step("third", "true", "")];
    let playbook = lab.playbook("successive", "worker0", &steps.each_ref().map(String::as_str));
    let run = lab.start_playbook(&playbook, &[]).until(&["line=round 1"]);

    kill_supervisor(&lab);
    let run = run.until(&["line=a new one has taken over"]);
    lab.on("worker0", "touch /root/go");
    let run = run.until(&["line=round 2"]);

    kill_supervisor(&lab);
    lab.on("worker0", "touch /root/go");
    let run = run.until(&["line=round 3"]);
    lab.on("worker0", "touch /root/go");
    let ended = run.end().exits(0);
    assert_eq!(ended.events(&["event=step_output", "line=a new one has taken over"]).len(), 2);
    assert_eq!(starts(&lab), "first second third");
    assert_nothing_is_left(&lab);

    // With the laptop gone the command ends and is recorded. The next is not begun.
    lab.start_playbook(&playbook, &[]).until(&["line=round 1"]).signal(Signal::KILL).end();
    lab.upkeel(&["status"]).says("Job: worker0: second is running");
    for _ in 0..3 {
        lab.on("worker0", "touch /root/go");
        lab.wait_on("worker0", "test ! -e /root/go");
    }
    assert_nothing_is_left(&lab);
    assert_eq!(starts(&lab), "first second");
    lab.start_playbook(&playbook, &[]).end().exits(0);
    assert_eq!(starts(&lab), "third");
    lab.assert_tidy();
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_job_ends_though_its_supervisors_number_is_now_another_jobs() {
    let lab = Lab::shared();
    let wait_for_rest = "echo begun; until rm /root/rest 2>/dev/null; do sleep 0.1; done";
    let other = lab.start(&["exec", "--limit", "worker0", "--output", "json", "--", wait_for_rest]);
    let mut other = other.until(&["line=begun"]);
    let others_note = lab.on("worker0", "ls /var/lib/upkeel/jobs/*/pid");

    let playbook = lab.playbook("reused", "worker0", &[&step("first", &format!("echo begun; {UNTIL_GO}"), "")]);
    lab.start_playbook(&playbook, &[]).until(&["line=begun"]).signal(Signal::KILL).end();
    lab.on("worker0", &format!("cp {others_note} $(ls /var/lib/upkeel/jobs/*/pid | grep -vxF {others_note})"));
    let rerun = lab.start_playbook(&playbook, &[]).until(&["line=begun"]);
    lab.on("worker0", "touch /root/go");
    rerun.end().exits(0);
    assert!(!other.has_ended());

    lab.on("worker0", "touch /root/rest");
    other.end().exits(0);
    assert_eq!(starts(&lab), "first");
    assert_nothing_is_left(&lab);
    lab.assert_tidy();
}
