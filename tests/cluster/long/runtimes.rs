//! A cluster whose runtime and kubelets are set up as other builders leave them.

use crate::harness::lab::{Lab, NEW, OLD};

const OLDER: &str = "v1.32.2";

/// Runs a script that has the functions of `runtime.sh`.
fn arrange(lab: &Lab, host: &str, script: &str) {
    lab.on(host, &[include_str!("../harness/runtime.sh"), script].concat());
}

/// The images that the control plane runs lose the names that its manifests know them by.
fn rename_control_plane(lab: &Lab) {
    arrange(lab, "master0", "rename $(sed -n 's,.*image: registry.k8s.io/,,p' /etc/kubernetes/manifests/*.yaml)");
}

/// HAProxy listens at the API server's port on a second address, and one client stays connected to it.
const BALANCER: &str = r#"ip address add 10.77.0.100/32 dev lo
    printf '%s\n' global 'maxconn 10' 'frontend held' 'bind 10.77.0.100:6443' 'tcp-request inspect-delay 24h' \
        'tcp-request content reject if WAIT_END' >/root/haproxy.cfg
    systemd-run --unit balancer haproxy -db -f /root/haproxy.cfg"#;
const CLIENT: &str = r#"ss -Htln src 10.77.0.100:6443 | grep .
    systemd-run --unit client python3 -c 'import socket; socket.create_connection(("10.77.0.100", 6443)).recv(1)'"#;

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn renamed_images_another_snapshotter_and_the_kubelets_own_files_are_upgraded_and_rolled_back() {
    let native = r#"for node in master0 worker0; do
        printf '[plugins."io.containerd.grpc.v1.cri".containerd]\nsnapshotter = "native"\ndiscard_unpacked_layers = true\n' \
            >>$LAB/nodes/$node/rootfs/etc/containerd/config.toml; done"#;
    let lab = Lab::custom(OLDER, 1, native, "apiServer: {extraArgs: {bind-address: 10.77.0.10}}");
    for host in lab.hosts() {
        let no_overlayfs = r#"sed -i '1a disabled_plugins = ["io.containerd.snapshotter.v1.overlayfs"]' /etc/containerd/config.toml
            systemctl restart containerd"#;
        lab.on(host, no_overlayfs);
        arrange(&lab, host, "discard_layers; import_foreign; drop_in 10-pods.conf 'maxPods: 77'; use_own_config");
    }
    lab.on("master0", BALANCER);
    lab.wait_on("master0", CLIENT);
    lab.kubectl("wait --for=jsonpath={.status.capacity.pods}=77 nodes --all");
    lab.kubectl("wait --for=condition=Ready nodes --all");
    lab.wait_for_control_plane();

    rename_control_plane(&lab);
    lab.upgrade_to(OLD).exits(0).has(&["step=rehearse", "outcome=ok"]);
    lab.assert_at(OLD);
    assert_eq!(lab.get("node worker0")["status"]["capacity"]["pods"], "77");
    lab.on(
        "master0",
        &format!("cd /var/lib/upkeel/backups/before-{OLD}/files/srv; ls kubelet.yaml kubelet.d/10-pods.conf"),
    );
    lab.on("master0", &format!("ctr -n k8s.io images ls | grep 'hub:5000/kube-apiserver:{OLDER} .*pinned=pinned'"));

    arrange(&lab, "worker0", "drop_in 10-pods.conf 'maxPods: 88'");
    lab.start_agreed(&["rollback"]).end().exits(3).has(&["check=edited-since", "message=/srv/kubelet.d/10-pods.conf"]);
    lab.start_agreed(&["rollback", "--allow", "edited-since"]).end().exits(0).lacks(&["check=old-images"]);
    lab.assert_at(OLDER);
    assert_eq!(lab.get("node worker0")["status"]["capacity"]["pods"], "77");

    // This hop brings another etcd tag, so nothing that is pushed has the name of the etcd that runs.
    rename_control_plane(&lab);
    lab.upgrade_to(NEW).exits(0);
    lab.assert_at(NEW);
    lab.start_agreed(&["rollback", "--restore-etcd"]).end().exits(0).lacks(&["check=old-images"]);
    lab.assert_at(OLDER);
    lab.on("master0", "systemctl is-active client");
}
