//! Finding images in the container runtime, the kubelet's configuration and the API server's connections.

use crate::harness::{
    lab::{Lab, NEW, OLD, project, release},
    run::Ended,
};

/// Runs a script that has the functions of `runtime.sh`.
fn arrange(lab: &Lab, host: &str, script: &str) {
    lab.on(host, &[include_str!("../harness/runtime.sh"), script].concat());
}

/// Imports the archives of the old release that match, and the workload's image.
fn import_again(lab: &Lab, host: &str, pattern: &str) {
    lab.shell(&format!(
        "for file in $LAB/release/{OLD}/images/{pattern}.tar $LAB/parts/busybox.tar; do
            $PROJECT/tests/lab/lab exec {host} ctr -n k8s.io images import - <$file
        done"
    ));
}

/// Plans an upgrade, and removes what the plan staged.
fn plan(lab: &Lab, bundle: &str) -> Ended {
    let ended = lab.upkeel(&["plan", "--to", NEW, "--bundle", bundle]);
    lab.on("master0", "rm -rf /var/lib/upkeel/stage");
    ended
}

/// A script that has the prelude and the host's library of this name.
fn with_library(name: &str, script: &str) -> String {
    let mut files: Vec<_> =
        std::fs::read_dir(project("src/host/sh/prelude")).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files.push(project(&format!("src/host/sh/{name}.sh")).into());
    files.iter().map(|file| std::fs::read_to_string(file).unwrap()).chain([script.to_owned()]).collect()
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_snapshot_is_taken_with_the_image_that_etcd_runs() {
    let lab = Lab::shared();
    let id = lab.get("-n kube-system pod etcd-master0")["status"]["containerStatuses"][0]["imageID"].clone();
    let snapshot = || {
        lab.upkeel(&["etcd", "snapshot"]).exits(0);
        let record = lab.on("master0", "cd /var/lib/upkeel; cat backups/snapshot-*/images; rm -r backups");
        assert!(record.contains(&format!("etcd {} registry.k8s.io/etcd:3.5.16-0", id.as_str().unwrap())), "{record}");
    };
    arrange(&lab, "master0", "rm -rf /var/lib/upkeel/backups; rename etcd:3.5.16-0");
    snapshot();
    lab.on("master0", "ctr -n k8s.io images rm sealos.hub:5000/etcd:3.5.16-0");
    snapshot();
    import_again(&lab, "master0", "etcd");
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn another_platforms_image_does_not_hide_the_others() {
    let lab = Lab::shared();
    arrange(&lab, "worker0", "import_foreign; ! ctr -n k8s.io images check");
    let plan = plan(&lab, &lab.bundle_without(&["images/pause.tar"]));
    lab.on("worker0", "ctr -n k8s.io images rm lab.local/arm:1");
    plan.exits(0);
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn an_image_without_its_layers_counts_only_if_it_is_unpacked() {
    let lab = Lab::shared();
    arrange(&lab, "worker0", "discard_layers; ctr -n k8s.io images check | grep 'pause.* incomplete'");
    let plan = plan(&lab, &lab.bundle_without(&["images/pause.tar"]));

    // All but its layers are JSON.
    lab.shell(&format!(
        "echo holed >file; $PROJECT/tests/lab/oci_image.py whole.tar lab.local/holed:1 $LAB/base file:/file
        mkdir x; tar -C x -xf whole.tar; rm $(grep -L '^{{\"[as]' x/blobs/sha256/*)
        tar -C x -cf - oci-layout index.json blobs | {} exec worker0 ctr -n k8s.io images import - || true",
        project("tests/lab/lab")
    ));
    let listed = lab.on("worker0", "ctr -n k8s.io images ls -q");
    let whole = lab.on("worker0", &with_library("runtime", "whole_images"));
    lab.on("worker0", "ctr -n k8s.io images rm lab.local/holed:1");
    import_again(&lab, "worker0", "{pause,coredns,kube-proxy}");
    plan.exits(0);
    assert!(listed.contains("holed") && !whole.contains("holed"), "{listed}\n{whole}");
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn the_kubelets_own_file_and_drop_ins_are_read_whether_or_not_it_runs() {
    let lab = Lab::shared();
    arrange(&lab, "worker0", "use_own_config");
    lab.wait_on("worker0", "ss -Htln sport = :10250 | grep .");
    // The running kubelet has read its files, and would take these only at its next start.
    let drop_ins = "drop_in 20/first.conf 'cgroupDriver: cgroupfs'
        drop_in 20-last.conf 'cgroupDriver: systemd'; drop_in 30.conf.off 'cgroupDriver: cgroupfs'";
    arrange(&lab, "worker0", drop_ins);
    let running = plan(&lab, &release());
    let logs = lab.upkeel(&["logs", "--limit", "worker0"]);
    lab.on("worker0", "systemctl stop kubelet");
    let stopped = plan(&lab, &release());
    lab.on(
        "worker0",
        "rm -r /srv/kubelet.* /etc/systemd/system/kubelet.service.d/20-own.conf; systemctl daemon-reload; systemctl start kubelet",
    );
    for plan in [running, stopped] {
        plan.exits(3).says("the kubelet will have cgroupDriver systemd");
    }
    lab.shell(&format!("find {} -name in-use-srv_kubelet.d_20-last.conf | grep .", logs.exits(0).laptop.display()));
    lab.assert_healthy();
}

/// Serves at a port of an address, and stops listening after as many connections as it is told.
const SERVER: &str = "import socket, sys, signal
address, count = sys.argv[1], int(sys.argv[2])
listener = socket.create_server((address, 6443), family=socket.AF_INET6 if ':' in address else socket.AF_INET,
    dualstack_ipv6=':' in address, reuse_port=True, backlog=512)
held = [listener.accept() for _ in range(count)]
listener.close()
signal.pause()";

/// Holds connections to each address.
const CLIENT: &str = "import socket, sys, signal
held = [socket.create_connection((address, 6443)) for address in sys.argv[1:] for _ in range(125)]
signal.pause()";

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn only_the_api_servers_connections_are_reset() {
    let lab = Lab::shared();
    // A worker has no API server, so a Python of that name stands in for one. HAProxy has its port on another address.
    let script = r#"cd "$(mktemp -d)"; ln -s /usr/bin/python3 kube-apiserver
        trap 'kill $started; rm -r "$PWD"' EXIT
        start() { "$@" >/dev/null 2>&1 & started="${started:-} $!"; }
        count() { ss -Htnp state $1 sport = :6443 | grep -c "\"$2\"" || true; }
        await() { for _ in $(seq 300); do [ "$(count $1 $2)" != $3 ] || return 0; sleep 0.1; done; die "$2 never had $3 $1"; }
        printf '%s\n' global 'maxconn 300' 'frontend held' 'bind 127.0.0.9:6443' 'tcp-request inspect-delay 1h' \
            'tcp-request content reject if WAIT_END' >haproxy.cfg
        start haproxy -db -f haproxy.cfg; await listening haproxy 1
        start python3 -c "$CLIENT" 127.0.0.9; await established haproxy 125
        for case in '127.0.0.2 etcd 251 127.0.0.2' '0.0.0.0 etcd 251 127.0.0.3' ':: kube-apiserver 250 ::1'; do
            set -- $case
            start ./kube-apiserver -c "$SERVER" $1 $3; server=$!; await listening kube-apiserver 1
            start python3 -c "$CLIENT" 127.0.0.2 $4; await established kube-apiserver 250
            [ $2 = etcd ] || await listening kube-apiserver 0
            [ $2 != etcd ] || { closed=1; unblock kube-apiserver 127.0.0.2:6443 ''; await established kube-apiserver 250; }
            closed=1; unblock $2 127.0.0.2:6443 127.0.0.1:2379
            echo "$(count established kube-apiserver) $(count established haproxy)"
            kill $server; wait $server || true; started=$(echo $started | tr ' ' '\n' | grep -vx $server)
        done"#;
    let programs = format!("SERVER={} CLIENT={}", shlex::try_quote(SERVER).unwrap(), shlex::try_quote(CLIENT).unwrap());
    let left = lab.on("worker0", &with_library("unblock", &format!("{programs}\n{script}")));
    assert_eq!(left, "0 125\n0 125\n0 125");
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn an_image_is_mounted_from_its_content_where_the_snapshotter_is_erofs() {
    let lab = Lab::shared();
    let library = include_str!("../../../src/features/rehearsal/sh/images.sh");
    let script = format!(
        "cat >/root/mount.sh <<'END'
{library}
containerd() {{ [ \"$1 $2\" != 'images mount' ] && ctr --namespace k8s.io \"$@\"; }}
snapshotter() {{ echo erofs; }}
trap release_images EXIT
SNAPSHOTTER=$(mountable_snapshotter)
mount_image registry.k8s.io/pause:3.10 0 /mnt
ls /mnt
umount /mnt
END
unshare --mount sh -e /root/mount.sh"
    );
    assert!(lab.on("worker0", &script).contains("pause"));
}
