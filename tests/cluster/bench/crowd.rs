//! A real API server with 1,000 Nodes, 20,000 pods and 2,000 budgets, from nearby and over a slow link.

use serde_json::Value;

use super::workers::reset;
use crate::harness::{
    far::{FROM_AFAR, SlowLink},
    lab::{Lab, NEW, OLD, release},
    run::upkeel,
};

/// The audit log counts upkeel's requests, and the controller manager leaves the Nodes with no kubelet alone.
const CONFIGURATION: &str = "apiServer: {extraArgs: {audit-log-path: /var/log/audit/api.log, \
    audit-policy-file: /var/log/audit/policy}, extraVolumes: [{name: audit, hostPath: /var/log/audit, mountPath: /var/log/audit}]}\\n\
    controllerManager: {extraArgs: {node-monitor-grace-period: 24h, node-startup-grace-period: 24h, node-cidr-mask-size: '27', \
    kube-api-qps: '200'}}";
const PREPARATION: &str = r#"$LAB_TOOL exec master0 sh -c 'mkdir -p /var/log/audit; printf "%s\n" "apiVersion: audit.k8s.io/v1" \
    "kind: Policy" "omitStages: [RequestReceived, ResponseStarted]" \
    "rules: [{level: Metadata, users: [kubernetes-admin], verbs: [get, list, watch]}]" >/var/log/audit/policy'"#;

/// The medians of five runs.
#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    /// Between the second fastest run and the second slowest.
    spread: f64,
    /// On the laptop.
    cpu_seconds: f64,
    mebibytes: f64,
}

fn measure(lab: &Lab, from: &str, command: &str) -> Cost {
    let runs = [(); 5].map(|()| {
        lab.shell(&format!(
            "{from} time -f '%e %U %S %M' -o cost {command} >printed || {{ tail -n 30 printed; exit 1; }}"
        ));
        let figures: Vec<f64> = lab.shell("cat cost").split(' ').map(|figure| figure.parse().unwrap()).collect();
        [figures[0], figures[1] + figures[2], figures[3] / 1024.0]
    });
    let [seconds, cpu_seconds, mebibytes] = [0, 1, 2].map(|column| {
        let mut figures = runs.map(|run| run[column]);
        figures.sort_by(f64::total_cmp);
        figures
    });
    Cost { seconds: seconds[2], spread: seconds[3] - seconds[1], cpu_seconds: cpu_seconds[2], mebibytes: mebibytes[2] }
}

fn command(name: &str) -> String {
    format!("{} {name} -i lab.toml --to {NEW} --bundle {}", upkeel().get_program().display(), release())
}

fn plan(lab: &Lab, from: &str) -> Cost {
    measure(lab, from, &command("plan"))
}

/// Reports what the pods add to a plan that cost `empty` without them, and returns that.
fn added(lab: &Lab, from: &str, name: &str, empty: Cost) -> Cost {
    let crowded = plan(lab, from);
    let kubectl = format!("{}/bin/kubectl --kubeconfig $LAB/kubeconfig", release());
    let list = measure(lab, from, &format!("{kubectl} get --raw /api/v1/pods")).seconds;
    let megabytes = lab.shell("wc -c <printed").parse::<u64>().unwrap() / 1_000_000;
    let added = Cost {
        seconds: crowded.seconds - empty.seconds,
        spread: crowded.spread + empty.spread,
        cpu_seconds: crowded.cpu_seconds - empty.cpu_seconds,
        mebibytes: crowded.mebibytes - empty.mebibytes,
    };
    println!(
        "RESULT plan, {name}: {:.1} s in {:.0} MiB, and {:.1} s without the crowd; \
         one list of {megabytes} MB takes {list:.2} s, and the crowd adds {:.2} times that",
        crowded.seconds,
        crowded.mebibytes,
        empty.seconds,
        added.seconds / list
    );
    println!(
        "RESULT plan, {name}: the crowd adds {:.2} s, give or take {:.2}; {:.2} s of CPU and {:.0} MiB on the laptop",
        added.seconds, added.spread, added.cpu_seconds, added.mebibytes
    );
    added
}

