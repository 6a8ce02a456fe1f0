//! Restores after things have gone badly wrong.

use crate::{
    harness::{
        lab::{Lab, home},
        manual::blocks,
        run::Signal,
    },
    short::ssh::configure,
};

fn from_the_manual(heading: &str) -> String {
    blocks("rollback.md", heading, "sh").concat()
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn one_given_up_and_one_from_the_laptops_copy() {
    let lab = Lab::fresh(1, 0);
    lab.inventory(&format!("backup.recipient = '{}'", lab.shell("age-keygen -o key.txt; age-keygen -y key.txt")));
    let laptop = lab.upkeel(&["etcd", "snapshot"]).exits(0).laptop;
    lab.kubectl("create configmap later");

    let restore = || lab.start_agreed(&["etcd", "restore"]);
    restore().until(&["step=etcd-stop", "line=stopping kube-"]).signal(Signal::KILL).end();
    lab.wait_on("master0", "grep -x phase=stopped /var/lib/upkeel/restore/record");
    lab.wait_on("master0", "! systemctl is-active 'upkeel-job-*'");
    let blocked = lab.upkeel(&["etcd", "snapshot", "--output", "json"]).exits(3).says("is unfinished");
    blocked.has(&["event=run_finished", "next=upkeel etcd restore ", "next=lab.toml"]);
    lab.on("master0", &from_the_manual("If a restore is interrupted"));
    lab.wait_for_control_plane();
    lab.get("configmap later");
    lab.upkeel(&["etcd", "snapshot"]).exits(0);
    lab.assert_tidy();

    lab.on("master0", "cd /var/lib/upkeel; rm -r backups; mkdir -p replaced/2001 replaced/2002 replaced/2003");
    restore().end().exits(3).says("no control plane has a backup");
    let (home, laptop) = (home().display().to_string(), laptop.display());
    lab.shell(&format!(
        "ssh() {{ shift; command ssh -F /dev/null -i {home}/id_ed25519 -o UserKnownHostsFile={home}/known_hosts ops@10.77.0.10 \"$@\"; }}
        cp {laptop}/upkeel/backups/*/master0/*.tar.age COPY.tar.age\n{}",
        from_the_manual("If the control planes have lost their backups")
    ));
    restore().end().exits(0);
    assert!(!lab.kubectl("get configmaps").contains("later"));
    assert_eq!(lab.on("master0", "cd /var/lib/upkeel/replaced; echo 200*"), "2002 2003");
    lab.on("master0", "grep -qa /configmaps/default/later /var/lib/upkeel/replaced/*/member/snap/db");
    lab.assert_tidy();
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn every_members_data_destroyed() {
    let lab = Lab::fresh(3, 1);
    lab.encrypt_a_secret();
    lab.upkeel(&["etcd", "snapshot"]).exits(0);
    lab.kubectl("create configmap later");
    lab.masters.iter().for_each(|host| drop(lab.on(host, "rm -rf /var/lib/etcd/*; pkill -KILL -x etcd")));
    lab.wait_on("master0", "! kubectl --request-timeout=3s get secret canary");

    // A kubelet that has not reached the API since it started stops no pod.
    lab.on("master2", "systemctl restart kubelet");

    let restore = || lab.start_agreed(&["etcd", "restore"]);
    let files = || {
        lab.masters.iter().map(|host| lab.on(host, "find /etc/kubernetes -type f -printf '%p %T@\\n' | sort; ls /var/lib/upkeel; ls /var/lib/etcd | grep -vx member || true")).collect::<Vec<_>>()
    };
    let snapshot = "$(echo /var/lib/upkeel/backups/*/etcd.db)";
    lab.on("master1", &format!("cp {snapshot} /root/intact"));
    lab.masters
        .iter()
        .for_each(|host| drop(lab.on(host, &format!("printf rot | dd of={snapshot} bs=1 seek=99999 conv=notrunc"))));
    let before = files();
    restore().end().exits(3).has(&["check=snapshot", "severity=blocker", "message=is damaged"]);
    assert_eq!(files(), before);

    lab.on("master1", &format!("cp /root/intact {snapshot}; echo >>/etc/kubernetes/enc/enc.yaml"));
    restore().end().exits(3).has(&["check=snapshot-fit", "message=encrypted with keys from"]);
    lab.on("master1", "truncate -s -1 /etc/kubernetes/enc/enc.yaml");

    // One Ctrl-C does not leave the control plane stopped.
    let run = restore()
        .until(&["step=etcd-stop", "line=stopping kube-"])
        .interrupt(1)
        .until(&["step=etcd-replace", "event=step_started"]);
    run.signal(Signal::KILL)
        .end()
        .has(&["fix=the copy on master1 is intact"])
        .has(&["message=the cluster returns to 20"]);
    restore().end().exits(0);
    lab.assert_the_secret_is_readable();
    assert!(!lab.kubectl("get configmaps").contains("later"));
    lab.kubectl("scale deployment web --replicas=4");
    lab.assert_healthy();
    lab.assert_tidy();
}

/// The snapshot arrives faster than it can be passed on, and both of its legs share the connection to the jump host.
#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_large_snapshot_through_a_jump_host_to_a_slow_receiver() {
    let lab = Lab::fresh(2, 0);
    let ballast = lab.write("ballast", "");
    for number in 0..40 {
        lab.shell(&format!("head -c 700000 /dev/urandom >{ballast}"));
        lab.kubectl(&format!("create secret generic ballast{number} --from-file {ballast}"));
    }
    configure(&lab, "Host master*\nProxyJump gateway");
    lab.upkeel(&["etcd", "snapshot"]).exits(0);
    lab.kubectl("create configmap later");

    // Each control plane sends faster than it receives and, as on a real network, a few packets at a time.
    for host in &lab.masters {
        lab.on(host, "tc qdisc add dev eth0 root tbf rate 100mbit burst 4kb latency 100ms");
        lab.shell(&format!("tc -n lab-gateway qdisc add dev {host} root tbf rate 20mbit burst 32kb latency 100ms"));
    }
    let restored = lab.start_agreed(&["etcd", "restore"]).end().exits(0);
    restored.has(&["activity=copying the snapshot from"]).lacks(&["message=the SSH connection was lost"]);
    assert!(!lab.kubectl("get configmaps").contains("later"));
    lab.get("secret ballast39");
    lab.assert_tidy();
}
