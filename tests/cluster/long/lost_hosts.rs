//! Hosts that die, and what upkeel then says of the cluster.

use crate::harness::{
    lab::{Lab, NEW, OLD, release},
    run::Signal,
    state::items,
};

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_rollback_without_master0() {
    let lab = Lab::fresh(3, 0);
    lab.start_upgrade(&release(), &["--limit", "master0"])
        .until(&["step=health", "outcome=ok"])
        .signal(Signal::KILL)
        .end();
    for host in lab.hosts() {
        lab.on(host, "grep -q dns /var/lib/upkeel/memos/probes");
    }
    lab.lose("master0");
    let blocked = lab.start_agreed(&["rollback"]).end().exits(3).has(&["check=ssh", "fix=host remove"]);
    lab.start_agreed(&["rollback", "--exclude", "master0"]).end().exits(3).says("nothing would be undone");

    let remove = || lab.start_as_told(&blocked.next().unwrap()).end().exits(0);
    remove();
    let restore = || lab.start_agreed(&["rollback", "--restore-etcd"]);
    restore().until(&["step=health", "event=step_started"]).signal(Signal::KILL).end();
    lab.wait_on("master1", "kubectl get node master0");
    let rerun = restore().end().exits(0).has(&["check=node-match", "severity=warning", "fix=host remove"]);
    rerun.says("lab is back at v1.32.3").lacks(&["check=probe"]);
    assert_eq!(lab.node_names(), "master1 master2");
    remove().says("already; nothing was changed");
    assert!(lab.kubectl("-n kube-system get cm kubeadm-config -o yaml").contains(OLD));
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn kube_proxy_is_upgraded_past_a_dead_worker() {
    let lab = Lab::fresh(1, 2);
    lab.lose("worker1");
    lab.kubectl("delete pdb --all");
    lab.kubectl("delete deployment web --wait=false");
    let run = lab.start_upgrade(&release(), &["--exclude", "worker1"]).end().exits(0);
    let run = run.lacks(&["host=worker1", "fix=--exclude"]).has(&["activity=held up by worker1"]);
    let pods = lab.get("-n kube-system pods -l k8s-app=kube-proxy");
    for pod in items(&pods).iter().filter(|pod| pod["spec"]["nodeName"] != "worker1") {
        assert_eq!(pod["spec"]["containers"][0]["image"], format!("registry.k8s.io/kube-proxy:{NEW}"));
    }
    assert_eq!(items(&pods).len(), 3);
    assert!(run.recorded("report.html").contains(&format!("<td>worker0</td><td>{OLD}</td><td>{NEW}</td>")));

    let step = "name = 'last'\ntimeout = '5s'\ngrace = '1s'\nrun = 'echo begun; sleep 60'";
    let run = lab.start_playbook(&lab.playbook("last", "worker0", &[step]), &[]).until(&["line=begun"]);
    lab.lose("worker0");
    let run = run.end().exits(1).has(&["event=diagnosis", "cause=the host does not answer", "fix=console"]);
    assert!(run.next().unwrap().ends_with("--exclude worker0"));
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn an_upgrade_tolerates_two_lost_workers_and_the_plain_command_catches_them_up() {
    let lab = Lab::quick(OLD, 1, 4);
    lab.kubectl("delete pdb web");
    lab.inventory("rollout = {tolerate_lost = 2, canary = 'worker0'}\nos.reboot = 'always'");
    lab.power_off("worker3");
    let upgrade = || lab.start_upgrade(&release(), &["--timeout", "os-reboot=90s"]);
    let mut run = upgrade().until(&["host=worker0", "step=ready", "outcome=ok"]);
    let second =
        run.next_event(&["step=os-reboot", "event=step_started"]).unwrap()["host"].as_str().unwrap().to_owned();
    lab.control(&["power-off", &second]);
    let run = run.end().exits(0).has(&["stage=probe-end", "outcome=ok"]);
    assert_eq!(run.last_event()["unfinished"], serde_json::json!([second, "worker3"]));
    assert_eq!(lab.kubelet_version(if second == "worker1" { "worker2" } else { "worker1" }), NEW);

    lab.power_on("worker3");
    lab.power_on(&second);
    upgrade().end().exits(0);
    lab.assert_upgraded();
}
