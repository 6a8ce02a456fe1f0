//! The way back is of the upgrade that the admin means, is fresh, and loses no later edit.

use crate::harness::lab::{Lab, OLD, home, release};

const OLDER: &str = "v1.32.2";

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_rollback_undoes_the_upgrade_that_is_meant_and_nothing_else() {
    let lab = Lab::custom(OLDER, 0, "", "");
    let patch = format!("{}/release/{OLD}", home().display());
    let upgrade =
        |more: &[&str]| lab.start_agreed(&[&["upgrade", "--to", OLD, "--bundle", &patch], more].concat()).end();
    let backup = format!("/var/lib/upkeel/backups/before-{OLD}/etcd.db");

    // The first try ends before kubeadm has moved anything.
    upgrade(&["--skip-rehearsal", "--timeout", "kubeadm-apply=1s"]).exits(1).has(&["step=backup", "outcome=ok"]);
    lab.kubectl("create configmap between-the-tries");
    upgrade(&["--no-drain"])
        .exits(0)
        .says("no host is drained")
        .was_rehearsed_and_probed()
        .says("1 restart of its pods");
    lab.on("master0", &format!("grep -qa /configmaps/default/between-the-tries {backup}"));

    let edit = "kubectl -n kube-system get cm coredns -o yaml | sed 's/^    \\.:53 {/    # a later edit\\n&/' | kubectl replace -f -";
    lab.on("master0", edit);
    // A file where its folder should be fails the next upgrade's push.
    lab.on("master0", "mkdir -p /var/lib/upkeel/stage; touch /var/lib/upkeel/stage/upgrade-v1.33.4");
    lab.start_upgrade(&release(), &[]).end().exits(1).has(&["step=push", "outcome=failed"]);

    let before = lab.fingerprint();
    let rollback = |more: &[&str]| lab.start_agreed(&[&["rollback"], more].concat()).end();
    rollback(&[]).exits(3).has(&["check=way-back", "message=an upgrade to v1.33.4", "fix=--to v1.32.2"]);
    rollback(&["--to", OLD]).exits(3).says("leads to v1.32.2, not to v1.32.3");
    assert_eq!(lab.fingerprint(), before);

    rollback(&["--to", OLDER]).exits(0).has(&["severity=warning", "message=ConfigMap kube-system/coredns"]);
    lab.assert_at(OLDER);
    assert!(lab.kubectl("-n kube-system get cm coredns -o yaml").contains("# a later edit"));
}
