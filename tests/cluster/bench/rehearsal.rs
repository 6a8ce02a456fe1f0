//! What a rehearsal costs: its time, its memory, and the real API's latency meanwhile.

use std::{
    fmt::Write,
    time::{Duration, Instant},
};

use crate::harness::{
    lab::{Lab, NEW, release},
    run::{Signal, let_it_last},
};

/// Prints the seconds that the API takes to list the Nodes, and the KiB that the copy's processes hold.
const SAMPLE: &str = r"cd /etc/kubernetes/pki
curl -fsS -o /dev/null -w '%{time_total} ' --cacert ca.crt --cert apiserver-kubelet-client.crt --key apiserver-kubelet-client.key \
  https://$(hostname):6443/api/v1/nodes
for pid in $(pgrep '^(kube|etcd)'); do
  if grep -qs upkeel-job /proc/$pid/cgroup; then grep -s VmRSS /proc/$pid/status || true; fi
done | awk '{kib += $2} END {print kib + 0}'";

fn sample(lab: &Lab) -> (Duration, u64) {
    let_it_last(1);
    let line = lab.on("master0", SAMPLE);
    let (seconds, kib) = line.split_once(' ').unwrap();
    (Duration::from_secs_f64(seconds.parse().unwrap()), kib.parse().unwrap())
}

fn latency(samples: &[(Duration, u64)]) -> String {
    let mut times: Vec<u128> = samples.iter().map(|(time, _)| time.as_millis()).collect();
    times.sort_unstable();
    format!("median {} ms, worst {} ms", times[times.len() / 2], times[times.len() - 1])
}

fn objects(lab: &Lab) -> usize {
    let metrics = lab.kubectl("get --raw /metrics");
    let counts = metrics.lines().filter(|line| line.starts_with("apiserver_storage_objects{"));
    counts.filter_map(|line| line.rsplit(' ').next()?.parse::<usize>().ok()).sum()
}

fn measure(lab: &Lab, count: usize) {
    let idle: Vec<_> = (0..10).map(|_| sample(lab)).collect();
    let started = Instant::now();
    let mut run = lab.start(&["rehearse", "--to", NEW, "--bundle", &release()]);
    let mut meanwhile = Vec::new();
    while !run.has_ended() {
        meanwhile.push(sample(lab));
    }
    let seconds = started.elapsed().as_secs();
    run.end().exits(0).says("in the copy, the upgrade changes");
    let mib = meanwhile.iter().map(|(_, kib)| kib / 1024).max().unwrap();
    println!(
        "RESULT {count} objects: {seconds} s, {mib} MiB; the API: {}, and {} before",
        latency(&meanwhile),
        latency(&idle)
    );
}

#[test]
#[ignore = "a benchmark; see docs/performance.md"]
fn at_ten_times_the_objects() {
    let lab = Lab::fresh(1, 1);
    lab.upkeel(&["push", "--bundle", &release()]).exits(0);
    let count = objects(&lab);
    measure(&lab, count);

    let mut more = String::new();
    for number in 0..9 * count {
        let (kind, field) = [("ConfigMap", "data"), ("Secret", "stringData")][number % 2];
        let text = "x".repeat(2000);
        writeln!(more, "---\n{{apiVersion: v1, kind: {kind}, metadata: {{name: o{number}}}, {field}: {{a: {text}}}}}")
            .unwrap();
    }
    lab.kubectl(&format!("create -f {}", lab.write("more.yaml", &more)));
    measure(&lab, 10 * count);
}

/// The copy runs beside them, so the last one's end is the most that they can have added.
#[test]
#[ignore = "a benchmark; see docs/performance.md"]
fn sealed_kubelets_on_six_hosts() {
    let lab = Lab::fresh(3, 3);
    let run = lab.start_rehearsed_upgrade(&release(), &[]).until(&["event=stage_started", "stage=probe-start"]);
    let run = run.signal(Signal::INT).end();
    let time = |pattern: &[&str]| {
        let last = run.events(pattern).pop().unwrap();
        last["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap()
    };
    assert_eq!(run.events(&["step=try-kubelet", "outcome=ok"]).len(), 6);
    let begun = time(&["event=stage_started", "stage=rehearse"]);
    let [kubelets, whole] = ["step=try-kubelet", "step=rehearse"]
        .map(|step| time(&["event=step_finished", step]).duration_since(begun).as_secs_f64());
    println!("RESULT six kubelets were sent and tried in {kubelets:.1} s, of the rehearsal's {whole:.1} s");
}
