//! What an upgrade costs the cluster's users, against Kubernetes' documented procedure.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::harness::{
    client::Client,
    history::History,
    lab::{KEEPALIVED, Lab, NEW, OLD, Settings, USUAL_SYNC, home, release},
    workload::{LONE_PORT, lone_replica},
    writer::{Connection, Writer, outages, outages_of},
};

const PATCH: &str = "v1.34.3";
const PAUSE: Duration = Duration::from_millis(200);
/// A drain leaves its pod where it is.
const CALLER: &str =
    "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: caller}, spec: {selector: {matchLabels: {app: caller}},
  template: {metadata: {labels: {app: caller}}, spec: {nodeSelector: {kubernetes.io/hostname: worker0},
    containers: [{name: caller, image: 'lab.local/busybox:1', imagePullPolicy: Never, args: [sleep, '98765']}]}}}}";
/// In that pod's network, with the host's curl.
const CALLS: &str = r#"while :; do
  at=$(date +%s%3N)
  curl -fsk -m 2 -o /dev/null https://10.96.0.1/livez && echo "$at good" || echo "$at bad"
  sleep 0.2
done >/root/calls"#;

fn by_upkeel(lab: &Lab) {
    let run = lab.start_upgrade(&release(), &[]).end().exits(0);
    println!("upkeel's own count: {}", run.last_event()["cost"]);
}

fn by_the_book(version: &str) -> impl Fn(&Lab) {
    move |lab| println!("{}", lab.shell(&format!("$PROJECT/tests/lab/by-the-book {version}")))
}

fn report(name: &str, client: &str, outages: &[f64]) {
    println!("RESULT {name}, {client}: away for {:.1} s, in {outages:.1?}", outages.iter().sum::<f64>().abs());
}

fn time_away(name: &str, lab: Lab, upgrade: impl Fn(&Lab)) {
    lab.apply(CALLER);
    lab.kubectl("rollout status daemonset caller");
    let enter = "nsenter --net --target $(pgrep -of 'sleep 9876[5]')";
    lab.on(
        "worker0",
        &format!("cat >/root/caller <<'END'\n{CALLS}\nEND\nsystemd-run -u caller {enter} sh /root/caller"),
    );
    lab.wait_on("worker0", "grep -q good /root/calls");
    let writers =
        [Connection::New, Connection::Kept].map(|connection| (connection, Writer::pausing(PAUSE, connection)));
    upgrade(&lab);
    let calls = lab.on("worker0", "systemctl stop caller; cat /root/calls");
    for (connection, writer) in writers {
        report(name, &format!("{connection:?} connections"), &outages_of(&writer.stop()));
    }
    let call = |line: &str| {
        let (at, verdict) = line.split_once(' ').unwrap();
        (Timestamp::from_millisecond(at.parse().unwrap()).unwrap(), verdict == "good")
    };
    report(name, "the Service from a pod", &outages(calls.lines().map(call)));
    lab.hosts().for_each(|host| assert_eq!(lab.kubelet_version(host), NEW));
}

fn compare(name: &str, runs: usize, boot: impl Fn() -> Lab) {
    for _ in 0..runs {
        time_away(&format!("{name} by upkeel"), boot(), by_upkeel);
    }
    time_away(&format!("{name} by the book"), boot(), by_the_book(NEW));
}

#[test]
#[ignore = "a benchmark; see docs/performance.md"]
fn time_away_behind_haproxy() {
    compare("3+1 behind haproxy", 3, || Lab::fresh(3, 1));
}

#[test]
#[ignore = "a benchmark; see docs/performance.md"]
fn time_away_with_keepalived() {
    compare("3+1 with keepalived", 3, || Lab::booted_with(&[KEEPALIVED], OLD, 3, 1));
}

#[test]
#[ignore = "a benchmark; see docs/performance.md"]
fn one_control_planes_time_away_behind_haproxy() {
    compare("1+1 behind haproxy", 1, || Lab::fresh(1, 1));
}

#[test]
#[ignore = "a benchmark; see docs/performance.md"]
fn one_control_planes_time_away_with_keepalived() {
    compare("1+1 with keepalived", 1, || Lab::booted_with(&[KEEPALIVED], OLD, 1, 1));
}

#[test]
#[ignore = "a benchmark; see docs/performance.md"]
fn a_patch_with_no_drain_behind_haproxy() {
    patch_with_no_drain(&[]);
}

#[test]
#[ignore = "a benchmark; see docs/performance.md"]
fn a_patch_with_no_drain_with_keepalived() {
    patch_with_no_drain(&[KEEPALIVED]);
}

fn patch_with_no_drain(settings: Settings) {
    let timed = |name: &str, upgrade: &dyn Fn(&Lab)| {
        let lab = Lab::booted_with_sync(settings, "v1.34.0", 3, 3, USUAL_SYNC);
        lab.control(&["build", PATCH]);
        lab.inventory("rollout.max_unavailable = 2");
        let containers = || lab.kubectl("get pods -o jsonpath={..containerID}");
        let (before, started) = (containers(), Instant::now());
        upgrade(&lab);
        let seconds = started.elapsed().as_secs_f64();
        println!("RESULT a patch of 3+3 by {name}: {seconds:.0} s; pods were restarted: {}", containers() != before);
        seconds
    };
    let bundle = format!("{}/release/{PATCH}", home().display());
    let arguments = ["upgrade", "--to", PATCH, "--bundle", &bundle, "--no-drain", "--skip-rehearsal"];
    let own = timed("upkeel", &|lab| super::upgrade::profile(&lab.start_agreed(&arguments).end().exits(0)));
    println!("RESULT a patch with no drain: {:.2} times the baseline", own / timed("the book", &by_the_book(PATCH)));
}

#[test]
#[ignore = "a benchmark; see docs/performance.md"]
fn a_lone_replica_behind_haproxy() {
    drain_around_a_lone_replica(&[]);
}

#[test]
#[ignore = "a benchmark; see docs/performance.md"]
fn a_lone_replica_with_keepalived() {
    drain_around_a_lone_replica(&[KEEPALIVED]);
}

fn drain_around_a_lone_replica(settings: Settings) {
    let lab = Lab::booted_with(settings, OLD, 1, 3);
    lab.apply(&lone_replica());
    lab.kubectl("delete pdb lone");
    let cycle = lab.playbook("cycle", "workers", &["uses = 'drain'", "uses = 'uncordon'", "uses = 'ready'"]);
    for surge in [true, false] {
        lab.inventory(&format!("drain.surge = {surge}"));
        let history = History::record();
        let client = Client::balanced_at(LONE_PORT, &history);
        let moves =
            lab.start_playbook(&cycle, &[]).end().exits(0).events(&["event=pod_evicted", "workload=default/lone"]);
        let (sent, failed) = client.stop();
        println!(
            "RESULT a lone replica with surge = {surge}: {} of {sent} calls failed in {} moves",
            failed.len(),
            moves.len()
        );
    }
}
