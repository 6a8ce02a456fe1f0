//! Trials, and what one must leave as the old release has it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{lab::Lab, run::Run};

/// A minor upgrade that is tried first.
pub struct Hop<'a> {
    pub lab: &'a Lab,
    pub from: &'a str,
    pub to: &'a str,
    pub bundle: String,
}

fn minor(version: &str) -> &str {
    version.split('.').nth(1).unwrap()
}

fn ask(lab: &Lab, master: usize, path: &str) -> Value {
    serde_json::from_str(&lab.kubectl(&format!("--server https://10.77.0.1{master}:6443 get --raw {path}"))).unwrap()
}

/// Every resource that one API server serves, with the hash that stands for the version it is stored in.
pub fn resources(lab: &Lab, master: usize) -> BTreeSet<String> {
    let groups = ask(lab, master, "/apis");
    let versions = groups["groups"].as_array().unwrap().iter().flat_map(|group| group["versions"].as_array().unwrap());
    let paths = versions.map(|version| format!("/apis/{}", version["groupVersion"].as_str().unwrap()));
    let mut found = BTreeSet::new();
    for path in paths.chain(["/api/v1".into()]) {
        for resource in ask(lab, master, &path)["resources"].as_array().unwrap() {
            found.insert(format!("{path}/{} {}", resource["name"], resource["storageVersionHash"]));
        }
    }
    found
}

/// What a trial must leave alone: the kubelets with their files, kubeadm, etcd's process, and kubeadm's objects.
pub fn bystanders(lab: &Lab) -> Vec<String> {
    let script = "sha256sum /usr/bin/kube* /var/lib/kubelet/*.yaml /var/lib/kubelet/*.env /etc/kubernetes/*.conf
        pgrep -x 'kubelet|etcd|kube-proxy'";
    let objects = "-n kube-system get cm/kubeadm-config cm/kubelet-config ds/kube-proxy deploy/coredns";
    let objects = lab.kubectl(&format!("{objects} -o jsonpath={{..data}}{{..template}}"));
    // From 1.34 the API leaves this out of its answers, even as it emulates 1.33.
    let objects = objects.replace(r#""creationTimestamp":null,"#, "");
    lab.hosts().map(|host| lab.on(host, script)).chain([objects]).collect()
}

pub fn manifests(lab: &Lab) -> Vec<String> {
    lab.masters.iter().map(|host| lab.on(host, "sha256sum /etc/kubernetes/manifests/*")).collect()
}

impl Hop<'_> {
    pub fn start(&self, more: &[&str]) -> Run {
        self.lab.start_agreed(&[&["upgrade", "--to", self.to, "--bundle", &self.bundle], more].concat())
    }

    pub fn rollback(&self) -> Run {
        self.lab.start_agreed(&["rollback"])
    }

    pub fn assert_on_trial(&self) {
        for (index, host) in self.lab.masters.iter().enumerate() {
            let version = ask(self.lab, index, "/version");
            assert_eq!([&version["gitVersion"], &version["emulationMinor"]], [self.to, minor(self.from)], "{host}");
            for process in self.lab.component_processes(host) {
                let running = format!("/proc/{process}/exe --version; tr '\\0' ' ' </proc/{process}/cmdline");
                let running = self.lab.on(host, &running);
                let flag = format!("--emulated-version=1.{} ", minor(self.from));
                assert!(running.contains(self.to) && running.contains(&flag), "{running}");
            }
        }
    }

    pub fn assert_finished(&self) {
        self.lab.assert_at(self.to);
        for host in &self.lab.masters {
            self.lab.on(host, "! grep -r emulated-version /etc/kubernetes/manifests");
        }
    }
}

/// It asks for the API server's version as it starts, and never again.
const PICKY: &str = r#"---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: picky}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: picky},
  roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: picky}]}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: picky}, spec: {selector: {matchLabels: {app: picky}},
  template: {metadata: {labels: {app: picky}}, spec: {serviceAccountName: picky, terminationGracePeriodSeconds: 1,
    volumes: [{name: bin, hostPath: {path: /usr/bin}}, {name: lib, hostPath: {path: /usr/lib}}, {name: lib64, hostPath: {path: /usr/lib64}}],
    containers: [{name: picky, image: 'lab.local/busybox:1', imagePullPolicy: Never,
      volumeMounts: [{name: bin, mountPath: /host}, {name: lib, mountPath: /lib}, {name: lib64, mountPath: /lib64}],
      readinessProbe: {exec: {command: [/bin/busybox, test, -e, /started]}, periodSeconds: 1},
      args: [sh, -c, "/host/kubectl get --raw /version | busybox grep VERSION || { echo customer-$((6 * 7)); exit 1; };
        busybox touch /started; exec busybox sleep 9999"]}]}}}}"#;

impl Lab {
    /// Returns its one pod, as `pod/NAME`.
    pub fn add_a_controller_that_needs(&self, version: &str) -> String {
        self.apply(&PICKY.replace("VERSION", version));
        self.kubectl("rollout status deployment picky");
        self.kubectl("get pods -l app=picky -o name")
    }
}
