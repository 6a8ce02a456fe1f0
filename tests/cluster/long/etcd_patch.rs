//! The step to a later patch release of etcd, which its next minor release calls for.

use crate::harness::{
    lab::{Lab, NEW, home},
    run::Signal,
    writer::{Connection, Writer},
};

const NEXT: &str = "v1.34.3";

/// What each member's process says that it is.
fn versions(lab: &Lab) -> Vec<String> {
    let ask = r#"curl -fsS http://127.0.0.1:2381/metrics | sed -n 's/^etcd_server_version{server_version="\(.*\)"}.*/\1/p' | grep ."#;
    lab.masters.iter().map(|host| lab.wait_on(host, ask)).collect()
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn three_members_are_patched_in_turn_though_the_run_is_killed() {
    let lab = Lab::at(NEW, 3, 0);
    lab.control(&["build", NEXT]);
    let newer = lab.shell("cat $LAB/parts/newer/version");
    let older = versions(&lab).remove(0);
    assert_ne!(older, newer);
    let stock = format!("{}/release/{NEXT}", home().display());
    lab.upkeel(&["plan", "--to", NEXT, "--bundle", &stock]).exits(3).says("to the bundle's images/");

    // An image whose etcd exits at once: the first member is put back, and no other is touched.
    lab.shell(&format!(
        "cp -rs {stock} good; ln -s $LAB/parts/newer/etcd.tar good/images/patch.tar; cp -rs {stock} bad
        $PROJECT/tests/lab/oci_image.py bad/images/patch.tar registry.k8s.io/etcd:3.5.26-0 $LAB/base /bin/false:/usr/local/bin/etcd"
    ));
    let upgrade = |bundle| lab.start_agreed(&["upgrade", "--to", NEXT, "--bundle", bundle]);
    upgrade("bad").end().exits(3).has(&["check=rehearsal", "message=etcd:3.5.26-0 exits with status 1"]);
    let unrehearsed = lab.start_agreed(&["upgrade", "--to", NEXT, "--bundle", "bad", "--skip-rehearsal"]);
    let failed =
        unrehearsed.end().exits(1).says("keeps crashing").says("the previous control plane is back, and is serving");
    failed.lacks(&["step=patch-etcd", "host=master1"]);
    assert_eq!(versions(&lab), [&*older; 3]);
    lab.wait_for_control_plane();

    let writer = Writer::start(Connection::New);
    upgrade("good")
        .until(&["event=step_started", "step=patch-etcd", "host=master1"])
        .until(&["step=patch-etcd", "activity=waiting for the new kube-apiserver"])
        .signal(Signal::KILL)
        .end();
    let halfway = versions(&lab);
    assert_eq!([&halfway[0], &halfway[2]], [&newer, &older]);

    let resumed = upgrade("good").until(&["event=step_started", "step=kubeadm-apply"]);
    assert_eq!(versions(&lab), [&*newer; 3]);
    resumed.end().exits(0).lacks(&["step=patch-etcd", "host=master0"]);
    writer.assert_nothing_lost(&lab);
    lab.assert_at(NEXT);
    assert!(!lab.kubectl("-n kube-system get cm kubeadm-config -o yaml").contains("imageTag"));
    for host in &lab.masters {
        lab.on(host, "grep 'image: registry.k8s.io/etcd:3.6' /etc/kubernetes/manifests/etcd.yaml");
    }
}
