//! What releases past the lab's bring, as far as the lab's own programs can show it.

use crate::harness::lab::Lab;

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_newer_etcd_with_an_http_port_a_blank_setting_and_an_addons_patch() {
    let lab = Lab::fresh(1, 0);
    lab.control(&["build", "v1.34.3"]);
    let newer = lab.shell("cp $LAB/parts/newer/etcd.tar $LAB/nodes/master0/rootfs/root; cat $LAB/parts/newer/version");
    let manifest = "/etc/kubernetes/manifests/etcd.yaml";
    lab.on("master0", &format!("ctr -n k8s.io images import /root/etcd.tar
            kubectl -n kube-system get cm kube-proxy -o yaml | sed 's/ bindAddress: .*/ bindAddress: \"\" # blank/' | kubectl replace -f -
            kubectl -n kube-system annotate daemonset kube-proxy owner=us
            sed 's/etcd:3.5.*/etcd:{newer}-0/; /--listen-client-urls/a\\    - --listen-client-http-urls=https://127.0.0.1:2382' {manifest} >/root/etcd.yaml
            mv /root/etcd.yaml {manifest}"));
    lab.wait_on(
        "master0",
        &format!("kubectl -n kube-system get pod etcd-master0 -o yaml | grep etcd:{newer} && ss -ltn | grep :2382"),
    );
    lab.wait_for_control_plane();
    let sum = |path: &str| lab.on("master0", &format!("sha256sum {path}"));
    let certificate = "/etc/kubernetes/pki/etcd/server.crt";
    let before = (sum(manifest), sum(certificate));

    let bundle = lab.bundle_with(&[("patches/corednsdeployment.yaml", "metadata: {labels: {team: dns}}")]);
    let run = lab.start_rehearsed_upgrade(&bundle, &[]).end().exits(0);
    run.has(&["check=etcd", "message=newer than kubeadm's own"]).lacks(&["check=object-edits", "message=bindAddress"]);
    lab.assert_upgraded();
    assert_eq!(sum(manifest), before.0);
    assert_ne!(sum(certificate), before.1);
    assert_eq!(lab.get("-n kube-system deployment coredns")["metadata"]["labels"]["team"], "dns");
    assert_eq!(lab.get("-n kube-system daemonset kube-proxy")["metadata"]["annotations"]["owner"], "us");
    assert!(lab.kubectl("-n kube-system get cm kube-proxy -o yaml").contains(r#"bindAddress: "0.0.0.0""#));
}
