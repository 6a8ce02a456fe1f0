//! A rehearsal that does not finish, or that finds a stuck drain, stops the run by default.

use crate::harness::lab::{Lab, NEW, USUAL_SYNC, release};

/// It is asked about the evictions of one workload, and cannot be reached.
const BROKEN_WEBHOOK: &str = "---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: evictions}, webhooks: [{
  name: evictions.example.com, admissionReviewVersions: [v1], sideEffects: None, timeoutSeconds: 1,
  clientConfig: {service: {namespace: default, name: uninstalled}},
  matchConditions: [{name: web, expression: 'request.name.startsWith(\"web-\")'}],
  rules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}]}]}";

/// The microseconds in each 100 ms that the kernel gives the copy's etcd, under either version of cgroups.
const QUOTA_OF_THE_COPY: &str = r#"for pid in $(pgrep -x etcd); do
      group=$(grep -E -m1 '^[0-9]+:(cpu|cpu,cpuacct)?:.*upkeel-job' /proc/$pid/cgroup | cut -d: -f3)
      [ -z "$group" ] || cat /sys/fs/cgroup/cpu$group/cpu.cfs_quota_us /sys/fs/cgroup$group/cpu.max 2>/dev/null | cut -d' ' -f1
    done"#;

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_rehearsal_blocks_unless_it_finishes_and_comes_before_the_question() {
    let lab = Lab::with_sync(1, 1, USUAL_SYNC);
    let (release, before) = (release(), lab.fingerprint());
    let rehearse = || lab.upkeel(&["rehearse", "--to", NEW, "--bundle", &release]);
    // The real scheduler has read this file already, and the copy's cannot.
    lab.on("master0", "cd /etc/kubernetes; mv scheduler.conf /root; echo 'users: [' >scheduler.conf");
    rehearse()
        .exits(3)
        .says("could not be rehearsed to its end")
        .says("the present kube-scheduler")
        .says("--skip-rehearsal");
    assert_eq!(lab.on("master0", "ls /var/lib/upkeel/jobs 2>/dev/null || true"), "");

    let upgrade = ["upgrade", "--to", NEW, "--bundle", &release, "--allow", "rehearsal=unfinished"];
    let declined = lab.start_at_terminal(&upgrade).asked(1).answer("n").end().exits(130);
    let (shown, _) = declined.stderr.split_once("[y/N]").unwrap();
    assert!(shown.contains("could not be rehearsed to its end"), "{shown}");
    declined.has(&["stage=probe-start", "outcome=ok"]).lacks(&["step=push"]);
    lab.on("master0", "mv /root/scheduler.conf /etc/kubernetes");

    lab.apply(BROKEN_WEBHOOK);
    let run = lab.start_rehearsed_upgrade(&release, &[]).until(&["activity=waiting for the copy's new kube-apiserver"]);
    let processors: u32 = lab.on("master0", "nproc").parse().unwrap();
    assert_eq!(lab.on("master0", QUOTA_OF_THE_COPY), (processors * 50_000).to_string());
    let blocked = run.end().exits(3).lacks(&["step=backup"]);
    blocked.has(&["allow=rehearsal=default/web", "message=the drain cannot finish"]);
    assert_eq!(lab.fingerprint(), before);

    let host = lab.placement("web").into_values().next().unwrap();
    let drain = lab.playbook("drain", &host, &["uses = 'drain'", "uses = 'uncordon'"]);
    let stuck = lab.start_playbook(&drain, &["--timeout", "drain=8s"]).end().exits(1);
    stuck.has(&["outcome=timed_out", "message=failed calling webhook"]).lacks(&["message=no API server answers"]);
}
