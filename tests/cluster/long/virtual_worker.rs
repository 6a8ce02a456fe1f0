//! What a container cannot show: cgroup v2 with the systemd driver, a real reboot, and a power cut that loses data.

use crate::harness::{
    jobs::{POLITE, STUBBORN, assert_all_gone, kill_supervisor, step},
    lab::{Lab, NEW, OLD, project, release},
    run::Signal,
};

const BOOT: &str = "cat /proc/sys/kernel/random/boot_id";
const DRIVER: &str = "grep 'cgroupDriver: systemd' /var/lib/kubelet/config.yaml";

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_worker_with_its_own_kernel_is_signalled_cut_off_upgraded_and_rebooted() {
    let mut lab = Lab::fresh(1, 0);
    lab.control(&["virtual", "worker0", OLD]);
    lab.workers.push("worker0".into());
    lab.inventory("");
    lab.kubectl("taint node master0 node-role.kubernetes.io/control-plane-");
    assert_eq!(lab.on("worker0", "stat -fc %T /sys/fs/cgroup"), "cgroup2fs");
    lab.on("worker0", &format!("{DRIVER}; grep kubepods.slice /proc/$(pgrep -x kube-proxy)/cgroup"));

    // Only master0 has checks ignored. It is a container, and its kubeadm gives a Job 15 s, which is too few under emulation.
    lab.shell(r#"sed -i "s/'SystemVerification'/&, 'CreateJob'/" lab.toml"#);
    lab.start_upgrade(&release(), &["--limit", "master0"]).end().exits(0);
    lab.shell("sed -i /ignore_preflight_errors/d lab.toml");

    lab.kubectl(&format!("apply -f {}", project("tests/lab/workload.yaml")));
    lab.kubectl("rollout status deployment web");
    lab.assert_the_sealed_kubelet_is_harmless("worker0", || lab.start_rehearsed_upgrade(&release(), &[]));
    let tried = lab.upkeel(&["rehearse", "--to", NEW, "--bundle", &release()]).says("v1.33.4 started");
    assert!(!tried.stdout.contains("rehearsal=kubelet"), "{}", tried.stdout);
    kubeadm_is_frozen_and_ended(&lab);
    power_is_cut(&lab);
    lab.start_upgrade(&release(), &[]).end().exits(0).has(&["stage=probe-end", "outcome=ok"]);
    lab.assert_upgraded();
    lab.on("worker0", DRIVER);

    let before = lab.on("worker0", BOOT);
    lab.start_playbook(&project("playbooks/rolling-reboot.toml"), &["--limit", "worker0"]).end().exits(0);
    assert_ne!(lab.on("worker0", BOOT), before);
    lab.assert_upgraded();
    lab.upkeel(&["probe"]).exits(0);

    jobs_are_stopped(&lab);
}

fn jobs_are_stopped(lab: &Lab) {
    let start = |command: &str, timeout| {
        lab.start_playbook(&lab.playbook("slow", "worker0", &[&step(command, timeout)]), &["--restart"])
    };
    start(STUBBORN, "5s").end().exits(1).has(&["outcome=timed_out", "message=was ended with SIGKILL"]);
    assert_all_gone(lab);

    // A new supervisor finds the unit's processes, with upkeel dead.
    start(&POLITE.replace("sleep 1; ", ""), "40s").until(&["line=begun"]).signal(Signal::KILL).end();
    kill_supervisor(lab);
    assert_all_gone(lab);
    assert_eq!(lab.on("worker0", "cat /root/swept"), "swept");
    start("true", "1m").end().exits(0);
}

fn kubeadm_is_frozen_and_ended(lab: &Lab) {
    // The kubelet keeps its connection, and kubeadm waits for one.
    let rule = "ip daddr 10.77.0.1 tcp dport 6443 tcp flags syn drop";
    let chain = "add chain ip hole out { type filter hook output priority 0; }";
    lab.on("worker0", &format!("nft 'add table ip hole; {chain}; add rule ip hole out {rule}'"));
    let run = lab.start_upgrade(&release(), &[]).until(&["host=worker0", "line=Reading configuration from"]);
    let run = run.interrupt(2).end().exits(130).has(&["line=froze kubeadm"]);
    run.has(&["step=kubeadm-node", "message=kubeadm was stopped before it moved any manifest"]);
    lab.on("worker0", "! pgrep -x kubeadm");
    lab.on("worker0", "nft delete table ip hole");
}

/// First after kubeadm has written the kubelet's configuration and before that is synced, and then in the kubelet's swap.
fn power_is_cut(lab: &Lab) {
    let slow_disk = r#"case "$*" in "/etc/kubernetes "*) touch /run/syncing; sleep 900 ;; esac"#;
    lab.on(
        "worker0",
        &format!("cd /usr/local/bin; echo '{slow_disk}; exec /usr/bin/sync \"$@\"' >sync; chmod +x sync"),
    );
    let run = lab.start_upgrade(&release(), &[]).until(&["host=worker0", "step=kubeadm-node"]);
    lab.wait_on("worker0", "test -e /run/syncing; rm /usr/local/bin/sync; /usr/bin/sync /usr/local/bin");
    lab.control(&["reset", "worker0"]);
    run.end().exits(1).says("worker0: kubeadm-node failed: the host rebooted while it ran");
    assert_eq!(lab.on("worker0", "stat -c %s /var/lib/kubelet/config.yaml"), "0", "the cut lost nothing");

    let run = lab.start_upgrade(&release(), &[]).until(&["host=worker0", "line=restarting the kubelet"]);
    lab.control(&["reset", "worker0"]);
    let run = run.end().exits(1).says("/var/lib/kubelet/config.yaml was empty, and was put back");
    run.says("worker0: kubelet failed: the host rebooted while it ran");
    // What was recorded as done has lasted.
    lab.on("worker0", &format!("{DRIVER}; kubeadm version -o short | grep {NEW}"));
}
