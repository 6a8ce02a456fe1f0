//! What stops a run by default, what stays private, and whether the last message is true.

use crate::harness::lab::{Lab, NEW, release};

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
    let mut lab = Lab::shared();
    lab.use_up();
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

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn what_the_admins_own_step_prints_stays_on_the_laptop() {
    let lab = Lab::shared();
    lab.inventory("notify.command = 'cat >>told'");
    let step = "name = 'own'\nrun = 'echo error: cannot log in with open$(echo sesame); test -e /root/mended'";
    let playbook = lab.playbook("private", "workers", &[step]);
    let run = lab.start_playbook(&playbook, &[]).end().exits(1).has(&["line=opensesame"]);
    assert!(run.recorded("steps/worker0/own.log").contains("opensesame"));
    let history = lab.on("master0", "find /var/lib/upkeel/history -type f -exec cat {} +");
    for text in [lab.shell("cat told"), run.recorded("report.html"), history] {
        assert!(text.contains("worker0: own failed") && !text.contains("opensesame"), "{text}");
    }
    lab.on("worker0", "touch /root/mended");
    lab.start_playbook(&playbook, &[]).end().exits(0);
    lab.on("worker0", "rm /root/mended");
    lab.assert_tidy();
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_copy_keeps_a_files_mode_and_a_host_that_is_left_out_is_listed() {
    let lab = Lab::shared();
    lab.shell("echo key >key; chmod 640 key");
    lab.on("worker0", "install -m 600 /dev/null /root/old");
    let copy =
        |name: &str, more: &str| format!("name = '{name}'\nuses = 'copy'\nfrom = 'key'\nto = '/root/{name}'\n{more}");
    let playbook = lab.playbook("keys", "all", &[&copy("old", ""), &copy("new", ""), &copy("set", "mode = '0444'")]);
    let run = lab.start_playbook(&playbook, &["--exclude", "master0"]).end().exits(0);
    assert_eq!(lab.on("worker0", "cd /root; stat -c %a old new set | xargs; rm old new set"), "600 640 444");
    assert_eq!(run.events(&["event=run_finished"])[0]["unfinished"], serde_json::json!(["master0"]));
    lab.assert_tidy();
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn two_commands_at_once_can_both_stage_a_program() {
    let lab = Lab::shared();
    let plans = [(); 3].map(|()| lab.start(&["plan", "--to", NEW, "--bundle", &release()]));
    for plan in plans {
        plan.end().exits(0);
    }
    // One whose connection has died unnoticed keeps the file open.
    let sum = lab.shell(&format!("sha256sum <{}/bin/kubeadm | cut -c1-64", release()));
    let hold =
        format!("cd /var/lib/upkeel/stage; exec 5<>{sum}.part; flock --shared 5; touch /run/held; exec sleep 600");
    lab.on("master0", &format!("rm /var/lib/upkeel/stage/*; systemd-run --collect -u holder sh -c '{hold}'"));
    lab.wait_on("master0", "rm /run/held");
    let plan = lab.upkeel(&["plan", "--to", NEW, "--bundle", &release()]);
    lab.on("master0", "systemctl stop holder");
    plan.exits(0);
    for host in lab.hosts() {
        lab.on(host, "test ! -e /root/.rpmdb; rm -rf /var/lib/upkeel/stage");
    }
}
