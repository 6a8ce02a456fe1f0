//! Timeouts, cancellation and reattachment, under real systemd.

use crate::harness::{lab::Lab, run::Signal};

/// Cleans up on SIGTERM, which takes it a moment.
const POLITE: &str = "trap 'sleep 1; echo swept >/root/swept; exit 0' TERM; echo begun; sleep 900 & wait";
/// Ignores SIGTERM, and so does a child that has left its session.
const STUBBORN: &str = "trap '' TERM; setsid sleep 901 & echo begun; sleep 902";

fn step(command: &str, timeout: &str) -> String {
    format!("name = 'work'\nrun = \"\"\"{command}\"\"\"\ntimeout = '{timeout}'\ngrace = '3s'")
}

fn assert_all_gone(lab: &Lab) {
    lab.wait_on("worker0", "! systemctl list-units --no-legend 'upkeel*' | grep .");
    assert_eq!(lab.on("worker0", "pgrep -xf 'sleep 90[0-9]' || true"), "");
}

/// A run that succeeds clears what the failed ones left.
fn finish(lab: &Lab, name: &str) {
    lab.start_playbook(&lab.playbook(name, "worker0", &[&step("true", "1m")]), &[]).end().exits(0);
    lab.assert_tidy();
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_timeout_asks_first_and_kills_only_survivors() {
    let lab = Lab::shared();
    for login in ["ssh.user = 'ops'", "ssh.user = 'root'"] {
        lab.inventory(login);
        let polite = lab.start_playbook(&lab.playbook("slow", "worker0", &[&step(POLITE, "2s")]), &[]).end().exits(1);
        let polite = polite.has(&[
            "outcome=timed_out",
            "message=worker0: work timed out after 2s while running its command; it stopped on SIGTERM",
        ]);
        polite.has(&["event=step_waiting", "activity=running its command"]);
        assert_eq!(lab.on("worker0", "cat /root/swept; rm /root/swept"), "swept");

        let stubborn =
            lab.start_playbook(&lab.playbook("slow", "worker0", &[&step(STUBBORN, "2s")]), &[]).end().exits(1);
        let stubborn =
            stubborn.has(&["outcome=timed_out", "message=grace of 3s, so what was left of it was ended with SIGKILL"]);
        assert_eq!(stubborn.events(&["event=step_finished"])[0]["last_lines"][0], "begun");
        assert_all_gone(&lab);
    }
    finish(&lab, "slow");
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn the_deadline_holds_with_upkeel_dead() {
    let lab = Lab::shared();
    for (command, report) in [(POLITE, "work timed out: it stopped on SIGTERM"), (STUBBORN, "was ended with SIGKILL")] {
        let playbook = lab.playbook("orphan", "worker0", &[&step(command, "4s")]);
        lab.start_playbook(&playbook, &[]).until(&["line=begun"]).signal(Signal::KILL).end();
        assert_all_gone(&lab);
        lab.upkeel(&["status"]).exits(0).says(report).says("its holder is gone");
    }
    assert_eq!(lab.on("worker0", "cat /root/swept; rm /root/swept"), "swept");
    finish(&lab, "orphan");
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn each_rung_of_the_ladder() {
    let lab = Lab::shared();
    let held = step("echo begun; until rm /root/go 2>/dev/null; do sleep 0.1; done", "5m");
    let playbook = lab.playbook("ladder", "all", &[&held, "run = 'true'"]);
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let run = lab
            .start_playbook(&playbook, &["--restart"])
            .until(&["line=begun"])
            .signal(signal)
            .until(&["message=stopping"]);
        lab.on("master0", "touch /root/go");
        run.end().exits(130).has(&["host=master0", "step=run", "outcome=ok"]).lacks(&["host=worker0"]);
    }

    for login in ["ssh.user = 'root'", "ssh.user = 'ops'"] {
        lab.inventory(login);
        let polite = lab.playbook("ladder", "worker0", &[&step(POLITE, "5m")]);
        lab.start_playbook(&polite, &[])
            .until(&["line=begun"])
            .interrupt(2)
            .end()
            .exits(130)
            .has(&["outcome=cancelled", "message=stopped on SIGTERM"]);
        assert_eq!(lab.on("worker0", "cat /root/swept; rm /root/swept"), "swept");
    }

    let stubborn = lab.playbook("ladder", "all", &[&step(STUBBORN, "5m").replace("'3s'", "'15s'")]);
    lab.start_playbook(&stubborn, &[])
        .until(&["line=begun"])
        .interrupt(3)
        .end()
        .exits(130)
        .says("the same command reattaches");
    lab.upkeel(&["status"]).says("Job: worker0: work is running");
    lab.on("worker0", "pkill -KILL -xf 'sleep 90[12]'");
    assert_all_gone(&lab);
    lab.start_playbook(&lab.playbook("ladder", "all", &[&step("true", "1m")]), &[]).end().exits(0);
    lab.assert_tidy();
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn output_is_neither_lost_nor_repeated_and_the_job_runs_once() {
    let lab = Lab::shared();
    let count = "echo once >>/root/starts; n=0; until [ -e /root/go ]; do n=$((n+1)); echo $n; sleep 0.01; done; echo $n >/root/last";
    let playbook = lab.playbook("count", "worker0", &[&step(count, "5m")]);
    let mut run = lab.start_playbook(&playbook, &[]).until(&["line=20"]);
    for _ in 0..3 {
        lab.on("worker0", "pkill -KILL -f '^sshd: ops'");
        run = run.until(&["message=connected again"]).until(&["event=step_output"]);
    }
    let first = run.signal(Signal::KILL).end();

    let second = lab.start_playbook(&playbook, &[]).until(&["event=step_output"]);
    lab.on("worker0", "touch /root/go");
    let second = second.end().exits(0).has(&["stage=adopt", "step=work", "outcome=ok"]);
    let last: usize = lab.on("worker0", "cat /root/last").parse().unwrap();
    let [first, second] = [first, second].map(|run| {
        let lines: Vec<usize> = run
            .events(&["event=step_output"])
            .iter()
            .map(|event| event["line"].as_str().unwrap().parse().unwrap())
            .collect();
        assert_eq!(lines, (1..=lines.len()).collect::<Vec<_>>());
        lines.len()
    });
    assert!(first > 20 && second == last);
    assert_eq!(lab.on("worker0", "cat /root/starts; rm /root/starts /root/go /root/last"), "once");
    lab.assert_tidy();
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_step_that_finished_while_the_laptop_slept_has_not_timed_out() {
    let lab = Lab::shared();
    let playbook = lab.playbook(
        "nap",
        "worker0",
        &[&step("echo begun; date +%s >/root/begun; until [ -e /root/go ]; do sleep 0.1; done", "5s")],
    );
    let run = lab.start_playbook(&playbook, &[]).until(&["line=begun"]).signal(Signal::STOP);
    lab.on("worker0", "touch /root/go");
    lab.wait_on("worker0", "[ $(date +%s) -gt $(($(cat /root/begun) + 9)) ] && rm /root/go /root/begun");
    run.signal(Signal::CONT).end().exits(0);
}
