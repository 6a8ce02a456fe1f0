//! Clusters that other tools built, from the import through an upgrade to its rollback.

use serde_json::Value;

use crate::harness::{
    flavours::{Flavour, assert_services_work, kubesprays_own, sealos_own},
    history::History,
    lab::{Lab, NEW, OLD},
    state::items,
};

const OLDER: &str = "v1.32.2";

/// Upgrades a Kubespray cluster, which must stay as Kubespray made it. Gives what a rollback must return to.
fn upgrade_kubespray(lab: &Lab, version: &str) -> Vec<String> {
    let own = kubesprays_own(lab);
    assert!(own.iter().all(|part| !part.contains("10.77.0.10:6443") && !part.contains("clusterinfo")), "{own:#?}");
    let before = lab.way_back();
    lab.upgrade_to(version).exits(0).was_rehearsed_and_probed();
    lab.assert_at(version);
    assert_eq!(kubesprays_own(lab), own);
    assert_services_work(lab, "10.233.0.3");
    before
}

/// External etcd is never restored, so only a patch upgrade can be undone once it has finished.
#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn kubespray_through_a_patch_upgrade_and_back() {
    let lab = Lab::flavoured(Flavour::Kubespray, OLDER, 1, 1);
    let own = kubesprays_own(&lab);
    let history = History::record();
    let before = upgrade_kubespray(&lab, OLD);

    lab.start_agreed(&["rollback"]).end().exits(0);
    lab.assert_at(OLDER);
    assert_eq!(lab.way_back(), before);
    assert_eq!(kubesprays_own(&lab), own);
    assert_services_work(&lab, "10.233.0.3");
    history.assert_budget_kept();
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn kubespray_with_three_control_planes_outlives_the_first() {
    let lab = Lab::flavoured(Flavour::Kubespray, OLD, 3, 1);
    upgrade_kubespray(&lab, NEW);
    lab.start_agreed(&["rollback"]).end().exits(3).has(&["check=external-etcd"]);

    // controlPlaneEndpoint is master0. A kube-proxy that had been pointed at it would never learn of this Service.
    lab.on("master0", "mv /etc/kubernetes/manifests/kube-apiserver.yaml /root");
    lab.wait_on("master0", "! pgrep -x kube-apiserver");
    lab.kubectl("expose deployment web --name later --port 80 --target-port 8080 --cluster-ip 10.233.0.80");
    lab.wait_on("worker0", "curl -fsS -m 5 http://10.233.0.80");
}

fn images(lab: &Lab, host: &str) -> Vec<String> {
    let names = lab.on(host, "ctr -n k8s.io images ls -q");
    names.lines().filter(|name| !name.starts_with("sha256:")).map(String::from).collect()
}

/// The digests of the images that the control plane's containers were made from.
fn running_images(lab: &Lab) -> Vec<String> {
    let digest =
        |pod: &Value| Some(pod["status"]["containerStatuses"][0]["imageID"].as_str()?.rsplit_once(':')?.1.to_owned());
    items(&lab.get("-n kube-system pods -l tier=control-plane")).iter().map(|pod| digest(pod).unwrap()).collect()
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn sealos_with_three_control_planes_there_and_back() {
    let lab = Lab::flavoured(Flavour::Sealos, OLD, 3, 1);
    for host in lab.hosts() {
        let images = images(&lab, host);
        assert!(
            images.iter().all(|name| name.starts_with("sealos.hub:5000/") || name.contains("busybox")),
            "{images:?}"
        );
    }
    lab.shell(
        "openssl x509 -checkend $((99 * 365 * 86400)) <$LAB/nodes/master0/rootfs/etc/kubernetes/pki/apiserver.crt",
    );
    let own = sealos_own(&lab);
    let old_images = running_images(&lab);
    let served = lab.served_certificate("master0");
    let before = lab.way_back();
    let history = History::record();

    lab.upgrade_to(NEW).exits(0).was_rehearsed_and_probed();
    lab.assert_upgraded();
    assert_eq!(sealos_own(&lab), own);
    assert_eq!(lab.served_certificate("master0"), served);
    assert_services_work(&lab, "10.96.0.10");
    history.assert_budget_kept();
    lab.kubectl("create configmap later");

    lab.start_agreed(&["rollback", "--restore-etcd"]).end().exits(0);
    lab.assert_at(OLD);
    assert_eq!(lab.way_back(), before);
    assert_eq!(sealos_own(&lab), own);
    assert!(!lab.kubectl("get configmaps -o name").contains("later"));
    assert_eq!(running_images(&lab), old_images);
    assert_services_work(&lab, "10.96.0.10");
}
