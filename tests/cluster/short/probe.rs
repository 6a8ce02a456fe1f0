//! `upkeel probe`.

use serde_json::Value;

use crate::harness::{lab::Lab, run::Ended};

fn failing(run: &Ended) -> Vec<String> {
    let answer: Value = serde_json::from_str(&run.stdout).unwrap();
    let probes = answer["probes"].as_array().unwrap();
    assert_eq!(probes.len(), 14, "{probes:#?}");
    let failed = probes.iter().filter(|probe| probe["ok"] == false);
    failed.map(|probe| format!("{}@{}", probe["probe"].as_str().unwrap(), probe["host"].as_str().unwrap())).collect()
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_probe_passes_under_restricted_pod_security_names_what_is_broken_and_leaves_nothing() {
    let lab = Lab::shared();
    let objects = || lab.kubectl("get -A pods,jobs,services,namespaces -o name");
    let before = objects();
    let probe = || lab.upkeel(&["probe", "--output", "json"]);
    lab.kubectl("label namespace kube-system pod-security.kubernetes.io/enforce=restricted");
    let healthy = probe();
    lab.kubectl("label namespace kube-system pod-security.kubernetes.io/enforce-");
    assert_eq!(failing(&healthy.exits(0)), [""; 0]);

    let rule = "INPUT -p tcp --dport 10250 -j REJECT";
    lab.on("worker0", &format!("iptables -I {rule}"));
    let broken = probe();
    lab.on("worker0", &format!("iptables -D {rule}"));
    assert_eq!(failing(&broken.exits(1)), ["exec@worker0", "kubelet@worker0", "logs@worker0"]);
    assert_eq!(objects(), before);
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_webhook_fails_its_probe_if_its_ca_bundle_is_wrong() {
    let lab = Lab::shared();
    // The API server stands in for the webhook's server, and nothing is ever sent to it.
    let probe = |authority: &str| {
        let bundle = lab.on("master0", &format!("base64 -w0 /etc/kubernetes/pki/{authority}.crt"));
        lab.apply(&format!("---
{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {{name: own}}, webhooks: [
  {{name: own.example.com, admissionReviewVersions: [v1], sideEffects: None,
    clientConfig: {{caBundle: {bundle}, service: {{namespace: default, name: kubernetes}}}}}}]}}"));
        lab.upkeel(&["probe"])
    };
    let (right, wrong) = (probe("ca"), probe("front-proxy-ca"));
    lab.kubectl("delete validatingwebhookconfiguration own");
    right.exits(0);
    wrong.exits(1).says("its certificate is not signed by its caBundle");
}
