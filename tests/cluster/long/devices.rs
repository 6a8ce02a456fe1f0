//! A worker with pinned processors and a device plugin.

use crate::harness::lab::{Lab, NEW, OLD, release};

const PIN: &str = "printf 'cpuManagerPolicy: static\nreservedSystemCPUs: \"0\"\n' >>/var/lib/kubelet/config.yaml
    systemctl stop kubelet; rm /var/lib/kubelet/cpu_manager_state; systemctl start kubelet";

const USER: &str =
    "{apiVersion: apps/v1, kind: Deployment, metadata: {name: model}, spec: {selector: {matchLabels: {app: model}},
  strategy: {type: Recreate}, template: {metadata: {labels: {app: model}}, spec: {containers: [{name: model,
    image: 'registry.k8s.io/pause:3.10', resources: {limits: {cpu: 1, memory: 32Mi, example.com/gpu: 1}}}]}}}}";

fn add_plugin(lab: &Lab, host: &str) {
    lab.shell(&format!(
        "home=$LAB/nodes/{host}/rootfs/root; $PROJECT/tests/lab/grpcio $home/plugin
        cp $PROJECT/tests/cluster/long/device_plugin.py $home/plugin"
    ));
    lab.on(host, PIN);
    lab.on(host, "systemd-run -u plugin -p Restart=always -p StandardOutput=append:/root/plugin.log python3 /root/plugin/device_plugin.py");
    lab.kubectl(&format!(r"wait node {host} --for=jsonpath={{.status.allocatable.example\.com/gpu}}=2"));
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_plugin_is_not_disturbed_by_the_rehearsal_and_one_that_stays_away_stops_the_canary() {
    let lab = Lab::quick(OLD, 1, 2);
    lab.workers.iter().for_each(|host| add_plugin(&lab, host));
    lab.apply(&format!("---\n{USER}"));
    lab.kubectl("rollout status deployment model");
    let host = &lab.kubectl("get pods -l app=model -o jsonpath={..nodeName}");
    lab.on(
        host,
        "cd /var/lib/kubelet; grep model cpu_manager_state; grep model device-plugins/kubelet_internal_checkpoint",
    );

    let listings = lab.on(host, "cat /root/plugin.log");
    lab.assert_the_sealed_kubelet_is_harmless(host, || lab.start_rehearsed_upgrade(&release(), &[]));
    lab.wait_until_the_copy_has_gone();
    lab.start_rehearsed_upgrade(&release(), &["--limit", "master0"]).end().exits(0);
    assert_eq!(lab.on(host, "cat /root/plugin.log"), listings);

    lab.workers.iter().for_each(|host| drop(lab.on(host, "touch /root/stays-away")));
    let stopped = lab.start_rehearsed_upgrade(&release(), &["--timeout", "ready=40s"]).end().exits(1);
    assert_eq!(stopped.events(&["step=try-kubelet", "outcome=ok"]).len(), 2);
    assert_eq!(stopped.events(&["event=step_started", "step=drain"]).len(), 1);
    stopped.has(&["event=run_finished", "message=example.com/gpu"]);
    assert_eq!(lab.workers.iter().filter(|host| lab.kubelet_version(host) == NEW).count(), 1);

    lab.workers.iter().for_each(|host| drop(lab.on(host, "rm /root/stays-away")));
    lab.start_upgrade(&release(), &[]).end().exits(0);
    lab.kubectl("rollout status deployment model");
    lab.assert_upgraded();
}
