//! Edits kubeadm's documents as an admin would, and looks at what the cluster runs with.

use super::{
    lab::{Lab, NEW, release},
    run::{Ended, Run},
    writer::{self, Connection, Writer},
};

const POLICY: &str = "---\n{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata, verbs: [delete]}]}";
const AUDITED: &str = "apiServer:
  certSANs: [api.example.org]
  extraArgs:
  - {name: audit-policy-file, value: /etc/audit/policy.yaml}
  - {name: audit-log-path, value: /var/log/audit/api.log}
  extraVolumes:
  - {name: policy, hostPath: /etc/audit, mountPath: /etc/audit, readOnly: true}
  - {name: log, hostPath: /var/log/audit, mountPath: /var/log/audit, pathType: DirectoryOrCreate}";

/// A line of what `config show` prints, and what takes its place.
pub type Edit<'a> = (&'a str, &'a str);

pub const AUDIT: Edit = ("apiServer: {}", AUDITED);
pub const MAX_PODS: Edit = ("rotateCertificates: true", "rotateCertificates: true\nmaxPods: 150");
pub const PROXY_METRICS: Edit = ("metricsBindAddress: \"\"", "metricsBindAddress: 127.0.0.1:10777");
pub const CRASHING_FLAG: Edit = ("apiServer: {}", "apiServer: {extraArgs: [{name: no-such-flag, value: x}]}");

impl Lab {
    pub fn shown_settings(&self) -> String {
        self.upkeel(&["config", "show"]).exits(0).stdout
    }

    /// Writes the cluster's documents with these edits, and gives the file.
    pub fn edited_settings(&self, edits: &[Edit]) -> String {
        let edit = |text: String, (from, to): &Edit| {
            assert!(text.contains(from), "{from:?} is not in\n{text}");
            text.replacen(from, to, 1)
        };
        self.write("settings.yaml", &edits.iter().fold(self.shown_settings(), edit))
    }

    pub fn start_applying(&self, file: &str, more: &[&str]) -> Run {
        self.start_agreed(&[&["config", "apply", file], more].concat())
    }

    pub fn write_audit_policy(&self, host: &str) {
        self.on(host, &format!("mkdir -p /etc/audit; echo '{POLICY}' >/etc/audit/policy.yaml"));
    }

    pub fn max_pods(&self, host: &str) -> String {
        self.get(&format!("node {host}"))["status"]["capacity"]["pods"].as_str().unwrap().into()
    }

    /// Which of `AUDIT`'s flags, `AUDIT`'s name and `PROXY_METRICS` a control plane runs with.
    pub fn settings_in_use(&self, host: &str) -> [bool; 3] {
        let certificate = self.write("served.crt", &self.served_certificate(host));
        [
            self.try_on(host, "pgrep -af '^kube-apiserver' | grep -q audit-log-path && test -e /var/log/audit/api.log")
                .is_ok(),
            self.shell(&format!("openssl x509 -noout -ext subjectAltName -in {certificate}"))
                .contains("api.example.org"),
            self.proxy_has_new_port(host),
        ]
    }

    pub fn proxy_has_new_port(&self, host: &str) -> bool {
        !self.on(host, "ss -Hltn sport = :10777").is_empty()
    }

    /// What an upgrade's plan says of edits, and of settings that only the ConfigMaps have.
    pub fn reported_edits(&self) -> Vec<String> {
        let plan = self.upkeel(&["plan", "--to", NEW, "--bundle", &release(), "--output", "json"]).exits(0);
        let plan: serde_json::Value = serde_json::from_str(&plan.stdout).unwrap();
        let is_of_edits = |finding: &&serde_json::Value| {
            ["hand-edits", "kubelet-settings", "object-edits", "newly-applied"]
                .iter()
                .any(|check| finding["check"] == *check)
        };
        let said = |finding: &serde_json::Value| format!("{} {}", finding["host"], finding["message"]);
        plan["findings"].as_array().unwrap().iter().filter(is_of_edits).map(said).collect()
    }
}

/// Gives the longest time for which clients that never retry went without the API.
pub fn longest_outage_during(work: impl FnOnce() -> Ended) -> (f64, Ended) {
    let pause = std::time::Duration::from_millis(200);
    let writers = [Connection::New, Connection::Kept].map(|connection| Writer::pausing(pause, connection));
    let ended = work();
    let writes = writers.map(Writer::stop);
    assert!(writes.iter().all(|own| own.len() > 50));
    let longest = writes.iter().flat_map(|own| writer::outages_of(own)).fold(0.0, f64::max);
    println!("The API was away for at most {longest:.1} s at a time");
    (longest, ended)
}
