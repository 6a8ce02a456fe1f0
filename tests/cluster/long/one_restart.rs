//! A control plane's one restart, where a program fails or the endpoint is a floating address.

use crate::harness::{
    chapter::judged,
    lab::{KEEPALIVED, Lab, OLD, QUICK, release},
};

/// kubeadm's own preflight and the plan's checks ask the kubelet too, so only its service is kept from starting.
const ONLY_THE_OLD_KUBELET: &str = r#"mkdir -p /etc/systemd/system/kubelet.service.d
    printf '[Service]\nExecStartPre=sh -c "kubelet --version | grep v1.32"\n' >/etc/systemd/system/kubelet.service.d/x.conf"#;

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_crash_of_any_of_the_five_programs_puts_all_back() {
    let lab = Lab::fresh(1, 0);
    let state = || {
        let files = "cat /etc/kubernetes/manifests/* /etc/kubernetes/kubelet.conf /var/lib/kubelet/config.yaml";
        lab.on("master0", &format!("{files}; /proc/$(pgrep -x kubelet)/exe --version; kubectl get --raw /version"))
    };
    let (before, bundle) = (state(), lab.bundle_with(&[("patches/.keep", "")]));
    let fails = |cause: &str| {
        let run = lab.start_upgrade(&bundle, &[]).end().exits(1).says(cause);
        run.says("the previous control plane is back, and is serving");
        assert_eq!(state(), before);
    };
    lab.kubectl("create configmap kept");
    for component in ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"] {
        let flag = r#"[{"op": "add", "path": "/spec/containers/0/command/-", "value": "--no-such-flag"}]"#;
        let patch = lab.write(&format!("bundle/patches/{component}+json.json"), flag);
        fails(&format!("the new {component} keeps crashing"));
        std::fs::remove_file(patch).unwrap();
    }
    lab.on("master0", ONLY_THE_OLD_KUBELET);
    fails("the new kubelet does not stay up");
    lab.on("master0", "rm /etc/systemd/system/kubelet.service.d/x.conf");
    lab.start_upgrade(&bundle, &[]).end().exits(0);
    lab.assert_upgraded();
    lab.get("configmap kept");
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn keepalived_hands_its_address_over_first_in_an_upgrade_and_a_renewal() {
    let lab = Lab::booted_with(&[KEEPALIVED, QUICK], OLD, 3, 1);
    // With the same priority, the two often take the address at once.
    lab.on(
        "master2",
        "sed -i 's/priority 100/priority 101/' /etc/keepalived/keepalived.conf; systemctl reload keepalived",
    );
    let counts = judged(&lab, |_| {
        let handed_over = ["host=master0", "activity=handing 10.77.0.100:6443 over"];
        lab.start_agreed(&["certs", "renew"]).end().exits(0).has(&handed_over);
        lab.wait_on("master0", "ip address | grep 10.77.0.100");
        let run = lab.start_upgrade(&release(), &[]).until(&["host=master0", "line=are equal, skipping upgrade"]);
        // A move of the address would break kubeadm's connection from here on.
        lab.on("master0", "ip address | grep 10.77.0.100");
        for host in ["master1", "master2"] {
            assert_eq!(lab.on(host, "ss -Htn state established src 10.77.0.100"), "", "{host}");
        }
        run.end().exits(0).has(&handed_over).lacks(&["line=no other control plane"])
    });
    lab.masters.iter().for_each(|host| drop(lab.on(host, "systemctl is-active keepalived")));
    // A client that is left behind by one of the four moves loses five seconds.
    assert!(counts.api_away_seconds < 5.0);
}
