//! Three etcd members, brought back from nothing.

use crate::harness::{lab::Lab, run::Signal};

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
