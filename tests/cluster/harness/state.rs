//! What must hold afterwards, asked of kubectl and the nodes rather than of upkeel.

use serde_json::Value;

use super::lab::{Lab, NEW, home};

pub fn items(list: &Value) -> &[Value] {
    list["items"].as_array().unwrap()
}

pub fn is_ready(object: &Value) -> bool {
    let conditions = object["status"]["conditions"].as_array();
    conditions.is_some_and(|all| all.iter().any(|c| c["type"] == "Ready" && c["status"] == "True"))
        && object["metadata"]["deletionTimestamp"].is_null()
}

impl Lab {
    pub fn kubelet_version(&self, host: &str) -> String {
        self.get(&format!("node {host}"))["status"]["nodeInfo"]["kubeletVersion"].as_str().unwrap().into()
    }

    pub fn is_cordoned(&self, host: &str) -> bool {
        self.get(&format!("node {host}"))["spec"]["unschedulable"] == true
    }

    /// The certificate that a control plane's API server presents.
    pub fn served_certificate(&self, host: &str) -> String {
        self.wait_on(host, "python3 -c 'import ssl; print(ssl.get_server_certificate((\"127.0.0.1\", 6443)))'")
    }

    /// The processes of a control plane's API server, controller manager and scheduler.
    pub fn component_processes(&self, host: &str) -> Vec<String> {
        let process = |name| self.wait_on(host, &format!("pgrep -f '^kube-{name} '"));
        ["apiserver", "controller-manager", "scheduler"].map(process).into()
    }

    /// Each API server is asked too, since a pod's Ready can be stale.
    pub fn wait_for_control_plane(&self) {
        for host in &self.masters {
            let number: usize = host.trim_start_matches("master").parse().unwrap();
            self.kubectl(&format!("--server https://10.77.0.{}:6443 get --raw /readyz", 10 + number));
        }
        self.kubectl("get --raw /readyz");
        self.kubectl("-n kube-system wait --for=condition=Ready pod -l tier=control-plane");
    }

    pub fn assert_upgraded(&self) {
        self.assert_at(NEW);
    }

    pub fn assert_at(&self, wanted: &str) {
        assert!(self.kubectl("-n kube-system get ds kube-proxy -o wide").contains(wanted));
        assert!(
            self.kubectl("-n kube-system get cm kubeadm-config -o yaml")
                .contains(&format!("kubernetesVersion: {wanted}"))
        );
        self.assert_nodes_at(wanted);
    }

    pub fn assert_nodes_at(&self, wanted: &str) {
        for host in self.hosts() {
            assert_eq!(self.kubelet_version(host), wanted, "{host}");
            assert_eq!(self.on(host, "kubeadm version -o short"), wanted, "{host}");
            assert!(self.on(host, "kubectl version --client").contains(wanted), "{host}");
        }
        for (index, host) in self.masters.iter().enumerate() {
            let version = self.kubectl(&format!("--server https://10.77.0.{}:6443 get --raw /version", 10 + index));
            assert!(version.contains(wanted), "{host}: {version}");
            for component in ["kube-apiserver", "kube-controller-manager", "kube-scheduler"] {
                let pod = self.get(&format!("-n kube-system pod {component}-{host}"));
                assert!(
                    is_ready(&pod) && pod["spec"]["containers"][0]["image"].as_str().unwrap().ends_with(wanted),
                    "{component} on {host}"
                );
            }
        }
        self.assert_healthy();
        self.assert_tidy();
    }

    pub fn assert_healthy(&self) {
        for node in items(&self.get("nodes")) {
            assert!(is_ready(node) && node["spec"]["unschedulable"].is_null(), "{}", node["metadata"]["name"]);
        }
        assert_eq!(self.healthy_members(), self.masters.len());
        if !self.workers.is_empty() {
            self.kubectl("rollout status deployment web");
        }
    }

    /// No job, container or temporary file of upkeel's, though its work may be unfinished.
    pub fn assert_nothing_runs(&self) {
        let strays = "systemctl list-units --all --no-legend 'upkeel*'
            find /var/lib/upkeel -name '*.part' 2>/dev/null || true
            find /usr/bin /usr/local/bin /etc/kubernetes/manifests /var/lib/kubelet /tmp -maxdepth 1 -name '*upkeel*' -o -name '.*.yaml' 2>/dev/null || true
            find /var/lib/etcd -maxdepth 1 -name 'upkeel*' 2>/dev/null || true
            ctr -n k8s.io containers ls -q | grep upkeel || true";
        self.assert_no_host_has(strays);
    }

    /// Nor an annotation, a lock, a record of unfinished work or a staged file.
    pub fn assert_tidy(&self) {
        for node in items(&self.get("nodes")) {
            assert!(!node["metadata"]["annotations"].to_string().contains("upkeel"), "{}", node["metadata"]);
            assert!(!node["spec"].to_string().contains("upkeel"), "{}", node["spec"]);
            let is_excluded =
                !node["metadata"]["labels"]["node.kubernetes.io/exclude-from-external-load-balancers"].is_null();
            assert!(!is_excluded || !node["metadata"]["name"].to_string().contains("worker"), "{}", node["metadata"]);
        }
        self.assert_nothing_runs();
        self.assert_no_host_has(
            "find /var/lib/upkeel /run/upkeel -mindepth 1 -maxdepth 1 2>/dev/null |
                grep -vE '/(format|generation|backups|previous|replaced|history|removed)$' || true",
        );
    }

    fn assert_no_host_has(&self, script: &str) {
        for host in self.hosts() {
            assert_eq!(self.on(host, script), "", "on {host} in {}", home().display());
        }
    }

    /// The one that a rehearsal makes.
    pub fn wait_until_the_copy_has_gone(&self) {
        self.wait_on(
            "master0",
            "! systemctl list-units --no-legend --state=active,deactivating 'upkeel-job*' | grep . &&
        [ $(pgrep -cx kube-apiserver) = 1 ] && [ $(pgrep -cx etcd) = 1 ] && ! grep upkeel /proc/[0-9]*/mounts",
        );
        let outside_backups = "find /run /var/lib/upkeel /tmp ! -path '/var/lib/upkeel/backups/*'";
        assert_eq!(self.on("master0", &format!(r"{outside_backups} \( -name '*.wal' -o -name ca.key \)")), "");
    }

    /// All that a rollback must return to, byte for byte.
    pub fn way_back(&self) -> Vec<String> {
        let files = "sha256sum $(which kubeadm kubelet kubectl) /var/lib/kubelet/config.yaml /var/lib/kubelet/*.env
            sha256sum /etc/kubernetes/kubelet*; find /etc/kubernetes/manifests -type f -exec sha256sum {} + | sort";
        let objects = "cm/kubeadm-config cm/kubelet-config cm/kube-proxy cm/coredns ds/kube-proxy deploy/coredns";
        let objects = self.kubectl(&format!("-n kube-system get {objects} -o jsonpath={{..data}}{{..template}}"));
        self.hosts().map(|host| self.on(host, files)).chain([objects]).collect()
    }

    /// Changes if anything on a host is written, restarted or replaced.
    pub fn fingerprint(&self) -> Vec<String> {
        let script = "systemctl show kubelet containerd -p ExecMainStartTimestampMonotonic; pgrep '^(kube|etcd)'
            find /etc/kubernetes /usr/bin/kube* /var/lib/kubelet/*.yaml -type f -printf '%p %T@\n' | sort";
        self.hosts().map(|host| self.on(host, script)).collect()
    }
}
