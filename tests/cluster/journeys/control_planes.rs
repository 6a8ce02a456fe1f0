//! Three control planes and two workers: held back for etcd, upgraded through every kind of interruption, and restored.

use std::collections::BTreeMap;

use crate::harness::{
    chapter::{Bookmark, judged},
    client::Client,
    judge::Judge,
    lab::{Lab, NEW, OLD},
    run::{Ended, Run, Signal},
    workload::{LONE_PORT, lone_replica},
};

const BOOTED: Bookmark = Bookmark { name: "control-planes-booted", masters: 3, workers: 2, make: boot };
const UPGRADED: Bookmark = Bookmark { name: "control-planes-upgraded", make: upgrade_plainly, ..BOOTED };

/// The gateway keeps it, since a later chapter may have only the saved cluster.
const WAY_BACK: &str = "nodes/gateway/rootfs/root/way-back";
const API_SERVER_SWAP: &str = "activity=stopping kube-apiserver";
/// The bounds are loose, since the machine is shared. With no surge, each move of the lone replica fails 25 calls.
const MOST_SECONDS_AWAY: f64 = 6.0;
const MOST_FAILED_CALLS: usize = 5;
/// 1.32 accepts this gate and 1.33 has dropped it.
const DROPPED_GATE: &str = "echo KUBELET_EXTRA_ARGS=--feature-gates=AppArmor=true >/etc/default/kubelet";

fn boot() -> Lab {
    let lab = Lab::quick(OLD, 3, 2);
    lab.kubectl("create configmap earlier");
    lab.shell(&format!("cp {} $LAB/{WAY_BACK}", lab.write("way-back", &lab.way_back().join("\n"))));
    lab
}

fn upgrade_plainly() -> Lab {
    let lab = BOOTED.open();
    lab.upgrade_to(NEW).exits(0);
    lab
}

fn etcdctl(lab: &Lab, arguments: &str) -> String {
    let pki = "/etc/kubernetes/pki/etcd";
    let etcdctl = format!("etcdctl --cacert {pki}/ca.crt --cert {pki}/peer.crt --key {pki}/peer.key");
    lab.kubectl(&format!("-n kube-system exec etcd-master0 -- {etcdctl} {arguments}"))
}

