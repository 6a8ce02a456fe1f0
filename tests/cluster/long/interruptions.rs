//! Each fault must end, after at most one rerun, in a healthy upgraded cluster with nothing left over.

use crate::harness::{
    history::History,
    lab::{Lab, release},
    run::{Ended, Signal, let_it_last},
};

const SWAP: [&str; 1] = ["activity=waiting for the new kube-apiserver"];
const DRAIN: [&str; 3] = ["host=worker0", "step=drain", "line=evicting"];

fn starts(run: &Ended, host: &str, step: &str) -> usize {
    run.events(&["event=step_started", &format!("host={host}"), &format!("step={step}")]).len()
}

/// Each rerun must get through the stage in which the last was killed, and is killed in the next.
#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn killed_in_each_stage_and_the_tunnel_frozen() {
    let lab = Lab::fresh(3, 2);
    let bundle =
        lab.bundle_with(&[("manifests/map.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: applied}}")]);
    let (history, mut backups) = (History::record(), vec![]);
    let moments: [&[&str]; 8] = [
        &["message=checking"],
        &["step=push", "activity=sending kubelet"],
        &["step=backup", "line=taking an etcd snapshot"],
        &SWAP,
        &["host=master1", "activity=rendering the manifests"],
        &["host=master1", "step=kubelet", "event=step_started"],
        &["step=manifests", "event=step_started"],
        &DRAIN,
    ];
    for moment in moments {
        lab.start_upgrade(&bundle, &[]).until(moment).signal(Signal::KILL).end();
        // Until an API server moves, each run takes the backup afresh.
        if moment == SWAP || !backups.is_empty() {
            backups.push(lab.on("master0", "sha256sum /var/lib/upkeel/backups/before-*[0-9]/etcd.db"));
        }
    }

    // A new run's tunnel goes through master0.
    let run = lab.start_upgrade(&bundle, &[]).until(&["host=worker1", "step=drain", "line=evicting"]);
    lab.control(&["freeze", "master0"]);
    let_it_last(60);
    lab.control(&["thaw", "master0"]);
    let run = run.until(&["step=verify", "event=step_started"]).signal(Signal::KILL).end();
    assert!(run.recorded("trace.log").contains("API request failed host=\"master0\""));

    lab.start_upgrade(&bundle, &[]).until(&["step=clean-up", "event=step_started"]).signal(Signal::KILL).end();
    lab.start_upgrade(&bundle, &[]).end().exits(0).lacks(&["step=drain"]);
    lab.assert_upgraded();
    history.assert_as_promised(&lab, 1);
    lab.get("configmap applied");
    assert!(backups.len() == 5 && backups.iter().all(|sum| *sum == backups[0]), "{backups:?}");
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn ssh_cut_and_suspended_and_one_ctrl_c_in_a_swap_and_in_a_drain() {
    let lab = Lab::fresh(1, 2);
    let run = lab.start_upgrade(&release(), &[]).until(&["activity=rendering the manifests"]);
    lab.control(&["cut", "master0"]);
    let_it_last(60);
    lab.control(&["mend", "master0"]);
    let run = run.until(&["message=master0: connected again"]).until(&SWAP).interrupt(1).end().exits(130);
    run.assert_log_is_whole(&lab, "master0", "kubeadm-apply");
    run.has(&["step=kubeadm-apply", "outcome=ok"])
        .has(&["step=health", "outcome=ok"])
        .lacks(&["host=worker", "step=drain"]);
    // sshd gives up on a sleeping laptop, as it would after a closed lid.
    let run = lab.start_upgrade(&release(), &["--timeout", "drain=2m"]).until(&DRAIN).signal(Signal::STOP);
    let_it_last(180);
    lab.hosts().for_each(|host| drop(lab.on(host, "pkill -f '^sshd: ops'")));
    let run = run.signal(Signal::CONT).until(&["host=worker1", "step=drain", "line=evicting"]);
    let run = run.interrupt(1).end().exits(130);
    assert_eq!(starts(&run, "worker0", "drain"), 1);
    let run = run.has(&["host=worker0", "step=kubeadm-node", "activity=sign of life"]).lacks(&["step=kubeadm-apply"]);
    run.has(&["host=worker1", "step=ready", "outcome=ok"]).lacks(&["step=verify"]);

    lab.start_upgrade(&release(), &[]).end().exits(0).lacks(&["step=drain"]);
    lab.assert_upgraded();
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn two_ctrl_c_in_a_swap_and_in_a_drain_and_then_a_worker_reboots() {
    let lab = Lab::fresh(1, 1);
    let run = lab.start_upgrade(&release(), &[]).until(&SWAP).interrupt(2).end().exits(130);
    run.has(&["step=kubeadm-apply", "outcome=cancelled", "message=the new control plane is running"])
        .lacks(&["step=health"]);

    let run = lab.start_upgrade(&release(), &[]).until(&DRAIN).interrupt(2).end().exits(130);
    run.has(&["step=drain", "outcome=cancelled", "message=not left cordoned"]).lacks(&["step=kubeadm-node"]);
    assert!(!lab.is_cordoned("worker0"));

    let run = lab.start_upgrade(&release(), &[]).until(&["host=worker0", "line=restarting the kubelet"]);
    lab.control(&["reset", "worker0"]);
    run.end().exits(1).says("worker0: kubelet failed: the host rebooted while it ran");
    lab.start_upgrade(&release(), &[]).end().exits(0).lacks(&["host=master0", "step=drain"]);
    lab.assert_upgraded();
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_shutdown_under_a_command_is_no_success() {
    let lab = Lab::machines(2);
    let step = |name: &str, command: &str| format!("name = '{name}'\nrun = \"echo {name} >>/root/starts; {command}\"");
    let second = step("second", "trap 'exit 0' TERM; echo begun; until test -e /root/go; do sleep 0.1; done");
    let playbook = lab.playbook("three", "workers", &[&step("first", "true"), &second, &step("third", "true")]);
    let (host, run) = (&lab.workers[0], lab.start_playbook(&playbook, &[]).until(&["line=begun"]));
    lab.on(host, "touch /run/before; systemd-run --on-active=1 --timer-property=AccuracySec=10ms systemctl reboot");
    run.end().exits(1).has(&["step=second", "outcome=failed"]);
    lab.wait_on(host, "test ! -e /run/before && systemctl is-active multi-user.target");
    lab.on(host, "touch /root/go");
    lab.start_playbook(&playbook, &[]).end().exits(0);
    assert_eq!(lab.on(host, "xargs </root/starts"), "first second second third");
}
