//! What a plan says of edits to kubeadm's objects, by asking the real kubeadm. The long tier upgrades such clusters.

use crate::harness::lab::{Lab, NEW, release};

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_plan_finds_edited_objects_and_what_kubeadm_has_against_coredns() {
    let lab = Lab::shared();
    let plan = || lab.upkeel(&["plan", "--to", NEW, "--bundle", &release()]);
    let clean =
        plan().exits(0).says("DaemonSet kube-system/kube-proxy: spec.template.spec.containers[kube-proxy].image");
    // The lab's own Corefile is the one edit, and the API's defaults are none.
    assert_eq!(clean.stdout.matches("[object-edits]").count(), 1, "{}", clean.stdout);
    clean.says("would undo edits to ConfigMap kube-system/coredns: data.Corefile");

    // That edit has upkeel write CoreDNS, which must not cost it the patch.
    let patched = lab.bundle_with(&[("patches/corednsdeployment.yaml", "metadata: {labels: {team: dns}}")]);
    lab.upkeel(&["plan", "--to", "1.33", "--bundle", &patched])
        .exits(0)
        .says("metadata.labels.team")
        .says("1.33 is taken to mean v1.33.4");

    let corefile =
        |edit: &str| format!("kubectl -n kube-system get cm coredns -o yaml | sed '{edit}' | kubectl replace -f -");
    lab.on("master0", &corefile(r"s/^ *log$/&\n        k8s_gateway example.org/"));
    lab.kubectl("-n kube-system annotate service kube-dns owner=us");
    let blocked = plan();
    lab.inventory("kubeadm.skip_phases = ['addon/coredns']");
    let skipped = plan();
    lab.on("master0", &corefile("/k8s_gateway/d"));
    lab.kubectl("-n kube-system annotate service kube-dns owner-");

    blocked.exits(3).says("--allow coredns=preflight").says("k8s_gateway").says("kube-dns: metadata.annotations.owner");
    skipped.exits(0).says("handled [coredns] kubeadm's check CoreDNSUnsupportedPlugins fails");
}
