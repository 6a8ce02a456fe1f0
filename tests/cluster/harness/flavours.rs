//! Clusters laid out as other tools lay them out.

use serde_json::Value;

use super::lab::{Lab, NO_MIRROR, QUICK, home};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    /// Its etcd is external, so a minor upgrade that has finished cannot be rolled back.
    Kubespray,
    /// upkeel knows its hosts by their addresses, as the Clusterfile does. The harness still says `master0`.
    Sealos,
}

impl Flavour {
    fn name(self) -> &'static str {
        match self {
            Self::Kubespray => "kubespray",
            Self::Sealos => "sealos",
        }
    }
}

impl Lab {
    /// A new cluster, whose inventory upkeel has imported from that tool's own.
    pub fn flavoured(flavour: Flavour, version: &str, masters: usize, workers: usize) -> Self {
        let lab = Self::booted_with(&[("LAB_FLAVOUR", flavour.name()), QUICK], version, masters, workers);
        lab.import_inventory();
        lab
    }

    /// Writes the inventory that runs use. Only the lab's host keys, and mirrors that refuse, are added to the import.
    fn import_inventory(&self) {
        let theirs = home().join("inventory").display().to_string();
        let imported = self.upkeel(&["inventory", "import", &theirs]).exits(0).stdout;
        let config = self.write("ssh_config", &format!("UserKnownHostsFile {}/known_hosts", home().display()));
        let imported = imported.replace("[ssh]", &format!("[ssh]\nconfig = '{config}'"));
        self.write("lab.toml", &format!("{NO_MIRROR}\n{imported}"));
    }

    /// How many of etcd's members are healthy, whether kubeadm or systemd runs them.
    pub fn healthy_members(&self) -> usize {
        let health = "endpoint health --cluster -w json";
        let answer = if self.try_on("master0", "test -e /etc/etcd.env").is_ok() {
            self.wait_on("master0", &format!("set -a; . /etc/etcd.env; etcdctl {health}"))
        } else {
            let pki = "/etc/kubernetes/pki/etcd";
            let etcdctl = format!("etcdctl --cacert {pki}/ca.crt --cert {pki}/peer.crt --key {pki}/peer.key");
            self.kubectl(&format!("-n kube-system exec etcd-master0 -- {etcdctl} {health}"))
        };
        let members: Vec<Value> = serde_json::from_str(&answer).unwrap();
        members.iter().filter(|member| member["health"] == true).count()
    }
}

/// Each host reaches a Service through its own kube-proxy, and has its name resolved by the cluster's DNS.
pub fn assert_services_work(lab: &Lab, dns: &str) {
    let web = lab.kubectl("get service web -o jsonpath={.spec.clusterIP}");
    for host in lab.hosts() {
        lab.wait_on(host, &format!("busybox nslookup -type=a web.default.svc.cluster.local {dns} | grep -wF {web}"));
        lab.wait_on(host, &format!("curl -fsS -m 5 http://{web}"));
    }
}

/// What Kubespray made, and an upgrade must leave alone.
pub fn kubesprays_own(lab: &Lab) -> Vec<String> {
    let files = "cd /etc/kubernetes; grep server: *.conf; cat kubelet.env kubelet-config.yaml; readlink pki
        find /usr/bin -name 'kube*'; cat manifests/haproxy.yml 2>/dev/null || systemctl show etcd -p MainPID";
    let objects = [
        "-n kube-system get cm/kube-proxy -o jsonpath={.data.kubeconfig\\.conf}",
        "-n kube-system get cm/coredns deploy/coredns clusterrole/system:coredns -o jsonpath={..data}{..template}{..rules}",
        "-n kube-system get services -o name",
        "-n kube-public get rolebindings -o name",
    ];
    lab.hosts().map(|host| lab.on(host, files)).chain(objects.map(|arguments| lab.kubectl(arguments))).collect()
}

/// What sealos made, and an upgrade must leave alone. kubeadm points a control plane's kubelet at its own API server.
pub fn sealos_own(lab: &Lab) -> Vec<String> {
    let files = "cd /etc/kubernetes; find . -name '*.crt' ! -path './tmp/*' -exec sha256sum {} + | sort
        grep -H -e server: -e client-certificate-data: *.conf | if [ -e admin.conf ]; then grep -v '^kubelet.conf:'; else cat; fi
        cat /etc/hosts; systemctl cat kubelet
        find manifests -name '*lvscare*' -exec cat {} +";
    lab.hosts().map(|host| lab.on(host, files)).collect()
}
