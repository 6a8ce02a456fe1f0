//! What runs on a cluster, where it stands, and whether a host comes back with all that it had.

use serde_json::{Value, json};

use crate::harness::{
    lab::{Lab, NEW, release},
    mirror::Mirror,
    state::is_ready,
};

/// Records that are as Helm writes them, with a value that must not leave the cluster's keeping.
const RELEASES: &str = r#"
record() {
  printf '{"name": "%s", "chart": {"metadata": {"name": "shop", "version": "2.1.0", "kubeVersion": "%s"}}, "config": {"key": "s3same"}}' "$1" "$2" |
    gzip | base64 -w0
}
add() {
  kubectl create $1 "sh.helm.release.v1.$2.v$3" --from-literal=release="$(record "$2" "$5")"
  kubectl label "${1% *}" "sh.helm.release.v1.$2.v$3" owner=helm name="$2" status="$4"
}
add "secret generic" narrow 1 deployed '>=1.21.0-0 <1.33.0-0'
add configmap mapped 1 deployed '1.32.x'
for number in $(seq 11); do add "secret generic" "wide$number" 2 deployed '>=1.21.0-0'; done
add "secret generic" wide1 1 superseded '<1.33'
kubectl run mesh --image=r.example/istio/pilot:1.22.3 --overrides='{"spec": {"nodeSelector": {"no": "node"}}}'
"#;

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn check_says_where_a_cluster_stands_and_a_charts_limit_blocks_its_upgrade() {
    let lab = Lab::shared();
    let mirror = Mirror::start("127.0.0.1", false);
    mirror.shell("echo v1.32.9 >release/stable-1.32.txt");
    lab.write("support.toml", "kubernetes = [{ version = '1.32', end_of_life = 2999-01-01 }]");
    lab.inventory(&format!("{}\nchecks.support = 'support.toml'", mirror.settings()));
    lab.on("master0", &format!("set -e{RELEASES}"));

    let checked = lab.upkeel(&["check", "--output", "json"]).exits(0);
    assert!(!checked.stdout.contains("s3same"));
    let standing = serde_json::from_str::<Value>(&checked.stdout).unwrap()[0].take();
    assert_eq!([&standing["kubelets"], &standing["advice"]["route"]], [&json!({"v1.32.3": 2}), &json!(["v1.32.9"])]);
    assert_eq!([&standing["etcd"]["members"], &standing["etcd"]["working"]], [1, 1]);
    assert_eq!(standing["add_ons"].as_array().unwrap().len(), 14);
    let ends: jiff::civil::Date = standing["certificate"]["ends"].as_str().unwrap().parse().unwrap();
    assert!((364..=366).contains(&(ends - jiff::ZonedDateTime::now().date()).get_days()), "kubeadm's last a year");
    lab.assert_tidy();

    let plan = |allowed: &str| lab.upkeel(&["plan", "--to", NEW, "--bundle", &release(), "--allow", allowed]);
    plan("charts=default/narrow").exits(3).says("--allow charts=default/mapped");
    let allowed = plan("charts=default/narrow,charts=default/mapped").exits(0);
    allowed.says("Istio 1.22.3 supports Kubernetes 1.27 - 1.30, and not 1.33").says("shop-2.1.0");

    lab.inventory("");
    lab.kubectl("create pdb all --selector=app=web --min-available=100%");
    lab.wait_on("master0", "kubectl get pdb all -o jsonpath={.status.observedGeneration} | grep 1");
    lab.upkeel(&["check"]).exits(3).says("the budget default/all never allows").says("--to 1.33, and then 1.34");
    lab.shell("cp lab.toml twin.toml");
    let rows = lab.upkeel(&["check", "-i", "lab.toml", "-i", "twin.toml"]).exits(3).stdout;
    assert_eq!(rows.lines().filter(|row| row.contains("v1.32.3") && row.ends_with("budgets")).count(), 2, "{rows}");
    lab.on("master0", "kubectl delete pdb/all pod/mesh; kubectl delete secrets,configmaps -l owner=helm");
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_host_that_lacks_a_mount_a_service_or_a_device_stops_the_rollout() {
    let lab = Lab::shared();
    let offer = |count: &str| {
        let status = format!(
            r#"{{"status":{{"capacity":{{"example.com/gpu":{count}}},"allocatable":{{"example.com/gpu":{count}}}}}}}"#
        );
        lab.on("master0", &format!("kubectl patch node worker0 --subresource=status --type=merge -p '{status}'"));
    };
    offer("2");
    let mount = "mkdir -p /srv/data /var/lib/containerd/disk; mount --bind /var/lib/containerd/disk /srv/data";
    lab.on("worker0", &format!("{mount}; systemd-run --unit=agent sleep infinity"));
    let loses = "name = 'lose'\nrun = 'umount /srv/data; systemctl kill --signal=KILL agent'";
    let playbook = lab.playbook("lose", "worker0", &["uses = 'drain'", loses, "uses = 'uncordon'", "uses = 'ready'"]);
    let run = |more: &[&str]| lab.start_playbook(&playbook, more).end();

    run(&["--timeout", "uncordon=5s"])
        .exits(1)
        .says("the mount /srv/data, the service agent.service")
        .says("--allow host-parts=NAME");
    let node = lab.get("node worker0");
    assert!(is_ready(&node) && node["spec"]["unschedulable"] == true);

    // The next run still expects what the first one saw.
    lab.on("worker0", mount);
    offer("1");
    let allowed = ["--allow", "host-parts=agent.service"];
    let waiting = lab.start_playbook(&playbook, &allowed).until(&["step=ready", "activity=example.com/gpu (1 of 2)"]);
    offer("2");
    waiting.end().exits(0);
    offer("null");
    lab.on("worker0", "umount /srv/data; systemctl reset-failed agent");
    lab.assert_tidy();
}
