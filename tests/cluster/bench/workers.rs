//! The worker stage on twelve real workers: a sliding window, against one at a time and against lockstep batches.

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
    lab.kubectl(&format!(
        "wait node -l !node-role.kubernetes.io/control-plane --for=jsonpath={{.status.nodeInfo.kubeletVersion}}={OLD}"
    ));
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

#[test]
#[ignore = "a benchmark; see docs/performance.md"]
fn twelve_workers() {
    let lab = Lab::fresh(1, 12);
    lab.inventory("rollout.relay = true");
    lab.start_upgrade(&release(), &["--limit", "control-planes"]).end().exits(0);
    let workloads =
        WORKLOADS.map(|(name, replicas, most, stop)| deployment(name, replicas, (2, stop), "") + &budget(name, most));
    lab.apply(&format!("---\n{DNS}\n{}", workloads.concat()));
    let careful = lab.write("careful.toml", &batches(&["0:0", "1:4", "5:8", "9:11"]));
    let bold = lab.write("bold.toml", &batches(&["0:3", "4:7", "8:11"]));
    let ways = [
        ("a window of 4", ["--max-unavailable", "4"]),
        ("a canary and batches of 4", ["--playbook", &careful]),
        ("batches of 4 with no canary", ["--playbook", &bold]),
        ("one at a time", ["--max-unavailable", "1"]),
    ];
    let [window, careful, bold, serial] = ways.map(|(name, arguments)| {
        reset(&lab);
        let (web, dns) = (Client::start(), Client::dns());
        let run = lab.start_upgrade(&release(), &arguments).end().exits(0);
        let ((requests, failed), (lookups, lost), seconds) = (web.stop(), dns.stop(), stage_seconds(&run));
        lab.hosts().for_each(|host| assert_eq!(lab.kubelet_version(host), NEW));
        let spent = |step: &str| run.events(&["event=step_finished", "stage=workers", step]).iter().filter_map(|one| one["seconds"].as_f64()).sum::<f64>();
        println!("{:.0?} {failed:?} {lost:?}", ["step=gate", "step=drain", "step=kubeadm", "step=kubelet", "step=ready"].map(|step| (step, spent(step))));
        let held: BTreeSet<_> = run.events(&["activity=waiting to evict"]).iter().map(|event| event["host"].to_string()).collect();
        let drains = run.events(&["event=step_finished", "step=drain"]);
        println!("drains took {:.0?}; {} were held up", drains.iter().filter_map(|one| one["seconds"].as_f64()).collect::<Vec<_>>(), held.len());
        println!(
            "RESULT 12 workers, {name}: {seconds:.0} s; {} evictions of 26 pods; {} of {requests} requests and {} of {lookups} lookups failed",
            run.events(&["line=evicting "]).len(),
            failed.len(),
            lost.len(),
        );
        seconds
    });
    println!(
        "RESULT 12 workers: {:.2} times as fast as serial, {:.2} as batches, {:.2} as batches with no canary",
        serial / window,
        careful / window,
        bold / window
    );
}
