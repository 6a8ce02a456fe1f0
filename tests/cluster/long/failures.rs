//! Upgrades that go wrong, and the state that they leave.

use crate::harness::{
    lab::{Lab, release},
    run::with_kubeadms_swap,
};

/// Before any manifest has moved, and during etcd's swap.
#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn kubeadm_is_stopped_only_where_that_is_safe() {
    let lab = Lab::fresh(1, 0);
    let manifests = || lab.on("master0", "cd /etc/kubernetes/manifests; sha256sum *");
    let before = manifests();
    lab.on("gateway", "nft 'add table ip hole; add chain ip hole in { type filter hook input priority 0; }; add rule ip hole in tcp dport 443 drop'");
    lab.on("master0", "echo 10.77.0.1 registry.k8s.io >>/etc/hosts");
    let partial = lab.bundle_without(&["images/kube-apiserver.tar"]);
    let stuck = lab.start_upgrade(&partial, &["--allow", "images", "--timeout", "kubeadm-apply=30s"]).end().exits(1);
    let stuck =
        stuck.has(&["cause=the registry registry.k8s.io did not deliver registry.k8s.io/kube-apiserver:v1.33.4"]);
    stuck.says("master0: kubeadm-apply timed out after 30s while pulling images; kubeadm was stopped before it moved any manifest");
    assert_eq!(manifests(), before);

    let hurried = lab.write("hurried.toml", &with_kubeadms_swap("grace = '1s'"));
    let run = lab
        .start_upgrade(&release(), &["--playbook", &hurried])
        .until(&["line=Moving new manifest to \"/etc/kubernetes/manifests/etcd.yaml\""]);
    run.interrupt(2)
        .end()
        .exits(130)
        .says("an etcd swap is never interrupted")
        .says("kubeadm was ended after its grace of 1s and an overrun for etcd");
    assert!(lab.on("master0", "grep image: /etc/kubernetes/manifests/etcd.yaml").contains("3.5.21"));

    lab.start_upgrade(&release(), &["--allow", "playbook=hurried"]).end().exits(0);
    lab.assert_upgraded();
}

/// The kubelet has deleted every log but the last by the time the step looks.
#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_component_that_backs_off_is_named_while_health_waits() {
    let lab = Lab::fresh(1, 0);
    let script =
        "sed -i 's/^    - kube-scheduler$/&\\n    - --no-such-flag/' /etc/kubernetes/manifests/kube-scheduler.yaml
        until grep -qs no-such-flag /var/log/pods/*/kube-scheduler/2.log; do sleep 0.2; done";
    // This one restarts once and recovers, and its earlier log is gone too.
    lab.on("master0", "pkill -f '^kube-controller-manager '");
    lab.wait_on("master0", "cd /var/log/pods/*/kube-controller-manager && test -s 1.log && rm -f 0.log");
    let steps = [&format!("name = 'break'\nrun = '''{script}'''"), "uses = 'health'\ntimeout = '50s'"];
    lab.start_playbook(&lab.playbook("crash", "control-planes", &steps), &[])
        .end()
        .exits(1)
        .has(&["line=kube-scheduler has crashed: Error: unknown flag: --no-such-flag"])
        .lacks(&["line=kube-controller-manager has crashed"]);
}
