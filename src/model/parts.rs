//! What a host can lose in a restart, and still be Ready.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::text;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Parts {
    /// What its Node offers beyond processors, memory and disk: devices and huge pages.
    pub resources: BTreeMap<String, u64>,
    pub csi_drivers: BTreeSet<String>,
    pub mounts: BTreeSet<String>,
    /// The network links that are up.
    pub links: BTreeSet<String>,
    /// systemd's services that are active, and those that have failed.
    pub services: BTreeSet<String>,
    pub failed_services: BTreeSet<String>,
}

impl Parts {
    /// One half is known to the host, and the other to its Node.
    pub fn joined(host: &Self, node: &Self) -> Self {
        Self { resources: node.resources.clone(), csi_drivers: node.csi_drivers.clone(), ..host.clone() }
    }

    /// Each part that is not there `now`, by name, with its description.
    pub fn lost(&self, now: &Self) -> BTreeMap<String, String> {
        let mut lost = BTreeMap::new();
        for (name, before) in &self.resources {
            let left = now.resources.get(name).unwrap_or(&0);
            lost.extend((left < before).then(|| (name.clone(), format!("the resource {name} ({left} of {before})"))));
        }
        let kinds = [
            ("the CSI driver", &self.csi_drivers - &now.csi_drivers),
            ("the mount", &self.mounts - &now.mounts),
            ("the network link", &self.links - &now.links),
            // One that has merely stopped may have been started on demand.
            ("the service", &self.services & &now.failed_services),
        ];
        for (kind, names) in kinds {
            lost.extend(names.into_iter().map(|name| (name.clone(), format!("{kind} {name}"))));
        }
        lost
    }

    /// What a step says while it waits for them.
    pub fn awaited(&self, now: &Self) -> Option<String> {
        let lost = self.lost(now);
        (!lost.is_empty()).then(|| format!("waiting for what the host had before: {}", text::list(lost.values(), 5)))
    }

    pub fn retain(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.resources.retain(|name, _| is_kept(name));
        for names in [&mut self.csi_drivers, &mut self.mounts, &mut self.links, &mut self.services] {
            names.retain(|name| is_kept(name));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_was_there_and_is_gone_or_has_failed_is_lost() {
        let parts = |value| serde_json::from_value::<Parts>(value).unwrap();
        let before = parts(json!({"resources": {"a/gpu": 8, "a/vf": 1}, "csi_drivers": ["nfs"], "mounts": ["/data"],
            "links": ["eth1"], "services": ["iscsid", "on-demand"], "failed_services": ["old"]}));
        let after = parts(
            json!({"resources": {"a/gpu": 7, "a/vf": 2}, "mounts": ["/new"], "failed_services": ["iscsid", "old", "timed"]}),
        );
        assert_eq!(Vec::from_iter(before.lost(&after).into_keys()), ["/data", "a/gpu", "eth1", "iscsid", "nfs"]);
        assert_eq!(before.lost(&after)["a/gpu"], "the resource a/gpu (7 of 8)");
        assert!(before.lost(&before).is_empty());
    }
}
