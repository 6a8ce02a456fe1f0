//! Today's binary answers a release's calls as it did, and takes up what it left on the hosts.

use std::fs;

use serde_json::{Value, json};

use crate::{
    harness::{lab::Lab, run::upkeel},
    recorded::{Answers, Release, releases, releases_with_trials},
};

/// Unpacks one of the release's archives in a folder of a host.
fn unpack(lab: &Lab, release: &Release, archive: &str, host: &str, folder: &str) {
    let archive = release.path(&format!("written/{archive}.tar.gz"));
    lab.shell(&format!("$PROJECT/tests/lab/lab exec {host} sh -c 'mkdir -p {folder}; tar -xzC {folder}' <'{archive}'"));
}

fn status(lab: &Lab) -> Value {
    serde_json::from_str(&lab.upkeel(&["status", "--output", "json"]).exits(0).stdout).unwrap()
}

/// The steps that `hooks.toml` adds and those that they are placed by, in the plan's order.
fn own_steps(answers: &Answers) -> Vec<[&Value; 6]> {
    let is_wanted = |name: &str| name.starts_with("own-") || ["drain", "uncordon"].contains(&name);
    let steps = answers["plan.hooks"].json[0]["steps"].as_array().unwrap();
    steps
        .iter()
        .filter(|step| is_wanted(step["step"].as_str().unwrap()))
        .map(|step| ["host", "stage", "step", "uses", "timeout_seconds", "grace_seconds"].map(|key| &step[key]))
        .collect()
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_releases_calls_are_answered_as_they_were() {
    for release in releases() {
        let lab = Lab::shared();
        lab.move_the_service_to_the_worker();
        let now = release.repeat("lab", upkeel().get_program(), lab.scratch.path());
        let (then, renamed) = (release.answers("lab"), json!("master0"));
        let mut expected = own_steps(&then);
        // The changelog has this difference: a control plane's kubelet goes with its one restart.
        for [_, stage, ..] in expected.iter_mut().filter(|[_, stage, ..]| *stage == "control-plane-kubelets") {
            *stage = &renamed;
        }
        assert_eq!(own_steps(&now), expected);
        lab.assert_tidy();
    }
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_playbook_that_a_release_left_half_done_is_finished() {
    for release in releases() {
        let lab = Lab::shared();
        for host in lab.hosts() {
            unpack(&lab, &release, host, host, "/var/lib");
        }
        let marks = fs::read_to_string(release.path("written/worker0-node.json")).unwrap();
        lab.kubectl(&format!("patch node worker0 --patch-file {}", lab.write("marks.json", &marks)));
        let generation = || lab.on("master0", "cat /var/lib/upkeel/generation").parse::<u64>().unwrap();
        let recorded_generation = generation();

        let before = status(&lab);
        let worker = &before["hosts"][1];
        assert_eq!(before["lock"]["holder"], "alice@laptop");
        assert_eq!([&worker["jobs"][0]["step"], &worker["jobs"][0]["phase"]], ["patch", "finished"]);
        assert!(worker["jobs"][0]["trouble"].as_str().unwrap().contains("status 1"), "{worker}");
        assert!(worker["unfinished"].to_string().contains("maintain/patch"), "{worker}");
        assert!(lab.is_cordoned("worker0"));

        lab.on("worker0", "echo 0 >/root/verdict");
        let run = lab.start_playbook(&release.path("given/playbooks/maintenance.toml"), &[]).end();
        run.exits(0).has(&["step=patch", "outcome=ok"]);
        // The journal says that `prepare` was done, and the Node that its cordon is upkeel's.
        lab.on("worker0", "rm /root/verdict; test ! -e /root/prepared");
        assert!(!lab.is_cordoned("worker0"));
        assert!(generation() > recorded_generation);
        lab.assert_tidy();
    }
}

/// The recorded backup lacks its snapshot, which held Secrets. `long::release` restores a whole one.
#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_releases_backup_is_listed_and_examined() {
    for release in releases() {
        let lab = Lab::shared();
        lab.on("master0", "rm -rf /var/lib/upkeel/backups");
        unpack(&lab, &release, "backup", "master0", "/var/lib/upkeel");
        let in_backup = |script: &str| lab.on("master0", &format!("cd /var/lib/upkeel/backups/*; {script}"));
        let (name, taken) = (in_backup("basename $PWD"), in_backup("sed -n s/^taken=//p meta"));
        let listed = &status(&lab)["backups"][0];
        assert_eq!(json!([listed["name"], listed["taken"], listed["hosts"]]), json!([name, taken, ["master0"]]));

        let restore = || lab.start_agreed(&["etcd", "restore"]).end().exits(3);
        in_backup("echo other data >etcd.db");
        restore().has(&["check=snapshot", &format!("message={name}"), "message=damaged"]);
        // With a checksum that fits, upkeel reads on as far as the CA, which is that of the cluster that was recorded.
        in_backup("sed -i \"s/^snapshot=.*/snapshot=$(sha256sum <etcd.db | cut -c1-64)/\" meta");
        restore().has(&["check=snapshot", "message=another CA"]).lacks(&["message=damaged"]);
        lab.on("master0", "rm -r /var/lib/upkeel/backups");
        lab.assert_tidy();
    }
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_releases_history_is_reported_and_its_timings_are_used() {
    for release in releases_with_trials() {
        let lab = Lab::shared();
        lab.on("master0", "rm -rf /var/lib/upkeel/history");
        unpack(&lab, &release, "history", "master0", "/var/lib/upkeel");
        let report = lab.upkeel(&["report"]).exits(0).stdout;
        for part in ["alice@laptop", "<h1>upkeel trial: lab</h1>", "emulate", "<td>master0</td><td>v1.32.3</td>"] {
            assert!(report.contains(part), "{part} is not in {report}");
        }
        let playbook = release.path("given/playbooks/maintenance.toml");
        lab.upkeel(&["plan", "--playbook", &playbook]).exits(0).says("From this cluster's own timings");
        lab.on("master0", "rm -r /var/lib/upkeel/history");
    }
}
