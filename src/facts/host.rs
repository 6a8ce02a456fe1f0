//! What a host says about itself.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Removals, Restoring, TrialRecord};
use crate::model::{
    Image, Journal, Manager, Parts, Program, Timings, Version, image_version, split_image, stored_image,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HostFacts {
    pub hostname: String,
    pub arch: String,
    /// The distribution and its release, as in `Debian GNU/Linux 12`.
    pub os: String,
    pub kernel: String,
    /// The version of the containerd that answers.
    pub containerd: Option<Version>,
    /// From the kubelet's client certificate.
    pub node_name: Option<String>,
    /// Fingerprints of the cluster CA that the host trusts.
    pub authorities: BTreeSet<String>,
    pub programs: BTreeMap<Program, Installed>,
    /// The version of the kubelet process, which may be older than its file.
    pub running_kubelet: Option<Version>,
    /// An etcd runs here outside any pod.
    pub runs_etcd: bool,
    /// Those that the host knows of.
    pub parts: Parts,
    pub missing_tools: Vec<String>,
    pub runtime_socket: String,
    /// Where the kubelet asks for images, if that is not the runtime itself. sealos has a shim there, which renames them.
    pub image_service: Option<String>,
    /// Unpacked images, by name and by ID, with their digests. `None` if the runtime did not answer.
    pub images: Option<BTreeMap<String, String>>,
    /// What sandboxes and the containers of kubeadm's pods were made from. Each is an ID, or else a name.
    pub images_in_use: BTreeSet<String>,
    /// The control-plane manifests, by component.
    pub manifests: BTreeMap<String, StaticPod>,
    /// When each was taken.
    pub backups: BTreeMap<String, jiff::Timestamp>,
    pub restoring: Option<Restoring>,
    pub trial_record: Option<TrialRecord>,
    pub journals: BTreeMap<String, Journal>,
    pub jobs: Vec<JobRecord>,
    /// The newest lock generation that the host has heard of.
    pub generation: u64,
    pub lock: Option<Lock>,
    /// A control plane's copy of the cluster's.
    pub timings: Option<Timings>,
    pub removals: Option<Removals>,
}

impl HostFacts {
    pub fn installed(&self, program: Program) -> Option<Version> {
        self.programs.get(&program)?.version
    }

    /// One of the programs that `facts.sh` looks for.
    pub fn has_tool(&self, name: &str) -> bool {
        self.missing_tools.iter().all(|tool| tool != name)
    }

    pub fn runs_crio(&self) -> bool {
        self.runtime_socket.contains("crio")
    }

    pub fn manager(&self, program: Program) -> Option<Manager> {
        self.programs.get(&program)?.manager
    }

    /// The way to this host's own etcd member, or else to the external etcd.
    pub fn etcd_client(&self) -> Option<&EtcdClient> {
        self.manifests.get("etcd").or(self.manifests.get("kube-apiserver"))?.etcd.as_ref()
    }

    /// Where a component serves, as `address:port`, or nothing.
    pub fn endpoint(&self, component: &str) -> String {
        self.manifests.get(component).and_then(|pod| pod.endpoint.as_ref()).map(authority).unwrap_or_default()
    }

    pub fn member(&self) -> Option<&Member> {
        self.manifests.get("etcd")?.member.as_ref()
    }

    /// Whether the host has the image that pods ask for by this name, even if it holds it under another.
    pub fn has_image_named(&self, name: &str) -> bool {
        self.find_image(name).is_some()
    }

    /// The name or ID under which the runtime holds the image that pods ask for by `name`.
    pub fn find_image(&self, name: &str) -> Option<&str> {
        let named = self.images.as_ref()?.get_key_value(&stored_image(name));
        named.map(|(name, _)| name.as_str()).or_else(|| self.image_in_use(name))
    }

    /// The image that the cluster's own containers run for `name`.
    ///
    /// A like name alone proves nothing, because any pod can have an image of any name pulled.
    fn image_in_use(&self, name: &str) -> Option<&str> {
        let images = self.images.as_ref()?;
        let name = stored_image(name);
        let of_manifest = self.manifests.values().filter(|pod| stored_image(&pod.image) == name);
        let is_alike = |used: &&String| {
            let Some(digest) = images.get(*used) else { return false };
            match name.split_once('@') {
                Some((_, wanted)) => wanted == digest,
                None => images.iter().any(|(other, its)| its == digest && split_image(other) == split_image(&name)),
            }
        };
        let mut found =
            of_manifest.filter_map(|pod| pod.image_id.as_ref()).chain(self.images_in_use.iter().filter(is_alike));
        found.find(|image| images.contains_key(*image)).map(String::as_str)
    }

    /// Whether the kubelet's own image service may find this image under another registry's name.
    pub fn image_service_may_find(&self, name: &str) -> bool {
        let mut names = self.images.iter().flat_map(BTreeMap::keys);
        self.image_service.is_some() && names.any(|other| split_image(other) == split_image(name))
    }

    /// A `COMPONENT IMAGE NAME` line for each manifest whose image is in use. It is a backup's `images` file.
    pub fn image_record(&self) -> String {
        let line = |(component, pod): (&String, &StaticPod)| {
            Some(format!("{component} {} {}\n", self.image_in_use(&pod.image)?, stored_image(&pod.image)))
        };
        self.manifests.iter().filter_map(line).collect()
    }

    /// Whether the host has this very image under this name, not merely the tag.
    pub fn has_image(&self, image: &Image) -> bool {
        let Some(images) = &self.images else { return false };
        let listed = images.get(&image.name);
        listed.is_some() && (listed == image.digest.as_ref() || listed == images.get(&image.id))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Installed {
    pub path: String,
    pub version: Option<Version>,
    /// The package that owns the file.
    pub package: Option<String>,
    pub manager: Option<Manager>,
    pub read_only: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StaticPod {
    pub image: String,
    /// The image that a container made from this manifest ran, if that is known. The runtime may not have it by name.
    pub image_id: Option<String>,
    /// The earlier minor release that it is told to emulate.
    pub emulates: Option<Version>,
    /// The address and port that it serves on.
    pub endpoint: Option<(String, u16)>,
    /// The URLs of its HTTP probes.
    #[serde(default)]
    pub probes: Vec<String>,
    /// Files and folders on the host that it reads.
    pub reads: BTreeSet<String>,
    pub etcd: Option<EtcdClient>,
    /// For etcd, unless its data is kept in a way that a restore cannot replace.
    pub member: Option<Member>,
    /// For an API server, the file on the host with the keys of its Secrets.
    pub encryption: Option<String>,
    /// For an API server: it calls a webhook otherwise than at its Service's address.
    #[serde(default)]
    pub has_own_routing: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub peer_urls: String,
    /// The folder on the host.
    pub data: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EtcdClient {
    /// URLs.
    pub servers: Vec<String>,
    /// Where a host's own member serves HTTP, if its client URL serves only gRPC.
    #[serde(default)]
    pub http_server: Option<String>,
    /// The CA, the certificate and the key, on the host. They are empty without TLS.
    pub files: [String; 3],
}

impl StaticPod {
    pub fn version(&self) -> Option<Version> {
        image_version(&self.image)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobPhase {
    Running,
    Finished,
    /// It has no result and is not running: the host went down under it.
    Lost,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobRecord {
    pub id: String,
    pub step: String,
    pub run: String,
    /// Whether it was started under the lock. `exec` starts its jobs without.
    pub locked: bool,
    /// Of the lock that it was started under.
    #[serde(default)]
    pub generation: u64,
    pub phase: JobPhase,
    pub timeout_seconds: u64,
    pub grace_seconds: u64,
    /// How it ended, if that was badly.
    pub trouble: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lock {
    pub run: String,
    pub generation: u64,
    /// `user@laptop`.
    pub holder: String,
    pub started: String,
    /// Since the holder's last heartbeat. `None` once its connection has closed.
    pub silent_seconds: Option<u64>,
}

impl Lock {
    /// How long a silent holder keeps the lock from somebody else.
    pub const PATIENCE_SECONDS: u64 = 60;
    /// And from the same admin on the same laptop: a few missed heartbeats.
    pub const OWN_PATIENCE_SECONDS: u64 = 10;

    pub fn excludes(&self, admin: &str) -> bool {
        let patience = if admin == self.holder { Self::OWN_PATIENCE_SECONDS } else { Self::PATIENCE_SECONDS };
        self.silent_seconds.is_some_and(|silent| silent < patience)
    }
}

/// `address:port`, with an IPv6 address in brackets.
pub fn authority((address, port): &(String, u16)) -> String {
    if address.contains(':') { format!("[{address}]:{port}") } else { format!("{address}:{port}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ETCD: &str = "registry.k8s.io/etcd:3.5.16-0";

    fn host(images: &[(&str, &str)], in_use: &[&str]) -> HostFacts {
        HostFacts {
            images: Some(images.iter().map(|(name, digest)| (name.to_string(), digest.to_string())).collect()),
            images_in_use: in_use.iter().map(|image| image.to_string()).collect(),
            manifests: [("etcd".into(), StaticPod { image: ETCD.into(), ..StaticPod::default() })].into(),
            ..HostFacts::default()
        }
    }

    #[test]
    fn another_name_counts_only_for_an_image_that_the_cluster_runs() {
        let images = [("hub:5000/etcd:3.5.16-0", "sha256:d"), ("sha256:1", "sha256:d")];
        assert_eq!(host(&images, &[]).find_image(ETCD), None);
        let facts = host(&images, &["sha256:1"]);
        assert_eq!(facts.find_image(ETCD), Some("sha256:1"));
        assert_eq!(facts.find_image("registry.k8s.io/etcd:3.5.21-0"), None);
        assert_eq!(facts.find_image(&format!("{ETCD}@sha256:d")), Some("sha256:1"));
        assert_eq!(facts.find_image(&format!("{ETCD}@sha256:e")), None);
        assert_eq!(facts.image_record(), format!("etcd sha256:1 {ETCD}\n"));
    }

    #[test]
    fn a_container_from_an_earlier_manifest_is_not_recorded_under_the_new_name() {
        let mut facts = host(&[("hub:5000/etcd:3.5.15-0", "sha256:d"), ("sha256:1", "sha256:d")], &["sha256:1"]);
        assert_eq!(facts.image_record(), "");
        facts.manifests.get_mut("etcd").unwrap().image_id = Some("sha256:1".into());
        assert_eq!(facts.find_image(ETCD), Some("sha256:1"));
    }
}