/// A fourth member that never starts leaves every pod healthy, and no vote to spare.
#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn ch1_no_control_plane_is_touched_while_etcd_cannot_spare_it() {
    let lab = BOOTED.open();
    judged(&lab, |judge| {
        let playbook = lab.playbook("touch", "master1", &["run = 'touch /root/touched'"]);
        let added = etcdctl(&lab, "member add ghost --peer-urls=https://10.77.0.20:2380");
        let held = lab.start_playbook(&playbook, &["--allow", "etcd", "--timeout", "gate=10s"]).end().exits(1);
        judge.hears(held).has(&["step=gate", "outcome=timed_out", "message=the etcd member"]);
        lab.on("master1", "test ! -e /root/touched");

        etcdctl(&lab, &format!("member remove {}", added.split_whitespace().nth(1).unwrap()));
        let run = lab.start_playbook(&playbook, &[]).end().exits(0);
        lab.on("master1", "rm /root/touched");
        run
    });
    lab.leave_at(&BOOTED);
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn ch2_an_upgrade_is_killed_cut_off_and_cancelled_and_a_kubelet_is_put_back() {
    let lab = BOOTED.open();
    lab.apply(&lone_replica());
    let spread = lab.nodes_with("web");
    let counts = judged(&lab, |judge| {
        let lone = Client::balanced_at(LONE_PORT, &judge.history);
        let bundle = lab.bundle_with(&[("patches/kubeletconfiguration+merge.yaml", "maxPods: 123")]);
        let upgrade = |more: &[&str]| lab.start_rehearsed_upgrade(&bundle, more);
        let backup = || lab.on("master0", "sha256sum /var/lib/upkeel/backups/before-*[0-9]/etcd.db");

        // master2 is never the first to be copied. Its scheduler has read this file already.
        lab.on("master2", "cd /etc/kubernetes; mv scheduler.conf /root; echo 'users: [' >scheduler.conf");
        let blocked =
            upgrade(&[]).end().exits(3).has(&["check=rehearsal", "message=on master2", "message=kube-scheduler"]);
        assert_eq!(blocked.events(&["line=is set up otherwise"]).len(), 1);
        lab.on("master2", "mv /root/scheduler.conf /etc/kubernetes");

        let killed = upgrade(&[]).until(&["step=kubeadm-apply", API_SERVER_SWAP]).signal(Signal::KILL).end();
        killed
            .lacks(&["line=is set up otherwise"])
            .has(&["step=rehearse", "outcome=ok"])
            .has(&["stage=probe-start", "outcome=ok"]);
        let first_backup = backup();

        cut_off_and_stopped(&lab, judge, upgrade(&[]));

        let run = upgrade(&[]).until(&["host=worker", "step=drain", "line=evicting"]).interrupt(2).end();
        let run = judge.hears(run.exits(130)).has(&["step=drain", "outcome=cancelled", "message=not left cordoned"]);
        run.lacks(&["step=kubeadm"]);
        assert!(lab.hosts().all(|host| !lab.is_cordoned(host)));

        lab.workers.iter().for_each(|host| drop(lab.on(host, DROPPED_GATE)));
        judge.hears(upgrade(&[]).end().exits(3)).has(&["check=flags", "host=worker0"]);
        kubelet_is_put_back(&lab, judge, || upgrade(&["--allow", "flags,rehearsal=kubelet"]).end());

        lab.workers.iter().for_each(|host| drop(lab.on(host, "rm /etc/default/kubelet")));
        let last = upgrade(&[]).end().exits(0).has(&["stage=probe-end", "outcome=ok"]);
        assert_eq!(backup(), first_backup, "the backup was replaced after an API server had moved");
        judge.history.assert_as_promised(&lab, 1);
        let (sent, failed) = lone.stop();
        println!("The lone replica: {} of {sent} calls failed {failed:#?}", failed.len());
        assert!(failed.len() <= MOST_FAILED_CALLS && lab.nodes_with("web") >= spread);
        last.lacks(&["host=master", "step=drain"]).says("lab is at v1.33.4")
    });
    assert!(counts.api_away_seconds <= MOST_SECONDS_AWAY);
    lab.kubectl("delete deployment,service,pdb lone");
    lab.leave_at(&UPGRADED);
}

/// SSH is lost in master1's swap, and Ctrl-C comes in master2's.
fn cut_off_and_stopped(lab: &Lab, judge: &Judge, run: Run) {
    let run = run.until(&["host=master1", API_SERVER_SWAP]);
    lab.control(&["cut", "master1"]);
    let run = run.until(&["message=master1: the SSH connection was lost"]);
    lab.control(&["mend", "master1"]);
    let run = run.until(&["host=master2", API_SERVER_SWAP]).interrupt(1).end();
    let run = judge.hears(run.exits(130));

    run.assert_log_is_whole(lab, "master1", "kubeadm-node");
    assert!(run.last_event()["cost"]["api_away_seconds"].as_f64().unwrap() <= MOST_SECONDS_AWAY);
    assert_restarted_once(lab, &run);
    run.has(&["stage=adopt", "step=kubeadm-apply", "outcome=ok"])
        .has(&["host=master2", "step=kubeadm-node", "outcome=ok"])
        .has(&["host=master2", "step=health", "outcome=ok"])
        .lacks(&["host=worker", "step=drain"]);
}