fn report_growth(tenth: Cost, whole: Cost) {
    if tenth.seconds > tenth.spread {
        println!("RESULT plan: ten times the pods add {:.1} times the time", whole.seconds / tenth.seconds);
    } else {
        println!("RESULT plan: the time that a tenth of the pods add is within the noise, so it gives no ratio");
    }
    println!("RESULT plan: ten times the pods add {:.1} times the CPU", whole.cpu_seconds / tenth.cpu_seconds);
}

/// Upgrades the workers one at a time, and puts them back. Returns the seconds for each.
fn rollout(lab: &Lab, from: &str, name: &str) -> f64 {
    let upgrade = format!("{from} {} --skip-rehearsal --yes --output json --state-dir state", command("upgrade"));
    let printed = lab.shell(&upgrade);
    lab.hosts().for_each(|host| assert_eq!(lab.kubelet_version(host), NEW));
    let events = printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let steps: Vec<Value> = events.filter(|event| event["stage"] == "workers" && event["step"].is_string()).collect();
    let time = |text: &Value| text.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let during = time(&steps[0]["time"])..time(&steps[steps.len() - 1]["time"]);
    let log = lab.on("master0", "cat /var/log/audit/api*.log");
    let requests = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let is_own = |request: &Value| {
        during.contains(&time(&request["requestReceivedTimestamp"])) && request["userAgent"].is_null()
    };
    let requests = requests.filter(is_own).count();
    assert_ne!(requests, 0);
    for step in steps.iter().filter(|step| step["event"] == "step_finished") {
        println!("{} {} {}", step["seconds"], step["host"], step["step"]);
    }
    let workers = lab.workers.len();
    let seconds = during.end.duration_since(during.start).as_secs_f64() / workers as f64;
    println!("RESULT a worker, {name}: {seconds:.1} s, and {} reads of the API", requests / workers);
    reset(lab);
    seconds
}

fn add_crowd(lab: &Lab, first: usize, end: usize) {
    lab.shell(&format!(
        "{}/bin/kubectl --kubeconfig $LAB/kubeconfig proxy --port 8001 >proxy 2>&1 &
        trap \"kill $!\" EXIT
        until grep -qs Starting proxy; do sleep 0.1; done
        $PROJECT/tests/lab/crowd.py 8001 {first} {end}",
        release()
    ));
    // The controllers have caught up once every budget has been counted.
    lab.wait_on(
        "master0",
        &format!(
            "[ $(kubectl --kubeconfig /etc/kubernetes/admin.conf get pdb -A | grep -c '^crowd.* N/A  *2 ') = {} ]",
            2 * end
        ),
    );
}

#[test]
#[ignore = "a benchmark; see docs/performance.md"]
fn a_crowded_cluster_over_a_slow_link() {
    let lab = Lab::custom(OLD, 3, PREPARATION, CONFIGURATION);
    lab.shell("$PROJECT/tests/lab/need time");
    let _link = SlowLink::open();
    lab.start_upgrade(&release(), &["--limit", "control-planes"]).end().exits(0);
    let small = rollout(&lab, "", "on the small lab");
    // Every plan comes after a rollout and its reset, so that they differ in nothing but the crowd.
    let [near, far] = ["command", FROM_AFAR].map(|from| plan(&lab, from));

    add_crowd(&lab, 0, 100);
    let tenth = added(&lab, "command", "2,000 pods", near);
    add_crowd(&lab, 100, 1000);
    let whole = added(&lab, "command", "20,000 pods", near);
    report_growth(tenth, whole);
    added(&lab, FROM_AFAR, "20,000 pods from afar", far);
    let crowded = rollout(&lab, FROM_AFAR, "in the crowd, from afar");
    println!("RESULT a worker takes {:.2} times as long in the crowd, from afar", crowded / small);
}
