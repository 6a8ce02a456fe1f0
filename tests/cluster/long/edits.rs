//! Clusters with edits in all that kubeadm writes, compared whole before and after.

use crate::harness::{
    edits::Edited,
    lab::{Lab, NEW, OLD},
    run::Signal,
};

/// The rehearsal's kubeadm says the same.
const A_COMPONENT_IS_UPGRADED: [&str; 2] = ["step=kubeadm-apply", "line=upgraded successfully"];

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn only_what_was_announced_changes_on_a_plain_cluster() {
    let lab = Lab::fresh(1, 1);
    lab.encrypt_a_secret();
    let edited = Edited::begin(&lab, &[NEW]);
    edited.says(
        "object-edits",
        "Deployment kube-system/coredns: spec.template.spec.containers[coredns].resources.limits.memory",
    );
    edited.says("object-edits", "ConfigMap kube-system/kube-proxy: data.kubeconfig.conf");
    edited.says("newly-applied", "kube-scheduler does not run with yet: --bind-address=0.0.0.0");
    edited.says("newly-applied", "podPidsLimit: 9999");
    // kubeadm goes on without the laptop, and overwrites what it cannot be kept from.
    lab.start_agreed(&edited.command("upgrade"))
        .until(&["step=kubeadm-apply", "line=are equal"])
        .signal(Signal::KILL)
        .end();
    lab.wait_on(
        "master0",
        "kubectl -n kube-system get rolebinding kubeadm:kubelet-config -o yaml | grep bootstrappers",
    );
    edited.upgrade();
    lab.assert_upgraded();
    lab.assert_the_secret_is_readable();

    // The comparison can fail.
    lab.kubectl("-n kube-system set env ds/kube-proxy STRAY=1");
    lab.on("worker0", "echo 'maxPods: 9' >>/var/lib/kubelet/config.yaml");
    assert_eq!(edited.unannounced().len(), 3, "{:#?}", edited.unannounced());
    lab.on("worker0", "sed -i '$d' /var/lib/kubelet/config.yaml");

    lab.start_agreed(&["rollback", "--restore-etcd"]).end().exits(0);
    lab.assert_at(OLD);
    edited.assert_edits_kept();
}

/// Until 1.31 kubeadm can skip no phase.
#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn edits_outlive_two_hops_of_which_the_first_has_an_older_kubeadm() {
    let lab = Lab::at("v1.30.3", 1, 0);
    lab.control(&["build", "v1.31.4"]);
    let edited = Edited::begin(&lab, &["v1.31.4", OLD]);
    lab.start_agreed(&edited.command("upgrade")).until(&A_COMPONENT_IS_UPGRADED).signal(Signal::KILL).end();
    lab.wait_on("master0", "kubectl -n kube-public get rolebinding kubeadm:bootstrap-signer-clusterinfo");
    edited.upgrade();
    lab.assert_at(OLD);
    assert!(!lab.kubectl("-n kube-system get pods -o name").contains("upkeel"));
}