/// kubeadm has found the manifests in place, and no new kubelet has had an older API server to talk to.
fn assert_restarted_once(lab: &Lab, run: &Ended) {
    assert_eq!(run.events(&["line=Moving new manifest"]), [serde_json::Value::Null; 0]);
    for (number, host) in lab.masters.iter().enumerate() {
        let written = "stat -c %Z /etc/kubernetes/kubelet.conf /etc/kubernetes/manifests/*.yaml | sort | tail -n 1";
        let started = r#"date +%s -d "$(systemctl show kubelet -p ExecMainStartTimestamp --value)""#;
        assert!(lab.on(host, written) <= lab.on(host, started), "{host}");
        lab.on(host, &format!("grep https://10.77.0.1{number}:6443 /etc/kubernetes/kubelet.conf"));
        lab.on(host, "test /etc/kubernetes/pki/apiserver.crt -nt /var/lib/upkeel/backups/before-*/meta");
    }
}

/// Both workers' new kubelets would fail, and only one is tried. Which one depends on where the lone replica is.
fn kubelet_is_put_back(lab: &Lab, judge: &Judge, upgrade: impl FnOnce() -> Ended) {
    let on_each = |script| BTreeMap::from(["worker0", "worker1"].map(|host| (host, lab.on(host, script))));
    let settings = "cat /var/lib/kubelet/config.yaml; kubelet --version";
    let untouched = "systemctl show kubelet -p ExecMainStartTimestampMonotonic; kubeadm version -o short";
    let (settings_before, untouched_before) = (on_each(settings), on_each(untouched));

    let run = judge.hears(upgrade().exits(1));
    let is_worker0_first = run.events(&["step=drain"])[0]["host"] == "worker0";
    let (tried, spared) = if is_worker0_first { ("worker0", "worker1") } else { ("worker1", "worker0") };
    assert_eq!(on_each(settings), settings_before);
    assert_eq!(lab.on(spared, untouched), untouched_before[spared]);
    assert!(lab.on(tried, "/proc/$(pgrep -x kubelet)/exe --version").contains(OLD));
    assert!(!lab.is_cordoned(spared));
    let run = run
        .has(&[
            "event=diagnosis",
            &format!("host={tried}"),
            "cause=the kubelet does not know the feature gate AppArmor",
        ])
        .says("the previous kubelet and its configuration are back, and it is running")
        .says(&format!("{tried} (at kubelet, cordoned)"));
    assert!(run.next().unwrap().contains(" upgrade "));
    for (file, text) in [
        ("kubelet.log", "unrecognized feature gate: AppArmor"),
        ("node.json", tried),
        ("events.txt", "Normal"),
        ("containerd.log", "containerd"),
    ] {
        assert!(run.recorded(&format!("evidence/{tried}/{file}")).contains(text), "{file}");
    }
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn ch3_a_rollback_restores_etcd_by_consent_though_it_is_killed() {
    let lab = UPGRADED.open();
    judged(&lab, |judge| {
        lab.kubectl("create configmap later");
        lab.kubectl("delete configmap earlier");
        let untouched = lab.fingerprint();
        let blocked = judge.hears(lab.start_agreed(&["rollback"]).end().exits(3));
        blocked.has(&["message=data cannot be kept", "fix=--restore-etcd", "fix=ConfigMap default/later"]);
        assert_eq!(lab.fingerprint(), untouched);

        let restore = || lab.start_agreed(&["rollback", "--restore-etcd"]);
        restore().until(&["step=etcd-stop", "line=stopping kube-apiserver"]).signal(Signal::KILL).end();
        let run = restore().until(&["step=etcd-replace", "event=step_started"]);
        judge.consent_to_a_restore();
        let last = run.end().exits(0).has(&["stage=probe-end", "outcome=ok"]).says("lab is back at v1.32.3");
        assert_eq!(lab.way_back().join("\n"), lab.shell(&format!("cat $LAB/{WAY_BACK}")));
        assert_eq!(lab.kubectl("get configmaps -o name"), "configmap/earlier\nconfigmap/kube-root-ca.crt");
        judge.history.assert_budget_kept();
        last
    });
}
