//! The facts in `releases.toml`.

use serde::Deserialize;

use crate::model::Version;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Releases {
    pub newest: Version,
    pub newest_run: Version,
    pub emulation: Version,
    pub selinux_mount: Version,
    pub cgroup_v1_refused: Version,
    pub containerd_1_deprecated: Version,
    pub containerd_1_refused: Version,
    pub static_pod_references_refused: Version,
    pub ipvs_deprecated: Version,
    pub instance_config_required: Version,
    pub patch_target: Vec<PatchTarget>,
    pub bad_release: Vec<BadRelease>,
    pub removed_flag: Vec<Flag>,
    pub added_flag: Vec<Flag>,
    pub stripped_flag: Vec<Flag>,
    pub etcd_floor: Vec<EtcdFloor>,
}

#[derive(Deserialize)]
pub struct PatchTarget {
    pub name: String,
    pub since: Version,
}

#[derive(Deserialize)]
pub struct BadRelease {
    pub version: Version,
    pub why: String,
}

#[derive(Deserialize)]
pub struct Flag {
    component: String,
    pub flag: String,
    pub since: Version,
}

#[derive(Deserialize)]
pub struct EtcdFloor {
    pub to: Version,
    /// The release of Kubernetes whose kubeadm makes that move.
    pub with: Version,
    pub floor: Version,
    pub advised: Version,
    pub tag: String,
}

impl Releases {
    /// The kubelet's flags that kubeadm has taken away by this version.
    pub fn flags_stripped_by(&self, version: Version) -> Vec<String> {
        self.stripped_flag.iter().filter(|flag| version >= flag.since).map(|flag| flag.flag.clone()).collect()
    }

    /// The floor for the step to this version of etcd from the minor release before it.
    pub fn floor_for(&self, next: Version) -> Option<&EtcdFloor> {
        self.etcd_floor.iter().find(|floor| floor.to.minors_ahead_of(next) == 0)
    }
}

impl Flag {
    pub fn covers(&self, component: &str, flag: &str, version: Version) -> bool {
        self.names(component, flag) && version >= self.since
    }

    pub fn names(&self, component: &str, flag: &str) -> bool {
        self.component == component && wildmatch::WildMatch::new(&self.flag).matches(flag)
    }
}

#[expect(clippy::expect_used, reason = "the file is part of the program, and every test of a check reads it")]
pub static RELEASES: std::sync::LazyLock<Releases> =
    std::sync::LazyLock::new(|| toml::from_str(include_str!("releases.toml")).expect("releases.toml is valid"));
