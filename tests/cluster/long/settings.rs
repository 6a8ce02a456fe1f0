//! `config apply` with each kind of setting, with hand edits, and before an upgrade.

use crate::harness::{
    lab::{Lab, NEW, OLD},
    run::Signal,
    settings::{AUDIT, CRASHING_FLAG, MAX_PODS, PROXY_METRICS, longest_outage_during},
};

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn three_control_planes_take_settings_and_give_them_up_unnoticed() {
    let lab = Lab::quick(OLD, 3, 1);
    let (shown, edits) = (lab.shown_settings(), lab.reported_edits());
    lab.masters.iter().for_each(|host| lab.write_audit_policy(host));
    let (longest, _) = longest_outage_during(|| {
        let file = lab.edited_settings(&[CRASHING_FLAG]);
        lab.start_applying(&file, &[]).end().exits(3).says("Blocked by the rehearsal");
        let failed = lab.start_applying(&file, &["--skip-rehearsal"]).end().exits(1);
        failed.says("the previous control plane is back").lacks(&["host=master1", "step=configure"]);

        let tuned = (
            "dataDir: /var/lib/etcd",
            "dataDir: /var/lib/etcd\n    extraArgs: [{name: snapshot-count, value: '5000'}]",
        );
        let file = lab.edited_settings(&[AUDIT, MAX_PODS, PROXY_METRICS, tuned]);
        lab.start_applying(&file, &[]).until(&["host=master0", "step=restart-proxy"]).signal(Signal::KILL).end();
        let applied = lab.start_applying(&file, &[]).end().exits(0).lacks(&["host=worker0", "step=restart-proxy"]);
        for host in &lab.masters {
            assert_eq!((lab.settings_in_use(host), lab.max_pods(host)), ([true; 3], "150".into()));
            lab.on(host, "pgrep -af '^etcd' | grep -q snapshot-count=5000");
        }
        lab.start_applying(&file, &[]).end().exits(0).says("already; nothing was changed");
        assert_eq!(lab.reported_edits(), edits);
        lab.start_as_told(&applied.told(" apply ")).end().exits(0).lacks(&["step=drain"])
    });
    assert!(longest <= 1.0);
    for host in &lab.masters {
        assert_eq!((lab.settings_in_use(host), lab.max_pods(host)), ([false; 3], "110".into()));
    }
    assert_eq!((lab.shown_settings(), lab.reported_edits()), (shown, edits));
    lab.assert_healthy();
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn hand_edits_stay_only_what_changes_restarts_and_an_upgrade_keeps_it_all() {
    let lab = Lab::quick(OLD, 1, 1);
    let scheduler = "/etc/kubernetes/manifests/kube-scheduler.yaml";
    lab.on(
        "master0",
        &format!("sed -i 's,^    - kube-scheduler,&\\n    - --v=1\\n    - --profiling=false,' {scheduler}"),
    );
    lab.wait_on("master0", "pgrep -af ^kube-scheduler | grep profiling");
    lab.wait_for_control_plane();
    let others =
        || lab.on("master0", "pgrep -x etcd; pgrep -x kube-apiserver") + &lab.on("worker0", "pgrep -x kubelet");
    let before = others();
    let flags = "scheduler: {extraArgs: [{name: v, value: '3'}, {name: bind-address, value: 0.0.0.0}]}";
    let file = lab.edited_settings(&[("scheduler: {}", flags)]);
    lab.start_applying(&file, &[]).end().exits(3).says("command[--v] was edited by hand");
    let file = lab.edited_settings(&[("scheduler: {}", &flags.replace("'3'", "'1'"))]);
    lab.start_applying(&file, &[]).end().exits(0);
    lab.on("master0", "pgrep -af ^kube-scheduler | grep profiling=false | grep -q bind-address=0.0.0.0");
    assert_eq!(others(), before);

    let pinned = "rotateCertificates: true\ncpuManagerPolicy: static\nkubeReserved: {cpu: 100m}";
    let file = lab.edited_settings(&[("rotateCertificates: true", pinned)]);
    let run = lab.start_applying(&file, &["--limit", "worker0"]).end().exits(0).has(&["step=drain", "outcome=ok"]);
    lab.on("worker0", "grep -q static /var/lib/kubelet/cpu_manager_state");
    lab.start_as_told(&run.told(" apply ")).end().exits(0).lacks(&["host=master0", "step=drain"]);
    lab.on("worker0", "grep -q none /var/lib/kubelet/cpu_manager_state");

    let file = lab.edited_settings(&[("imageGCHighThresholdPercent: 100", "imageGCHighThresholdPercent: 200")]);
    lab.start_applying(&file, &[]).end().exits(3).has(&["check=rehearsal", "message=imageGCHighThresholdPercent"]);
    let failed = lab.start_applying(&file, &["--skip-rehearsal"]).end().exits(1);
    failed.says("the kubelet's previous settings are back").lacks(&["host=worker0", "step=configure-kubelet"]);

    let shown = lab.shown_settings();
    let file = lab.edited_settings(&[("metricsBindAddress: \"\"", "metricsBindAddress: nonsense")]);
    let failed = lab.start_applying(&file, &[]).end().exits(1).says("the new kube-proxy crashes").says("nonsense");
    failed.says("its previous ConfigMap is back").lacks(&["host=master0", "step=restart-proxy"]);
    assert_eq!(lab.shown_settings(), shown);

    lab.write_audit_policy("master0");
    lab.start_applying(&lab.edited_settings(&[AUDIT, MAX_PODS, PROXY_METRICS]), &[]).end().exits(0);
    let upgraded = lab.upgrade_to(NEW).exits(0).lacks(&["check=kubelet-settings"]).lacks(&["check=newly-applied"]);
    let upgraded =
        upgraded.lacks(&["check=hand-edits", "message=audit"]).lacks(&["check=object-edits", "message=kube-proxy"]);
    upgraded.has(&["check=hand-edits", "message=--profiling=false"]);
    assert_eq!((lab.settings_in_use("master0"), lab.max_pods("worker0")), ([true; 3], "150".into()));

    lab.start_applying(&lab.edited_settings(&[]), &[]).end().exits(0).says("already; nothing was changed");
    lab.start_applying(&lab.edited_settings(&[("maxPods", "maxpods")]), &[]).end().exits(3).says("does not know");
    lab.start_applying(&lab.edited_settings(&[("maxPods: 150", "maxPods: 160")]), &[]).end().exits(0);
    assert_eq!(lab.max_pods("worker0"), "160");
    lab.assert_at(NEW);
}
