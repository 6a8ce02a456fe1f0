//! Failures that plain kubeadm meets with silence, or only when it is too late.

use crate::harness::lab::{Lab, NEW, release};

const SPELL_OUT_DEFAULTS: &str = r"cd /etc/kubernetes
kubectl -n kube-system get cm kubeadm-config -o yaml | sed 's,^\( *\)dataDir: .*,&\n\1imageTag: 3.5.16-0,' | kubectl replace -f -
sed -e '/^      timeoutSeconds:/a\      successThreshold: 1' -e '/^  hostNetwork:/i\  dnsPolicy: ClusterFirst\n  restartPolicy: Always' \
  manifests/etcd.yaml >next
mv next manifests/etcd.yaml";

const VIRTUAL_NODE: &str = r#"echo '{"apiVersion": "v1", "kind": "Node",
  "metadata": {"name": "virtual", "labels": {"node-role.kubernetes.io/control-plane": ""}}}' | kubectl create -f -
kubectl patch node virtual --subresource=status -p '{"status": {"conditions": [{"type": "Ready", "status": "False"}]}}'"#;

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn five_failures_are_foreseen_and_four_are_handled() {
    let lab = Lab::fresh(1, 1);
    lab.on("master0", SPELL_OUT_DEFAULTS);
    lab.on("master0", VIRTUAL_NODE);
    lab.kubectl("-n kube-system delete ds/kube-proxy cm/kube-proxy");
    lab.on(
        "worker0",
        "echo 'maxPods: 77' >>/var/lib/kubelet/config.yaml; ctr -n k8s.io images rm registry.k8s.io/pause:3.10",
    );
    lab.encrypt_a_secret();
    let before = lab.fingerprint();
    let plan = lab.upkeel(&["plan", "--to", NEW, "--bundle", &lab.bundle_without(&["images/pause.tar"])]).exits(3);
    plan.says("blocker [images] worker0: neither the host nor the bundle has registry.k8s.io/pause:3.10")
        .says("handled [hand-edits] master0: kubeadm would drop hand edits to kube-apiserver.yaml: --encryption-provider-config=")
        .says(r#"extraVolumes: [{"hostPath":"/etc/kubernetes/enc","#)
        .says("handled [manifest-defaults] master0: etcd.yaml")
        .says("handled [addons] kube-proxy is not in the cluster")
        .says("handled [virtual-nodes] virtual has no real kubelet")
        .says(r#"handled [kubelet-settings] worker0: kubeadm would overwrite its own kubelet settings: {"maxPods":77}"#);
    assert_eq!(lab.fingerprint(), before);

    // A patch of the admin's own shifts the flags, and must not disturb the one that carries the edits.
    let bundle = lab.bundle_with(&[(
        "patches/kube-apiserver+json.json",
        r#"[{"op": "add", "path": "/spec/containers/0/command/1", "value": "--v=1"}]"#,
    )]);
    let untouched =
        |node: serde_json::Value| !node.to_string().contains("upkeel") && node["spec"]["unschedulable"].is_null();
    // Nothing has taken kube-proxy's place, so the new CoreDNS pods cannot be reached, and the probe is right to say so.
    lab.start_upgrade(&bundle, &["--allow", "probe=dns"]).end().exits(0).lacks(&["line=did not change"]);
    lab.assert_the_secret_is_readable();
    assert!(!lab.kubectl("-n kube-system get ds,cm -o name").contains("kube-proxy"));
    assert!(untouched(lab.get("node virtual --show-managed-fields")));
    assert_eq!(lab.get("node worker0")["status"]["capacity"]["pods"], "77");
    assert!(lab.on("master0", "cat /etc/kubernetes/manifests/kube-apiserver.yaml").contains("--v=1"));
    assert!(lab.on("master0", "cat /var/lib/upkeel/backups/*/files/etc/kubernetes/enc/enc.yaml").contains("aescbc"));
    lab.start_upgrade(&release(), &[]).end().exits(0).lacks(&["event=step_started"]);
    lab.kubectl("delete node virtual");
    lab.assert_nodes_at(NEW);
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn reported_faults_are_named_before_any_change() {
    let lab = Lab::fresh(1, 1);
    let before = lab.fingerprint();
    let mut missed = Vec::new();
    for (name, case) in include_str!("foresight.toml").parse::<toml::Table>().unwrap() {
        let text = |key: &str| case[key].as_str().unwrap();
        lab.on(text("node"), text("break"));
        let run = lab.upkeel(&["rehearse", "--to", NEW, "--bundle", &release(), "--output", "json"]);
        lab.on(text("node"), text("undo"));
        let plan: serde_json::Value = serde_json::from_str(&run.stdout).unwrap();
        let blockers = plan["findings"].as_array().unwrap().iter().filter(|finding| finding["blocks"] == true);
        let said: Vec<String> = blockers.map(|finding| format!("{} {}", finding["message"], finding["fix"])).collect();
        println!("{name}: {said:#?}");
        if run.status != Some(3) || said.is_empty() || !said.iter().all(|blocker| blocker.contains(text("names"))) {
            missed.push(name);
        }
    }
    assert_eq!(missed, [""; 0]);
    assert_eq!(lab.fingerprint(), before);
}
