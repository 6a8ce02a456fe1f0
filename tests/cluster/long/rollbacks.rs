//! Upgrades that are undone, and then made again.

use crate::harness::{
    history::History,
    lab::{Lab, NEW, OLD, release},
    mirror::Mirror,
    packages::{adopt_by, assert_packaged},
    run::Signal,
};

const OLDER: &str = "v1.32.2";

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_patch_upgrade_with_the_rollback_killed_twice() {
    let lab = Lab::custom(OLDER, 1, "", "");
    let before = lab.way_back();
    lab.start_agreed(&["rollback"]).end().exits(3).says("no control plane has the backup of an upgrade");
    lab.upgrade_to(OLD).exits(0);
    lab.kubectl("create configmap later");
    lab.upkeel(&["rollback"]).exits(2).says("pass --yes");

    let history = History::record();
    let first = lab.start_agreed(&["rollback"]).until(&["host=master0", "line=evicting"]).signal(Signal::KILL).end();
    let second = lab
        .start_agreed(&["rollback"])
        .until(&["line=waiting for the previous kube-apiserver"])
        .signal(Signal::KILL)
        .end();
    let begun = [first, second].map(|run| run.events(&["event=step_started", "step=revert"])).concat();
    let begun: Vec<_> = begun.iter().map(|event| event["stage"].as_str().unwrap()).collect();
    assert_eq!(begun, ["workers", "control-plane-kubelets", "addons", "control-planes"]);
    lab.start_agreed(&["rollback"]).end().exits(0).lacks(&["step=drain"]).says("lab is back at v1.32.2");
    lab.assert_at(OLDER);
    history.assert_budget_kept();
    assert_eq!(lab.way_back(), before);
    lab.get("configmap later");

    let untouched = lab.fingerprint();
    lab.start_agreed(&["rollback", "--restore-etcd"]).end().exits(0).lacks(&["event=step_started"]);
    assert_eq!(lab.fingerprint(), untouched);
    lab.upgrade_to(OLD).exits(0);
    lab.assert_at(OLD);
    lab.on("master0", &format!("grep -qa /configmaps/default/later /var/lib/upkeel/backups/before-{OLD}/etcd.db"));
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_single_node_whose_api_is_down() {
    let lab = Lab::custom(OLDER, 0, "", "");
    let before = lab.way_back();
    lab.upgrade_to(OLD).exits(0).lacks(&["step=drain"]);
    lab.assert_at(OLD);
    lab.on("master0", r"cd /etc/kubernetes; sed '/^    - kube-apiserver$/a\    - --no-such-flag' manifests/kube-apiserver.yaml >x; mv x manifests/kube-apiserver.yaml");
    lab.wait_on("master0", "! pgrep -x kube-apiserver");
    lab.start_agreed(&["rollback"]).end().exits(3).has(&["check=edited-since", "message=kube-apiserver.yaml"]);
    lab.start_agreed(&["rollback", "--allow", "edited-since"]).end().exits(0);
    lab.assert_at(OLDER);
    assert_eq!(lab.way_back(), before);
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn three_control_planes_stopped_after_master0() {
    let lab = Lab::quick(OLD, 3, 1);
    let before = lab.way_back();
    lab.start_upgrade(&release(), &[])
        .until(&["step=kubeadm-apply", "activity=stopping kube-apiserver"])
        .interrupt(1)
        .end()
        .exits(130);
    assert!(lab.kubectl("--server https://10.77.0.10:6443 get --raw /version").contains(NEW));
    lab.kubectl("--server https://10.77.0.10:6443 create configmap later");
    let others =
        || ["master1", "master2", "worker0"].map(|host| lab.on(host, "pgrep -x 'kubelet|etcd|kube-apiserver'"));
    let untouched = others();
    lab.start_agreed(&["rollback"]).end().exits(0).lacks(&["host=worker0", "step=drain"]);
    assert_eq!(others(), untouched);
    lab.assert_at(OLD);
    assert_eq!(lab.way_back(), before);
    lab.start_upgrade(&release(), &[]).end().exits(0);
    lab.assert_upgraded();
    lab.get("configmap later");
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_finished_minor_upgrade_of_packages_with_etcd_restored() {
    let lab = Lab::fresh(1, 1);
    lab.shell(&format!("$PROJECT/tests/lab/packages {OLD} {NEW}"));
    let (mirror, owners) = (Mirror::start("10.77.0.2", false), [("master0", "apt"), ("worker0", "dnf")]);
    owners.iter().for_each(|(host, manager)| drop(lab.on(host, &adopt_by(manager, &mirror))));
    lab.kubectl("create configmap earlier");
    let before = lab.way_back();
    lab.upgrade_to(NEW).exits(0);
    drop(mirror);
    lab.kubectl("create configmap later");
    lab.kubectl("delete configmap earlier");

    let untouched = lab.fingerprint();
    lab.start_agreed(&["rollback"]).end().exits(3).has(&[
        "message=data cannot be kept",
        "fix=--restore-etcd",
        "fix=ConfigMap default/later",
    ]);
    assert_eq!(lab.fingerprint(), untouched);
    let restore = ["rollback", "--restore-etcd"];
    lab.start_agreed(&restore).until(&["step=etcd-stop", "line=stopping kube-apiserver"]).signal(Signal::KILL).end();
    lab.start_agreed(&restore).until(&["step=health", "outcome=ok"]).signal(Signal::KILL).end();
    lab.kubectl("create configmap afterwards");
    lab.upkeel(&["etcd", "snapshot", "--output", "json"]).exits(3).has(&["check=resume", "message=is unfinished"]);
    lab.start_agreed(&restore).end().exits(0).lacks(&["step=etcd-"]);
    lab.assert_at(OLD);
    assert_eq!(lab.way_back(), before);
    assert_eq!(
        lab.kubectl("get configmaps -o name"),
        "configmap/afterwards\nconfigmap/earlier\nconfigmap/kube-root-ca.crt"
    );
    for (host, manager) in owners {
        assert_packaged(&lab, host, manager, OLD);
        lab.on(host, "grep -rh stable:/v1.32/ /etc/apt/sources.list.d /etc/yum.repos.d -s | grep .");
    }
}
