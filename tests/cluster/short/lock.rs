//! One run at a time, with or without the API.

use crate::harness::{
    lab::{Lab, eventually},
    run::{Run, Signal},
};

const HELD: &str = "name = 'held'\nrun = 'echo begun; until [ -e /root/go ]; do sleep 0.1; done; rm /root/go'";

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_second_run_is_refused_and_a_sleeper_is_fenced_out_with_the_api_down() {
    let lab = Lab::shared();
    lab.on("master0", "nft 'add table ip api; add chain ip api out { type filter hook output priority 0; }; add rule ip api out tcp dport 6443 meta skuid ops reject with tcp reset'");
    lab.upkeel(&["status"]).exits(1).says("The API could not be asked").says("Lock: free");
    let playbook = lab.playbook("locked", "worker0", &[HELD, "run = 'echo $UPKEEL_RUN >>/root/after'"]);
    let first = lab.start_playbook(&playbook, &[]).until(&["line=begun"]);

    let (mut colleague, laptop) = lab.command(&["run", &playbook, "--yes"]);
    colleague.env("USER", "bob");
    Run::spawn((colleague, laptop))
        .end()
        .exits(3)
        .says("locked by alice@")
        .says(&jiff::Timestamp::now().strftime("since %Y-").to_string());
    lab.start_playbook(&playbook, &[]).end().exits(3);
    lab.upkeel(&["status"])
        .says("Lock: held by alice@")
        .says("Job: worker0: held is running")
        .says("run-locked is at locked/held");

    let asleep = first.signal(Signal::STOP);
    eventually(|| lab.try_on("master0", "[ $(($(date +%s) - $(stat -c %Y /run/upkeel/*))) -ge 10 ]"));
    let second = lab.start_playbook(&playbook, &[]).until(&["stage=adopt", "event=step_started"]);
    lab.on("worker0", "touch /root/go");
    let second = second.end().exits(0);
    asleep.signal(Signal::CONT).end().exits(1).says("lost the lock").lacks(&["step=run", "outcome=ok"]);
    assert_eq!(lab.on("worker0", "cat /root/after; rm /root/after"), second.events(&["event=run_started"])[0]["run"]);

    let logs = lab.upkeel(&["logs"]).exits(0);
    assert!(logs.recorded("evidence/master0/missing.txt").contains("the API"));
    assert!(logs.recorded("evidence/master0/manifests/etcd.yaml").contains("--data-dir"));
    assert!(logs.recorded("evidence/master0/kubelet.log").contains("kubelet["));
    lab.on("master0", "nft delete table ip api");
    lab.assert_tidy();
}
