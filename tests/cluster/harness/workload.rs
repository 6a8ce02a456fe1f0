//! Workloads for drains to move, and what became of their pods.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    lab::Lab,
    state::{is_ready, items},
};

/// A web server that is ready after `start` seconds and takes `stop` to leave. `more` is part of its pod's spec.
pub fn deployment(name: &str, replicas: usize, (start, stop): (u32, u32), more: &str) -> String {
    format!(
        "---
{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}}}, spec: {{replicas: {replicas}, selector: {{matchLabels: {{app: {name}}}}},
  template: {{metadata: {{labels: {{app: {name}}}}}, spec: {{ {more} terminationGracePeriodSeconds: {}, containers: [{{
    name: web, image: 'lab.local/busybox:1', imagePullPolicy: Never,
    args: [sh, -c, 'trap exit TERM; echo ok >/index.html; busybox sleep {start}; busybox httpd -f -p 8080 -h / & wait'],
    lifecycle: {{preStop: {{exec: {{command: [/bin/busybox, sleep, '{stop}']}}}}}},
    readinessProbe: {{httpGet: {{path: /, port: 8080}}, periodSeconds: 2, timeoutSeconds: 5}}}}]}}}}}}}}\n",
        stop + 10
    )
}

pub fn budget(name: &str, max_unavailable: usize) -> String {
    format!(
        "---\n{{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {{name: {name}}},
  spec: {{maxUnavailable: {max_unavailable}, selector: {{matchLabels: {{app: {name}}}}}}}}}\n"
    )
}

/// As `deployment`, with one replica of a Deployment that never runs two pods at once.
pub fn recreated(name: &str, times: (u32, u32)) -> String {
    deployment(name, 1, times, "").replace("replicas: 1,", "replicas: 1, strategy: {type: Recreate},")
}

pub const LONE_PORT: u16 = 30081;

/// One replica that takes five seconds to start, with a node port, and a budget that lets none of it go.
pub fn lone_replica() -> String {
    let service = format!(
        "---\n{{apiVersion: v1, kind: Service, metadata: {{name: lone}}, spec: {{type: NodePort, selector: {{app: lone}},
  ports: [{{port: 80, targetPort: 8080, nodePort: {LONE_PORT}}}]}}}}\n"
    );
    deployment("lone", 1, (5, 3), "") + &service + &budget("lone", 0).replace("maxUnavailable: 0", "minAvailable: 1")
}

/// A DaemonSet for worker0 alone. It runs a shell command, and is ready unless the host has `/root/flags/NAME`.
pub fn daemon_set(name: &str, command: &str) -> String {
    format!(
        "---
{{apiVersion: apps/v1, kind: DaemonSet, metadata: {{name: {name}}}, spec: {{selector: {{matchLabels: {{app: {name}}}}},
  template: {{metadata: {{labels: {{app: {name}}}}}, spec: {{nodeSelector: {{kubernetes.io/hostname: worker0}},
    terminationGracePeriodSeconds: 1, volumes: [{{name: flags, hostPath: {{path: /root/flags}}}}], containers: [{{
    name: agent, image: 'lab.local/busybox:1', imagePullPolicy: Never, args: [sh, -c, '{command}'],
    volumeMounts: [{{name: flags, mountPath: /flags}}],
    readinessProbe: {{exec: {{command: [/bin/busybox, test, '!', -e, /flags/{name}]}},
      periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 10}}}}]}}}}}}}}\n"
    )
}

/// A Job that may not fail once. It runs on that host until the host has `/root/flags/NAME`.
pub fn job(name: &str, host: &str) -> String {
    format!(
        "---
{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}}}, spec: {{backoffLimit: 0, template: {{metadata: {{labels: {{app: {name}}}}},
  spec: {{restartPolicy: Never, nodeSelector: {{kubernetes.io/hostname: {host}}}, terminationGracePeriodSeconds: 1,
    volumes: [{{name: flags, hostPath: {{path: /root/flags}}}}], containers: [{{name: work, image: 'lab.local/busybox:1',
    imagePullPolicy: Never, volumeMounts: [{{name: flags, mountPath: /flags}}],
    args: [sh, -c, 'until busybox rm /flags/{name}; do busybox sleep 1; done']}}]}}}}}}}}\n"
    )
}

impl Lab {
    pub fn start_job(&self, name: &str, host: &str) {
        self.apply(&job(name, host));
        self.kubectl(&format!("wait --for=condition=Ready pod -l app={name}"));
    }

    pub fn let_job_finish(&self, name: &str, host: &str) {
        self.on(host, &format!("touch /root/flags/{name}"));
    }

    /// How many of the Job's pods have succeeded, and how many have failed.
    pub fn job_result(&self, name: &str) -> [u64; 2] {
        let job = self.get(&format!("job {name}"));
        ["succeeded", "failed"].map(|count| job["status"][count].as_u64().unwrap_or(0))
    }

    /// An earlier test's drain may have left no replica there.
    pub fn move_the_service_to_the_worker(&self) {
        let masters = self.masters.join(" ");
        self.kubectl(&format!("cordon {masters}"));
        self.kubectl("delete pods -l app=web");
        self.kubectl(&format!("uncordon {masters}"));
        self.kubectl("rollout status deployment web");
    }

    /// Puts a pod on worker0, cordoned or not, that its budget never lets go.
    pub fn pin_a_pod(&self) {
        self.apply(&(deployment("pinned", 1, (0, 0), "nodeName: worker0,") + &budget("pinned", 0)));
        self.kubectl("rollout status deployment pinned");
    }

    pub fn unpin_the_pod(&self) {
        self.kubectl("delete pdb,deployment pinned --cascade=foreground");
    }

    /// How many Nodes have a ready pod of the workload.
    pub fn nodes_with(&self, app: &str) -> usize {
        let pods = self.get(&format!("pods -l app={app}"));
        let ready = items(&pods).iter().filter(|pod| is_ready(pod));
        BTreeSet::from_iter(ready.map(|pod| pod["spec"]["nodeName"].to_string())).len()
    }

    /// The Node of each of a workload's pods.
    pub fn placement(&self, app: &str) -> BTreeMap<String, String> {
        let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
        let pods = self.get(&format!("pods -l app={app}"));
        items(&pods).iter().map(|pod| (text(&pod["metadata"]["name"]), text(&pod["spec"]["nodeName"]))).collect()
    }
}
