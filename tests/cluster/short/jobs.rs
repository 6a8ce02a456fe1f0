//! Timeouts, cancellation, reattachment, full disks and floods of output, under real systemd.

use crate::harness::{
    jobs::{POLITE, STUBBORN, assert_all_gone, kill_supervisor, step},
    lab::Lab,
    run::{Ended, Run, Signal},
};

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

const FULL: &str = "the disk at /var/lib/upkeel is full";
const FILL: &str = "! cat /dev/zero >/var/lib/upkeel/filler 2>/dev/null";
const UNTIL_GO: &str = "until rm /root/go 2>/dev/null; do sleep 0.1; done";

fn mount_small_disk(lab: &Lab, host: &str) {
    lab.on(host, "mkdir -p /var/lib/upkeel; mount -t tmpfs -o size=2m,mode=700 tmpfs /var/lib/upkeel");
}

fn unmount_small_disk(lab: &Lab, host: &str) {
    lab.wait_on(host, "umount /var/lib/upkeel");
}

fn assert_nothing_in_memory(lab: &Lab, host: &str) {
    assert_eq!(lab.on(host, "find /run -path '/run/upkeel-*/*'"), "");
}

fn output_lines(ended: &Ended) -> Vec<String> {
    ended.events(&["event=step_output"]).iter().map(|event| event["line"].as_str().unwrap().to_owned()).collect()
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_step_outlasts_a_full_disk_and_is_not_repeated() {
    let lab = Lab::shared();
    mount_small_disk(&lab, "master0");
    let work = step(&format!("set -e; echo begun; {UNTIL_GO}; seq 5000; echo once >>/root/starts"), "5m");
    let playbook = lab.playbook("full", "master0", &[&work, "name = 'next'\nrun = 'true'"]);
    let run = lab.start_playbook(&playbook, &[]).until(&["line=begun"]);
    // The journal's last block gets room for only part of a line.
    lab.on("master0", "cd /var/lib/upkeel/work; f=$(ls); printf \"%$((4090 - $(stat -c %s $f)))s\\n\" '' >>$f");
    lab.on("master0", &format!("{FILL}; touch /root/filled"));
    lab.wait_on("master0", "[ $(stat -c %Y /run/upkeel/*) -gt $(($(stat -c %Y /root/filled) + 3)) ]");
    lab.on("master0", "mv /root/filled /root/go");

    let ended = run.end().exits(1).has(&["step=work", "outcome=ok", &format!("message={FULL}")]);
    let ended = ended.has(&["step=next", "outcome=failed", &format!("message=cannot start the job: {FULL}")]);
    assert_eq!(output_lines(&ended)[1..], (1..=5000).map(|number| number.to_string()).collect::<Vec<_>>());
    assert_eq!(lab.on("master0", "grep -c ^done /var/lib/upkeel/work/* || true"), "0");

    lab.on("master0", "rm /var/lib/upkeel/filler");
    lab.start_playbook(&playbook, &[]).end().exits(0).lacks(&["step=work"]).has(&["step=next", "outcome=ok"]);
    assert_eq!(lab.on("master0", "cat /root/starts; rm /root/starts"), "once");
    lab.assert_tidy();
    assert_nothing_in_memory(&lab, "master0");
    unmount_small_disk(&lab, "master0");
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_later_run_cancels_a_job_on_a_full_disk() {
    let lab = Lab::shared();
    mount_small_disk(&lab, "worker0");
    let playbook = lab.playbook("full", "worker0", &[&step(POLITE, "5m")]);
    lab.start_playbook(&playbook, &[]).until(&["line=begun"]).signal(Signal::KILL).end();
    lab.on("worker0", FILL);

    let ended = lab.start_playbook(&playbook, &[]).until(&["line=begun"]).interrupt(2).end().exits(130);
    ended.has(&["outcome=cancelled", &format!("message=it stopped on SIGTERM; {FULL}")]);
    assert_eq!(lab.on("worker0", "cat /root/swept; rm /root/swept"), "swept");
    lab.upkeel(&["status"]).exits(0).says(&format!("work was cancelled: it stopped on SIGTERM; {FULL}"));

    lab.on("worker0", "rm /var/lib/upkeel/filler");
    finish(&lab, "full");
    assert_nothing_in_memory(&lab, "worker0");
    unmount_small_disk(&lab, "worker0");
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_flood_of_output_keeps_its_start_and_its_end() {
    const PADDING: usize = 92;
    let lab = Lab::shared();
    let numbers = |from, to| format!("seq {from} {to} | sed 's/$/{}/'", ".".repeat(PADDING));
    let flood = format!(
        "{}; echo 'upkeel[notice]: half way'; {}; exit 3",
        numbers(1, 1_000_000),
        numbers(1_000_001, 2_000_000)
    );
    let run = lab.start_playbook(&lab.playbook("flood", "worker0", &[&step(&flood, "5m")]), &[]);
    let kept = lab.wait_on("worker0", "cd /var/lib/upkeel/jobs/*; test -e result; stat -c %s log");
    let most = if lab.on("worker0", "tail --version").contains("uutils") { 3 << 20 } else { 2 << 20 };
    assert!(kept.parse::<u64>().unwrap() < most + 4096, "the host keeps {kept} bytes");

    let ended = run.end().exits(1).has(&["outcome=failed", "message=it exited with status 3"]);
    let lines = output_lines(&ended);
    let place = |text: &str| lines.iter().position(|line| line.contains(text)).unwrap();
    let number = |line: &String| line.trim_end_matches('.').parse::<usize>().unwrap();
    let (passed, left_out) = (place("the output has passed 1 MiB"), place("188MiB of output is left out here"));
    assert_eq!((place("half way"), left_out), (passed + 1, passed + 2));
    let start: Vec<usize> = lines[..passed].iter().map(number).collect();
    assert_eq!(start, (1..=start.len()).collect::<Vec<_>>());
    // The end begins in the middle of a line.
    let end: Vec<usize> = lines[left_out + 2..].iter().map(number).collect();
    assert_eq!(end, (2_000_001 - end.len()..=2_000_000).collect::<Vec<_>>());
    assert!(start.len() > 10_000 && end.len() > 10_000);

    let endless = step("tr -c x x </dev/zero", "3s");
    let ended = lab.start_playbook(&lab.playbook("flood", "worker0", &[&endless]), &[]).end().exits(1);
    ended.has(&["line=sending SIGTERM"]).has(&["outcome=timed_out", "message=it stopped on SIGTERM"]);
    finish(&lab, "flood");
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_job_runs_once_whatever_befalls_its_unit() {
    let lab = Lab::shared();
    let command = format!("echo once >>/root/starts; for n in 1 2 3 4; do echo round $n; {UNTIL_GO}; done; exit 7");
    let playbook = lab.playbook("restart", "worker0", &[&step(&command, "5m")]);
    let mut run = lab.start_playbook(&playbook, &[]).until(&["line=round 1"]);
    let go_on = |run: Run, line: &str| {
        lab.on("worker0", "touch /root/go");
        run.until(&[line])
    };

    let refusal = lab.try_on("worker0", "systemctl restart 'upkeel-job-*'").unwrap_err();
    assert!(refusal.contains("Operation refused"), "{refusal}");
    lab.on("worker0", "systemctl daemon-reexec");
    run = go_on(run, "line=round 2");

    lab.on("worker0", "kill -KILL $(pgrep -f '^tee -a /run/upkeel-jobs/')");
    lab.wait_on("worker0", "pgrep -f '^tee -a /run/upkeel-jobs/'");
    run = go_on(run, "line=round 3");

    kill_supervisor(&lab);
    run = go_on(run.until(&["line=a new one has taken over"]), "line=round 4");
    lab.on("worker0", "touch /root/go");
    let ended = run.end().exits(1).has(&["outcome=failed", "message=it exited with status 7"]);
    assert_eq!(ended.events(&["event=step_output", "line=round"]).len(), 4);
    assert_eq!(lab.on("worker0", "cat /root/starts; rm /root/starts"), "once");

    // The new supervisor holds the old one's deadline.
    let playbook = lab.playbook("restart", "worker0", &[&step(POLITE, "15s")]);
    lab.start_playbook(&playbook, &[]).until(&["line=begun"]).signal(Signal::KILL).end();
    kill_supervisor(&lab);
    assert_all_gone(&lab);
    lab.upkeel(&["status"]).exits(0).says("work timed out: it stopped on SIGTERM");
    assert_eq!(lab.on("worker0", "cat /root/swept; rm /root/swept"), "swept");
    finish(&lab, "restart");
    assert_nothing_in_memory(&lab, "worker0");
}
