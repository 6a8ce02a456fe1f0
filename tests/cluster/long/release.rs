//! A release's own binary begins the work and is killed, and today's takes it over.

use std::process::Command;

use crate::{
    harness::{
        history::History,
        lab::{Lab, NEW, OLD, attempt, project, release},
        run::{Run, Signal},
        trial::Hop,
    },
    recorded::{Release, releases, releases_with_trials},
};

const ADOPTS: [&str; 2] = ["event=step_started", "stage=adopt"];

/// It is built if need be.
fn binary_of(release: &Release) -> String {
    attempt(Command::new(project("tests/release/binary")).arg(&release.version)).unwrap()
}

fn released_binaries() -> Vec<String> {
    releases().iter().map(binary_of).collect()
}

/// As `Lab::start_agreed`, with another binary.
fn start_released(lab: &Lab, binary: &str, arguments: &[&str]) -> Run {
    let (todays, laptop) = lab.command(&[arguments, &["--yes", "--output", "json"]].concat());
    let mut released = Command::new(binary);
    released.args(todays.get_args()).current_dir(&lab.scratch);
    for (name, value) in todays.get_envs() {
        match value {
            Some(value) => released.env(name, value),
            None => released.env_remove(name),
        };
    }
    Run::spawn((released, laptop))
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn an_upgrade_that_a_release_began_is_finished_and_rolled_back() {
    for binary in released_binaries() {
        let lab = Lab::fresh(1, 1);
        lab.inventory(&format!("backup.recipient = '{}'", lab.shell("age-keygen -o key; age-keygen -y key")));
        lab.kubectl("create configmap earlier");
        let (before, history) = (lab.way_back(), History::record());

        let killed = start_released(&lab, &binary, &["upgrade", "--to", NEW, "--bundle", &release()])
            .until(&["step=kubeadm-apply", "line=Moving new manifest"])
            .signal(Signal::KILL)
            .end();
        // kubeadm is held still, so that its job is certain to be running when today's binary finds it.
        let kubeadm =
            lab.on("master0", "pid=$(pgrep -f '^[^ ]*kubeadm[^ ]* upgrade apply'); kill -STOP $pid; echo $pid");
        let run = lab.start_upgrade(&release(), &[]).until(&ADOPTS);
        lab.on("master0", &format!("kill -CONT {kubeadm}"));
        let run = run.end().exits(0).has(&["step=kubeadm-apply", "line=SUCCESS!"]);
        run.has(&["stage=adopt", "step=kubeadm-apply", "outcome=ok"]);
        lab.assert_upgraded();
        history.assert_as_promised(&lab, 1);
        drop(history);
        // kubeadm makes one such folder each time that it replaces the manifests.
        assert_eq!(lab.on("master0", "ls -d /etc/kubernetes/tmp/kubeadm-backup-manifests-* | wc -l"), "1");

        // The way back is by the laptop's copy that the release wrote.
        lab.kubectl("create configmap later");
        lab.kubectl("delete configmap earlier");
        lab.on("master0", "rm -r /var/lib/upkeel/backups/*");
        lab.shell(&format!(
            "age -d -i key {}/upkeel/backups/*/master0/*.tar.age |
            $PROJECT/tests/lab/lab exec master0 tar -xC /var/lib/upkeel/backups",
            killed.laptop.display()
        ));
        lab.start_agreed(&["rollback", "--restore-etcd"]).end().exits(0);
        lab.assert_at(OLD);
        assert_eq!(lab.way_back(), before);
        assert_eq!(lab.kubectl("get configmaps -o name"), "configmap/earlier\nconfigmap/kube-root-ca.crt");
    }
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_job_that_a_release_started_is_followed_and_cancelled() {
    let step = "name = 'held'\nrun = '''echo start >>/root/moments; trap 'echo stop >>/root/moments; exit 1' TERM
        echo begun; until [ -e /root/go ]; do sleep 0.1; done; echo ended'''";
    for binary in released_binaries() {
        let lab = Lab::machines(2);
        let playbook = lab.playbook("held", "worker1", &[step]);
        let begin_and_die =
            || start_released(&lab, &binary, &["run", &playbook]).until(&["line=begun"]).signal(Signal::KILL).end();
        let take_moments = || lab.on("worker1", "cat /root/moments; rm -f /root/moments /root/go");

        begin_and_die();
        let run = lab.start_playbook(&playbook, &[]).until(&ADOPTS);
        lab.on("worker1", "touch /root/go");
        run.end().exits(0).has(&["line=ended"]);
        assert_eq!(take_moments(), "start");

        begin_and_die();
        let run = lab.start_playbook(&playbook, &[]).until(&ADOPTS).interrupt(2).end();
        run.exits(130).has(&["step=held", "outcome=cancelled"]);
        assert_eq!(take_moments(), "start\nstop");
    }
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_trial_that_a_release_began_is_undone_and_another_is_finished() {
    for binary in releases_with_trials().iter().map(binary_of) {
        let lab = Lab::fresh(1, 0);
        let (hop, before) = (Hop { lab: &lab, from: OLD, to: NEW, bundle: release() }, lab.way_back());
        let trial = ["upgrade", "--to", NEW, "--bundle", &hop.bundle, "--trial", "--skip-rehearsal"];

        start_released(&lab, &binary, &trial).until(&["stage=probe-end"]).signal(Signal::KILL).end();
        hop.assert_on_trial();
        lab.upkeel(&["status"]).exits(0).says("Trial: v1.33.4 runs as 1.32 on master0, since 20");
        lab.kubectl("create configmap later");
        hop.rollback().end().exits(0).has(&["stage=probe-end", "outcome=ok"]).lacks(&["check=probe"]);
        lab.assert_at(OLD);
        assert_eq!(lab.way_back(), before);
        lab.get("configmap later");

        start_released(&lab, &binary, &trial).end().exits(0);
        let run = hop.start(&[]).end().exits(0).says("point of no return");
        hop.assert_finished();
        assert!(run.recorded("report.html").contains("<td>trial</td>"));
    }
}
