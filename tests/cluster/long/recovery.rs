//! The commands of docs/recovery.md, each on a cluster that has its symptom.

use serde_json::{Value, json};

use crate::harness::{
    lab::{Lab, NEW, OLD, attempt},
    manual::commands,
    mirror::Mirror,
    run::{Signal, upkeel},
};

const PAGE: &str = "recovery.md";
const AGREED: [&str; 3] = ["--yes", "--output", "json"];

fn write_inventory(lab: &Lab, settings: &str) {
    lab.inventory(&format!("name = 'lab'\n{settings}"));
    lab.shell("cp lab.toml prod.toml");
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn the_api_is_down_for_its_certificates_and_then_for_etcds_data() {
    let lab = Lab::fresh(1, 0);
    write_inventory(&lab, "");
    let [status, logs, restore] = commands(PAGE, "The API is down");
    let [renew] = commands(PAGE, "Certificates have expired");

    for file in ["pki/apiserver-etcd-client.crt", "pki/etcd/server.crt"] {
        lab.shorten_certificate("master0", file, "pki/etcd/ca", 0);
    }
    lab.on("master0", "pkill -KILL -x kube-apiserver");
    // First the API server only warns, and then it gives up.
    for sign in ["[ $(grep -c 'certificate has expired') -ge 10 ]", "grep -q 'error creating storage factory'"] {
        lab.wait_on("master0", &format!("cat /var/log/pods/*/kube-apiserver/*.log | {sign}"));
        let collected = lab.start_as_printed(&logs, &["--output", "json"]).end().exits(0);
        let collected: Value = serde_json::from_str(&collected.stdout).unwrap();
        let diagnosis =
            attempt(upkeel().args(["diagnose", collected["hosts"][0]["folder"].as_str().unwrap()])).unwrap();
        assert!(diagnosis.contains("`upkeel certs renew`"), "{diagnosis}");
    }
    lab.start_as_printed(&status, &[]).end().exits(1).says("The API could not be asked");
    lab.start_as_printed(&renew, &AGREED).end().exits(0);
    lab.assert_healthy();

    lab.kubectl("create configmap kept");
    lab.upkeel(&["etcd", "snapshot"]).exits(0);
    lab.on("master0", "rm -rf /var/lib/etcd/*; pkill -KILL -x etcd");
    lab.wait_on("master0", "! kubectl --request-timeout=3s get configmap kept");
    lab.start_as_printed(&restore, &AGREED).end().exits(0);
    lab.get("configmap kept");
    lab.assert_healthy();
    lab.assert_tidy();
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_host_dies_the_laptop_is_lost_and_a_step_fails() {
    let (lab, mirror) = (Lab::quick(OLD, 1, 2), Mirror::start("127.0.0.1", false));
    mirror.publish(NEW);
    write_inventory(&lab, &mirror.settings());

    let [without_the_host] = commands(PAGE, "A host is dead");
    lab.kubectl("taint node master0 node-role.kubernetes.io/control-plane-");
    // Kubernetes would take five minutes to replace a dead Node's pods.
    lab.kubectl("drain worker1 --ignore-daemonsets");
    lab.kubectl("uncordon worker1");
    lab.kubectl("rollout status deployment web");
    lab.lose("worker1");
    let run = lab.start_as_printed(&without_the_host.replace("worker7", "worker1"), &AGREED).end().exits(0);
    assert_eq!(run.last_event()["unfinished"], json!(["worker1"]));
    assert_eq!(["worker0", "worker1"].map(|host| lab.kubelet_version(host)), [NEW, OLD]);
    lab.control(&["thaw", "worker1"]);
    lab.control(&["mend", "worker1"]);
    lab.kubectl("wait --for=condition=Ready node worker1 --timeout=3m");

    // Each command has a state folder of its own, as on another laptop. Only the old kubelet can start.
    let [status, upgrade] = commands(PAGE, "The laptop is lost");
    let drop_in = "/etc/systemd/system/kubelet.service.d";
    let refusal = format!(r#"[Service]\nExecStartPre=sh -c "kubelet --version | grep {OLD}"\n"#);
    lab.on("worker1", &format!("mkdir -p {drop_in}; printf '{refusal}' >{drop_in}/x.conf"));
    let lost = lab.start_as_printed(&upgrade, &AGREED).until(&["step=kubeadm-node", "event=step_started"]);
    lost.signal(Signal::KILL).end();
    lab.start_as_printed(&status, &[]).end().exits(0).says("cordoned");
    let failed = lab.start_as_printed(&upgrade, &AGREED).end().exits(1).has(&["check=resume"]);
    let failed = failed.says("worker1 (at kubelet, cordoned)");

    let [status, upgrade] = commands(PAGE, "A step failed");
    assert!(failed.next().unwrap().contains(upgrade.trim_start_matches("upkeel")), "{:?}", failed.next());
    lab.start_as_printed(&status, &[]).end().exits(0).says("cordoned");
    lab.on("worker1", &format!("rm {drop_in}/x.conf"));
    lab.start_as_printed(&upgrade, &AGREED).end().exits(0);
    lab.assert_upgraded();
}
