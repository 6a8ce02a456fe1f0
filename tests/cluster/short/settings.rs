//! `config show` and `config apply` on one control plane: what is refused, what is put back, and the way back.

use crate::harness::{
    lab::Lab,
    settings::{AUDIT, CRASHING_FLAG, Edit, MAX_PODS},
};

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn settings_that_cannot_work_are_refused_by_name_before_any_change() {
    let lab = Lab::shared();
    let untouched = lab.fingerprint();
    let apply = |edits: &[Edit]| lab.start_applying(&lab.edited_settings(edits), &[]).end();
    apply(&[]).exits(0).says("already; nothing was changed").lacks(&["event=step_started"]);
    let refused = apply(&[
        ("10.96.0.0/12", "10.97.0.0/16"),
        ("certificatesDir: /etc/kubernetes/pki", "certificatesDir: /srv/pki"),
        ("dataDir: /var/lib/etcd", "dataDir: /srv/etcd"),
        ("cgroupDriver: cgroupfs", "cgroupDriver: systemd\nmaxpods: 3"),
        ("scheduler: {}", "scheduler: {extraArg: []}"),
    ]);
    let fields =
        ["serviceSubnet", "certificatesDir", "etcd.local.dataDir", "cgroupDriver", "maxpods", "scheduler.extraArg"];
    fields.iter().fold(refused.exits(3), |run, field| run.has(&["severity=blocker", &format!("message={field}")]));
    apply(&[("v1.32.3", "v1.32.4")]).exits(3).says("kubernetesVersion is not the cluster's v1.32.3");
    apply(&[("failSwapOn: false", "failSwapOn: perhaps")]).exits(3).says("kubeadm refuses").says("failSwapOn");
    let flag = ("dataDir: /var/lib/etcd", "dataDir: /var/lib/etcd\n    extraArgs: [{name: data-dir, value: /srv}]");
    apply(&[AUDIT, flag]).exits(3).says("etcd's --data-dir cannot").says("need /etc/audit/policy.yaml");
    assert_eq!(lab.fingerprint(), untouched);
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_flag_that_crashes_is_stopped_by_the_rehearsal_or_put_back_and_the_saved_documents_undo_a_change() {
    let lab = Lab::shared();
    let manifest = || lab.on("master0", "cat /etc/kubernetes/manifests/kube-apiserver.yaml");
    let (shown, before, processes) = (lab.shown_settings(), manifest(), lab.component_processes("master0"));
    let file = lab.edited_settings(&[CRASHING_FLAG, MAX_PODS]);
    lab.start_applying(&file, &[])
        .end()
        .exits(3)
        .has(&["check=rehearsal", "message=does not know the flag --no-such-flag"]);
    assert_eq!(lab.component_processes("master0"), processes);

    lab.start_applying(&file, &["--skip-rehearsal", "--limit", "worker0"]).end().exits(0).says("do not have these");
    assert_eq!([lab.max_pods("worker0"), lab.shown_settings()], ["150".into(), shown.clone()]);
    let failed = lab.start_applying(&file, &["--skip-rehearsal"]).end().exits(1);
    let failed = failed.says("unknown flag: --no-such-flag").says("the previous control plane is back, and is serving");
    assert_eq!([manifest(), lab.max_pods("master0")], [before, "110".into()]);

    lab.start_as_told(&failed.told(" apply ")).end().exits(0).lacks(&["step=drain"]).lacks(&["step=restart-proxy"]);
    assert_eq!([lab.max_pods("worker0"), lab.shown_settings()], ["110".into(), shown]);
    lab.on("master0", "rm -r /var/lib/upkeel/backups");
    lab.assert_healthy();
    lab.assert_tidy();
}
