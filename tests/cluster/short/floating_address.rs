//! Clients follow the cluster's floating address. The test moves it, where `long::one_restart` has keepalived do so.

use std::{
    io::{BufRead, BufReader, ErrorKind},
    net::TcpStream,
    time::Duration,
};

use crate::harness::lab::{Lab, eventually};

const FLOATING: &str = "10.77.0.100";
const WATCHER: &str = "pgrep -xf 'ip -o monitor address'";

fn move_the_endpoint(lab: &Lab, from: &str, to: &str) {
    let settings = lab.kubectl("-n kube-system get configmap kubeadm-config -o jsonpath={.data.ClusterConfiguration}");
    let settings = settings.replace(&format!("Endpoint: {from}:"), &format!("Endpoint: {to}:"));
    let patch = lab.write("patch.json", &serde_json::json!({"data": {"ClusterConfiguration": settings}}).to_string());
    lab.kubectl(&format!("-n kube-system patch configmap kubeadm-config --patch-file {patch}"));
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn an_address_that_comes_is_announced_and_one_that_goes_has_its_connections_reset() {
    let lab = Lab::shared();
    move_the_endpoint(&lab, "10.77.0.1", FLOATING);
    lab.on("master0", "cp /usr/bin/sleep /root/keepalived; systemd-run -u stand-in /root/keepalived 900");
    let playbook = lab.playbook("wait", "master0", &["run = 'until rm /root/go 2>/dev/null; do sleep 0.1; done'"]);
    let run = lab.start_playbook(&playbook, &[]);
    lab.wait_on("master0", WATCHER);

    // As if a host that lost the election had announced the address last.
    lab.shell(&format!("ip neighbour replace {FLOATING} dev lab0 lladdr 02:00:00:00:00:01 nud stale"));
    let holder = lab.on("master0", &format!("ip address add {FLOATING}/24 dev eth0; cat /sys/class/net/eth0/address"));
    eventually(|| {
        let known = lab.shell(&format!("ip neighbour show {FLOATING}"));
        known.contains(&holder).then_some(()).ok_or(known)
    });

    let connection = TcpStream::connect((FLOATING, 22)).unwrap();
    connection.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let mut lines = BufReader::new(connection).lines();
    assert!(lines.next().unwrap().unwrap().starts_with("SSH-"));
    lab.on("master0", &format!("ip address delete {FLOATING}/24 dev eth0"));
    assert_eq!(lines.next().unwrap().unwrap_err().kind(), ErrorKind::ConnectionReset);

    lab.on("master0", "touch /root/go");
    run.end().exits(0);
    lab.wait_on("master0", &format!("! {WATCHER} && ! ip address | grep -F {FLOATING}"));
    lab.on("master0", "systemctl stop stand-in; rm /root/keepalived");
    move_the_endpoint(&lab, FLOATING, "10.77.0.1");
}
