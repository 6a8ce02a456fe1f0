//! Hosts that are removed and joined: live control planes, and other installers' layouts.

use crate::harness::{
    flavours::Flavour,
    lab::{Lab, OLD, home, release},
    writer::{self, Connection, Writer},
};

fn bundle() -> String {
    format!("{}/release/{OLD}", home().display())
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn live_control_planes_are_removed_down_to_one_and_another_joins() {
    let lab = Lab::quick(OLD, 3, 0);
    let writer = Writer::start(Connection::New);
    lab.start_agreed(&["host", "out", "master2", "--reason", "memory"]).end().exits(0);
    lab.start_agreed(&["host", "out", "master1", "--reason", "memory"]).end().exits(3).has(&["check=quorum"]);
    lab.start_agreed(&["host", "in", "master2"]).end().exits(0);
    // master0 has led etcd since it made the cluster.
    for host in ["master0", "master1"] {
        lab.start_agreed(&["host", "remove", host]).end().exits(0);
        lab.wait_on(host, "! pgrep '^(etcd|kube-apiserver|kubelet)$' && test -d /var/lib/etcd/member");
    }
    assert_eq!((lab.member_names("master2"), lab.node_names()), (vec!["master2".into()], "master2".into()));
    lab.start_agreed(&["host", "remove", "master2"]).end().exits(3).says("no other control plane");
    let writes = writer.stop();
    println!("The API was away for {:.1?} s", writer::outages_of(&writes));
    assert_eq!(writer::breaches(&writes, &writer::present(&lab), jiff::Timestamp::MIN), [""; 0]);

    lab.control(&["blank", "master0"]);
    let join = || lab.start_agreed(&["host", "join", "master0", "--bundle", &bundle()]);
    // Its member has a vote by now, and the other has no quorum without it.
    join().until(&["line=[mark-control-plane]"]).interrupt(2).end().exits(130);
    lab.kubectl("create configmap still-writable");
    join().end().exits(0);
    assert_eq!(lab.member_names("master0"), ["master0", "master2"]);

    let rehearsal = ["rehearse", "--to", "v1.33.4", "--bundle", &release()];
    lab.upkeel(&rehearsal).exits(0);
}

/// `worker` is its name in the imported inventory.
fn a_worker_is_removed_and_no_machine_joins(lab: &Lab, worker: &str, layout: &str) {
    lab.kubectl("delete deployment,pdb web");
    lab.start_agreed(&["host", "remove", worker]).end().exits(0);
    assert!(!lab.node_names().contains("worker0"));
    lab.control(&["blank", "worker0"]);
    lab.start_agreed(&["host", "join", worker, "--bundle", &bundle()]).end().exits(3).has(&["check=layout", layout]);
    lab.on("worker0", "test ! -e /etc/kubernetes/pki && test ! -e /var/lib/upkeel/stage");
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn kubesprays_etcd_and_its_joins_are_refused_by_name() {
    let lab = Lab::flavoured(Flavour::Kubespray, OLD, 3, 1);
    let before = lab.fingerprint();
    lab.start_agreed(&["host", "remove", "master2"]).end().exits(3).has(&["check=members", "message=external etcd"]);
    assert_eq!(lab.fingerprint(), before);
    a_worker_is_removed_and_no_machine_joins(&lab, "worker0", "message=Kubespray");
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn sealoss_dead_control_plane_is_removed_and_its_joins_are_refused_by_name() {
    let lab = Lab::flavoured(Flavour::Sealos, OLD, 3, 1);
    a_worker_is_removed_and_no_machine_joins(&lab, "10.77.0.20", "message=sealos");
    lab.power_off("master2");
    lab.start_agreed(&["host", "remove", "10.77.0.12", "--powered-off"]).end().exits(0);
    assert_eq!((lab.member_names("master0").len(), lab.node_names()), (2, "master0 master1".into()));
}
