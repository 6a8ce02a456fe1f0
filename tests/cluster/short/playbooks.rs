//! `run` and `exec`, with each kind of step that a playbook can add.

use std::process::Command;

use crate::harness::lab::{Lab, attempt};

const AWKWARD: &str = "a b'; touch /root/pasted; '$(id)";

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn every_kind_of_step_runs_and_values_stay_text() {
    let lab = Lab::shared();
    lab.write("motd", "hello");
    lab.write("map.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: applied}, data: {a: b}}");
    let steps = [
        "uses = 'confirm'\nmessage = 'Go on?'",
        "uses = 'copy'\nfrom = 'motd'\nto = \"/root/new folder/it's\"\nmode = '0640'",
        "run = 'printf %s \"$UPKEEL_CLUSTER/$UPKEEL_HOST/$UPKEEL_ROLE\" >/root/values; echo token: hush-hush'",
        "uses = 'wait'\nuntil = 'echo >>/root/tries; [ $(wc -l </root/tries) -eq 3 ]'",
        "uses = 'apply'\npath = 'map.yaml'",
        "uses = 'wait'\nname = 'web'\nrollout = 'default/deployment/web'",
        "uses = 'local'\ncommand = 'printf %s \"$UPKEEL_CLUSTER/$UPKEEL_NODE\" >local'",
    ];
    lab.inventory(&format!("name = \"{AWKWARD}\""));
    let run = lab
        .start_playbook(&lab.playbook("kinds", "workers", &steps), &[])
        .end()
        .exits(0)
        .has(&["line=token: [redacted]"]);
    assert!(attempt(Command::new("grep").arg("-r").arg("hush-hush").arg(&run.laptop)).is_err());
    assert_eq!(lab.on("worker0", "stat -c %a /root/new*/it*; cat /root/new*/it*"), "640\nhello");
    assert_eq!(
        lab.on("worker0", "cat /root/values; wc -l </root/tries; test ! -e /root/pasted"),
        format!("{AWKWARD}/worker0/worker3")
    );
    assert_eq!(std::fs::read_to_string(lab.scratch.path().join("local")).unwrap(), format!("{AWKWARD}/worker0"));
    assert_eq!(lab.get("configmap applied")["data"]["a"], "b");
    lab.assert_tidy();
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_command_on_the_laptop_is_stopped_gracefully_too() {
    let lab = Lab::shared();
    let run = |command: &str| {
        let step = format!("uses = 'local'\ncommand = \"{command}\"\ntimeout = '1s'\ngrace = '2s'");
        lab.start_playbook(&lab.playbook("local", "worker0", &[&step]), &[]).end()
    };
    run("trap 'echo swept; exit' TERM; sleep 60 & wait").exits(1).has(&["line=swept"]).says("stopped on SIGTERM");
    run("trap '' TERM; sleep 60").exits(1).says("ended with SIGKILL");
    run("true").exits(0);
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn exec_reaches_every_host_and_keeps_arguments_whole() {
    let lab = Lab::shared();
    assert_eq!(
        lab.upkeel(&["exec", "--", "printf", "%s", AWKWARD]).exits(0).stdout,
        format!("master0: {AWKWARD}\nworker0: {AWKWARD}")
    );
    let partly = lab.upkeel(&["exec", "--", "printf '\\033[2J'; [ $UPKEEL_HOST = worker0 ]"]).exits(1);
    partly.says("master0: exec failed: it exited with status 1").says("worker0: \\u{1b}[2J");
    lab.assert_tidy();
}
