//! etcd keeps its quorum, whoever runs its members.

use std::{
    collections::BTreeSet,
    net::{SocketAddr, TcpStream},
    sync::mpsc::{TryRecvError, channel},
    time::Duration,
};

use crate::harness::lab::{Lab, OLD, project};

/// Each set of these addresses that was closed at one time during `work`.
fn outages(addresses: [&str; 3], work: impl FnOnce()) -> BTreeSet<Vec<&str>> {
    let is_closed = |address: &&str| {
        TcpStream::connect_timeout(&address.parse::<SocketAddr>().unwrap(), Duration::from_secs(2)).is_err()
    };
    std::thread::scope(|scope| {
        let (working, ended) = channel::<()>();
        let watcher = scope.spawn(move || {
            let mut seen = BTreeSet::new();
            while ended.try_recv() == Err(TryRecvError::Empty) {
                seen.insert(addresses.into_iter().filter(is_closed).collect::<Vec<_>>());
                std::thread::sleep(Duration::from_millis(100));
            }
            seen.retain(|closed| !closed.is_empty());
            seen
        });
        work();
        drop(working);
        watcher.join().unwrap()
    })
}

/// A member on each worker. It listens only some time after its host has booted.
const MEMBERS: &str = r#"for n in 0 1 2; do
    root=$LAB/nodes/worker$n/rootfs own=http://10.77.0.2$n
    install $LAB/parts/usr/bin/etcd $root/usr/bin
    cat >$root/etc/systemd/system/etcd.service <<END
[Service]
ExecStart=sh -c 'sleep 10; exec etcd --name worker$n --data-dir /var/lib/etcd \
  --listen-client-urls $own:2379 --advertise-client-urls $own:2379 \
  --listen-peer-urls $own:2380 --initial-advertise-peer-urls $own:2380 \
  --initial-cluster worker0=http://10.77.0.20:2380,worker1=http://10.77.0.21:2380,worker2=http://10.77.0.22:2380'
[Install]
WantedBy=multi-user.target
END
    $LAB_TOOL exec worker$n systemctl enable --quiet --now etcd
  done
  $LAB_TOOL exec master0 curl -sf --retry 60 --retry-delay 1 --retry-all-errors http://10.77.0.22:2379/health"#;

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_rolling_reboot_takes_external_members_one_at_a_time() {
    let members = ["10.77.0.20:2379", "10.77.0.21:2379", "10.77.0.22:2379"];
    let endpoints = members.map(|member| format!("http://{member}"));
    let mut lab = Lab::custom(OLD, 3, MEMBERS, &format!("etcd: {{external: {{endpoints: {endpoints:?}}}}}"));
    lab.kubectl("delete deployment web");
    let shipped = std::fs::read_to_string(project("playbooks/rolling-reboot.toml")).unwrap();
    let reboot = lab.write("reboot.toml", &shipped.replace("control-planes,workers", "all"));

    // At first the members are workers too, which the inventory does not say.
    lab.inventory("rollout.max_unavailable = 3");
    let seen = outages(members, || drop(lab.start_playbook(&reboot, &["--limit", "workers"]).end().exits(0)));
    assert_eq!(seen, members.map(|member| vec![member]).into());

    // Then they leave the cluster.
    let machines = std::mem::take(&mut lab.workers);
    for host in &machines {
        lab.on(host, "systemctl disable --quiet --now kubelet containerd; rm -r /etc/kubernetes");
        lab.kubectl(&format!("delete node {host}"));
    }
    lab.inventory(&format!("etcd = {machines:?}\nrollout.max_unavailable = 3"));
    let boots = || machines.iter().map(|host| lab.on(host, "cat /proc/sys/kernel/random/boot_id")).collect::<Vec<_>>();

    let seen = outages(members, || drop(lab.start_playbook(&reboot, &[]).end().exits(0)));
    assert_eq!(seen, members.map(|member| vec![member]).into());
    machines.iter().zip(&endpoints).for_each(|(host, url)| drop(lab.on(host, &format!("curl -sf {url}/health"))));

    lab.on("worker2", "systemctl stop etcd");
    let before = boots();
    let held = lab.start_playbook(&reboot, &["--limit", "worker0", "--timeout", "gate=10s"]).end().exits(1);
    held.has(&["host=worker0", "step=gate", "outcome=timed_out"]);
    assert_eq!(boots(), before);
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn the_gate_spares_only_a_named_member_and_certificates_are_renewed_in_turn() {
    let lab = Lab::fresh(3, 0);
    // master2's API server goes on through the other members, so that only etcd is amiss.
    lab.on("master2", "cd /etc/kubernetes/manifests; mv etcd.yaml /root
        sed 's|--etcd-servers=.*|--etcd-servers=https://10.77.0.10:2379,https://10.77.0.11:2379|' kube-apiserver.yaml >../new
        mv ../new kube-apiserver.yaml");
    lab.wait_on("master2", "! pgrep -x etcd && pgrep -f '^kube-apiserver .*10.77.0.11:2379'");
    lab.wait_on("master0", "! kubectl -n kube-system get pod etcd-master2");
    lab.kubectl("--server https://10.77.0.12:6443 get --raw /readyz");
    lab.wait_for_control_plane();

    let playbook = lab.playbook("touch", "master0", &["run = 'touch /root/touched'"]);
    for allowed in ["etcd", "etcd=master1"] {
        let held = lab.start_playbook(&playbook, &["--allow", allowed, "--timeout", "gate=20s"]).end().exits(1);
        held.has(&["step=gate", "outcome=timed_out", "message=etcd", "message=master2"]);
    }
    lab.on("master0", "test ! -e /root/touched");
    lab.start_playbook(&playbook, &["--allow", "etcd=master2", "--timeout", "gate=2m"]).end().exits(0);
    lab.on("master0", "test -e /root/touched");

    lab.on("master2", "mv /root/etcd.yaml /etc/kubernetes/manifests");
    lab.kubectl("-n kube-system get pod etcd-master2");
    lab.wait_for_control_plane();
    let served = || lab.masters.iter().map(|host| lab.served_certificate(host)).collect::<Vec<_>>();
    let (before, servers) = (served(), ["10.77.0.10:6443", "10.77.0.11:6443", "10.77.0.12:6443"]);
    let seen = outages(servers, || drop(lab.start_agreed(&["certs", "renew"]).end().exits(0)));
    assert_eq!(seen, servers.map(|server| vec![server]).into());
    assert!(served().iter().all(|certificate| !before.contains(certificate)));
    lab.assert_healthy();
    lab.assert_tidy();
}
