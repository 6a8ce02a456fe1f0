//! Snapshots of one etcd member, and a restore.

use crate::harness::lab::Lab;

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn snapshots_are_pruned_and_only_a_good_one_is_restored() {
    let lab = Lab::shared();
    let snapshot = |name: &str| {
        lab.kubectl(&format!("create configmap {name}"));
        lab.upkeel(&["etcd", "snapshot"]).exits(0);
        lab.on("master0", "ls -t /var/lib/upkeel/backups | head -n 1")
    };
    let [pruned, good, foreign, damaged] = ["one", "two", "three", "four"].map(snapshot);
    let status = lab.upkeel(&["status"]).exits(0).says(&format!("Backup: {good}"));
    assert!(!status.stdout.contains(&pruned), "{}", status.stdout);

    lab.on("master0", &format!("cd /var/lib/upkeel/backups; truncate -s -4096 {damaged}/etcd.db
        sed -i \"s,authority-data: .*,authority-data: $(base64 -w0 /etc/kubernetes/pki/etcd/ca.crt),\" {foreign}/files/etc/kubernetes/kubelet.conf"));
    let (before, restore) =
        (lab.fingerprint(), |name: &str| lab.start_agreed(&["etcd", "restore", "--snapshot", name]).end());
    lab.start_agreed(&["etcd", "restore"]).end().exits(3).has(&["severity=blocker", "message=is damaged"]);
    restore(&foreign).exits(3).says("a cluster with another CA");
    restore(&pruned).exits(3).says("no control plane has an intact snapshot");
    restore("../etcd").exits(2).says("not a path");
    assert_eq!(lab.fingerprint(), before);

    restore(&good).exits(0).has(&["message=Every change since is lost", "message=ConfigMap default/four"]);
    let names = lab.kubectl("get configmaps -o name");
    assert!(names.contains("/two") && !names.contains("/three"), "{names}");
    lab.on("master0", "grep -qa /configmaps/default/four /var/lib/upkeel/replaced/*/member/snap/db");
    lab.assert_healthy();
    lab.assert_tidy();
    lab.kubectl("delete configmap one two");
    lab.on("master0", "rm -r /var/lib/upkeel/backups /var/lib/upkeel/replaced");
}
