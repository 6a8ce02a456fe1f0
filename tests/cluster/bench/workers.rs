//! The worker stage on twelve real workers: a sliding window, against the documented procedure and against lockstep batches.

use std::collections::BTreeSet;

use crate::harness::{
    client::Client,
    lab::{Lab, NEW, OLD, release},
    run::Ended,
    workload::{budget, deployment},
};

const DNS: &str = "{apiVersion: v1, kind: Service, metadata: {name: dns, namespace: kube-system},
  spec: {type: NodePort, selector: {k8s-app: kube-dns}, ports: [{port: 53, protocol: UDP, nodePort: 30053}]}}";

/// Name, replicas, budget, and seconds to shut down. `web`, the lab's own, has three replicas and a budget of one.
const WORKLOADS: [(&str, usize, usize, u32); 3] = [("api", 12, 4, 10), ("queue", 6, 2, 15), ("db", 3, 1, 15)];

/// Puts the workers back at the old version, with new pods spread over them.
pub fn reset(lab: &Lab) {
    for host in &lab.workers {
        lab.shell(&format!("install $LAB/release/{OLD}/bin/* $LAB/nodes/{host}/rootfs/usr/bin"));
        lab.on(host, "rm -rf /var/lib/upkeel/previous; systemctl restart kubelet");
    }
    let workers = lab.workers.join(" ");
    lab.kubectl(&format!("wait node {workers} --for=jsonpath={{.status.nodeInfo.kubeletVersion}}={OLD}"));
    lab.kubectl("delete pod --all --grace-period=1");
    lab.kubectl("-n kube-system delete pod -l k8s-app=kube-dns");
    lab.kubectl("wait --for=condition=Ready pod --all");
    lab.kubectl("-n kube-system wait --for=condition=Ready pod --all");
}

/// Each range of workers is a stage, which ends before the next begins.
fn batches(ranges: &[&str]) -> String {
    let steps =
        ["gate", "drain", "kubeadm-node", "kubelet", "uncordon", "ready"].map(|name| format!("{{ uses = '{name}' }}"));
    let stage = |name: &str, hosts: &str, steps: &str| {
        format!("[[stage]]\nname = '{name}'\nhosts = '{hosts}'\nstrategy = 'parallel'\nstep = [{steps}]\n")
    };
    let chore = |name: &str| stage(name, "all", &format!("{{ uses = '{name}' }}"));
    let batch = |range: &&str| stage(&format!("workers {range}"), &format!("worker[{range}]"), &steps.join(", "));
    [chore("push"), chore("backup"), ranges.iter().map(batch).collect(), chore("verify"), chore("clean-up")].concat()
}

fn stage_seconds(run: &Ended) -> f64 {
    let start = |stage| {
        run.events(&["event=stage_started", stage])[0]["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap()
    };
    start("stage=verify").duration_since(start("stage=workers")).as_secs_f64()
}

/// The seconds from master0's new kubelet to the last worker's, as systemd saw them start. The hosts share a clock.
fn from_master0_to_the_last_worker(lab: &Lab, upgrade: impl FnOnce()) -> f64 {
    lab.shell(&format!("install $LAB/release/{OLD}/bin/kubelet $LAB/nodes/master0/rootfs/usr/bin"));
    lab.on("master0", "systemctl restart kubelet");
    lab.kubectl(&format!("wait node master0 --for=jsonpath={{.status.nodeInfo.kubeletVersion}}={OLD}"));
    reset(lab);
    upgrade();
    let started = |host: &str| {
        let microseconds = lab.on(host, "systemctl show kubelet -p ExecMainStartTimestampMonotonic --value");
        microseconds.trim().parse::<f64>().unwrap() / 1e6
    };
    let first = started("master0");
    let after: Vec<f64> = lab.workers.iter().map(|host| started(host) - first).collect();
    assert!(after.iter().all(|seconds| *seconds > 0.0), "{after:?}");
    after.into_iter().fold(0.0, f64::max)
}

fn with_clients<T>(lab: &Lab, name: &str, upgrade: impl FnOnce() -> T) -> T {
    let (web, dns) = (Client::start(), Client::dns());
    let value = upgrade();
    let ((requests, failed), (lookups, lost)) = (web.stop(), dns.stop());
    lab.hosts().for_each(|host| assert_eq!(lab.kubelet_version(host), NEW));
    let (failed, lost) = (failed.len(), lost.len());
    println!("RESULT 12 workers, {name}: {failed} of {requests} requests and {lost} of {lookups} lookups failed");
    value
}

/// Returns the seconds of the workers' stages.
fn by_upkeel(lab: &Lab, name: &str, arguments: &[&str]) -> f64 {
    let run = with_clients(lab, name, || lab.start_upgrade(&release(), arguments).end().exits(0));
    for step in run.events(&["event=step_finished"]).iter().filter(|step| step["seconds"].as_f64() > Some(1.0)) {
        println!("{} {} {} {}", step["time"], step["seconds"], step["host"], step["step"]);
    }
    let held: BTreeSet<_> =
        run.events(&["activity=waiting to evict"]).iter().map(|event| event["host"].to_string()).collect();
    let (seconds, evictions) = (stage_seconds(&run), run.events(&["line=evicting "]).len());
    println!("RESULT 12 workers, {name}: {seconds:.0} s; {evictions} evictions; {} drains held up", held.len());
    seconds
}

#[test]
#[ignore = "a benchmark; see docs/performance.md"]
fn twelve_workers() {
    let lab = Lab::fresh(1, 12);
    lab.inventory("rollout.relay = true");
    lab.start_upgrade(&release(), &["--limit", "control-planes"]).end().exits(0);
    let workloads =
        WORKLOADS.map(|(name, replicas, most, stop)| deployment(name, replicas, (2, stop), "") + &budget(name, most));
    lab.apply(&format!("---\n{DNS}\n{}", workloads.concat()));

    let mut window = 0.0;
    let own = from_master0_to_the_last_worker(&lab, || {
        window = by_upkeel(&lab, "a window of 4", &["--max-unavailable", "4"]);
    });
    let book = from_master0_to_the_last_worker(&lab, || {
        let script = format!("$PROJECT/tests/lab/by-the-book {NEW} --kubelets");
        println!("{}", with_clients(&lab, "by the book", || lab.shell(&script)));
    });
    println!(
        "RESULT 12 workers, from master0's kubelet to the last: {own:.0} s, and {book:.0} s by the book; {:.2} times as fast",
        book / own
    );

    for (name, ranges) in [
        ("a canary and batches of 4", &["0:0", "1:4", "5:8", "9:11"][..]),
        ("batches of 4 with no canary", &["0:3", "4:7", "8:11"]),
    ] {
        reset(&lab);
        let seconds = by_upkeel(&lab, name, &["--playbook", &lab.write("batches.toml", &batches(ranges))]);
        println!("RESULT 12 workers: the window is {:.2} times as fast as {name}", seconds / window);
    }
}
