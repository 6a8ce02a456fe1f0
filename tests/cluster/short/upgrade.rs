//! A real upgrade of one control plane and one worker.

use std::{fs, process::Command};

use crate::harness::{
    history::History,
    lab::{Lab, NEW, OLD, attempt, home, project, release},
};

const DAEMON_SET: &str = "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}},
  template: {metadata: {labels: {app: agent}}, spec: {containers: [{name: agent, image: 'registry.k8s.io/pause:3.10'}]}}}}";

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn plan_refuses_what_cannot_work_and_changes_nothing() {
    let lab = Lab::shared();
    let before = lab.fingerprint();
    let plan = |to: &str, bundle: &str| lab.upkeel(&["plan", "--to", to, "--bundle", bundle]);
    plan("1.33.4", &release()).exits(0).says("worker0: gate, drain, kubeadm-node, kubelet, uncordon, ready");
    plan("1.35.1", &release()).exits(3).says("would skip a minor release");
    plan(NEW, &format!("{}/release/{OLD}", home().display())).exits(3).says("is v1.32.3, not v1.33.4");
    let partial = lab.bundle_without(&["images/kube-proxy.tar", "bin/kubelet"]);
    plan(NEW, &partial)
        .exits(3)
        .says("master0, worker0: neither the host nor the bundle has registry.k8s.io/kube-proxy:v1.33.4")
        .says("has no kubelet");
    let early = lab.start_upgrade(&release(), &["--limit", "workers"]).end().exits(3);
    assert_eq!(early.says("before the control plane of master0 is upgraded").next(), None);
    assert_eq!(lab.fingerprint(), before);
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn the_cluster_is_upgraded_and_the_same_command_then_does_nothing() {
    let mut lab = Lab::shared();
    lab.use_up();
    let keygen =
        |arguments: &[&str]| attempt(Command::new("age-keygen").args(arguments).current_dir(&lab.scratch)).unwrap();
    keygen(&["-o", "key"]);
    // The gate fails the first time that it is asked.
    let gate = "rollout.gate = 'echo $UPKEEL_HOST >>gates; [ $(wc -l <gates) -gt 1 ]'";
    lab.inventory(&format!("backup.recipient = '{}'\n{gate}", keygen(&["-y", "key"])));
    let bundle = lab.bundle_with(&[
        ("manifests/agent.yaml", DAEMON_SET),
        ("patches/kubeletconfiguration+merge.yaml", "maxPods: 123"),
        ("patches/kube-scheduler.yaml", "metadata: {annotations: {patched: 'yes'}}"),
    ]);
    let before = lab.fingerprint();
    lab.upkeel(&["push", "--bundle", &bundle]).exits(0).says("v1.33.4 is staged");
    assert_eq!(lab.fingerprint(), before);
    let images = lab.on("worker0", "ctr -n k8s.io images ls | grep pinned=pinned");
    assert!(images.contains(&format!("kube-proxy:{NEW}")) && !images.contains("kube-apiserver"), "{images}");

    lab.on("worker0", "cd /var/lib/upkeel/stage; touch -d '32 days ago' forgotten; touch -d '29 days ago' waiting");

    let (history, hooks) = (History::record(), project("playbooks/upgrade-with-hooks.toml"));
    let run = lab.start_rehearsed_upgrade(&bundle, &["--playbook", &hooks]).end().exits(0);
    let run = run
        .was_rehearsed_and_probed()
        .lacks(&["step=push", "outcome=ok"])
        .has(&["line=worker0 is back in service"])
        .lacks(&["line=master0 is back"]);
    assert_eq!(lab.on("worker0", "cd /var/lib/upkeel; ls stage; rm stage/waiting; rmdir stage"), "waiting");
    lab.assert_upgraded();
    history.assert_as_promised(&lab, 1);
    assert_eq!(fs::read_to_string(lab.scratch.path().join("gates")).unwrap(), "master0\nmaster0\nworker0\n");
    assert_eq!(lab.get("daemonset agent")["status"]["numberReady"], 2);
    assert_eq!(lab.get("-n kube-system pod kube-scheduler-master0")["metadata"]["annotations"]["patched"], "yes");
    for host in lab.hosts() {
        assert_eq!(lab.get(&format!("node {host}"))["status"]["capacity"]["pods"], "123");
        assert!(lab.on(host, &format!("/var/lib/upkeel/previous/before-{NEW}/kubelet --version")).contains(OLD));
        assert_eq!(lab.on(host, "journalctl -t upkeel -o cat"), format!("{host} leaves service for {NEW}"));
    }
    assert!(
        run.recorded("steps/master0/kubeadm-apply.log").contains("SUCCESS!")
            && run.recorded("trace.log").contains("connected")
    );

    assert!(
        run.recorded("report.html")
            .contains(&format!("<td>master0</td>{}", format!("<td>{OLD}</td><td>{NEW}</td>").repeat(2)))
    );

    let script = "age -d -i key \"$0\"/upkeel/backups/*/master0/*.tar.age | tar x; cd before-*; cat etcd-status.json
        grep -h 'image:' files/etc/kubernetes/manifests/kube-apiserver.yaml; grep -o 'kubernetesVersion: v[0-9.]*' objects.json; ls files/etc/kubernetes/pki";
    let backup = attempt(Command::new("sh").args(["-ec", script]).arg(&run.laptop).current_dir(&lab.scratch)).unwrap();
    for part in ["totalKey", &format!("kube-apiserver:{OLD}"), &format!("kubernetesVersion: {OLD}"), "ca.key"] {
        assert!(backup.contains(part), "{part} is not in {backup}");
    }
    assert!(lab.try_on("master0", "runuser -u ops ls /var/lib/upkeel/backups").is_err());

    let (before, own) = (lab.fingerprint(), || lab.on("master0", "find /var/lib/upkeel -printf '%p %T@\n'"));
    let own_before = own();
    lab.start_upgrade(&bundle, &["--playbook", &hooks])
        .end()
        .exits(0)
        .lacks(&["event=step_started"])
        .says("nothing was changed");
    assert_eq!((lab.fingerprint(), own()), (before, own_before));
}
