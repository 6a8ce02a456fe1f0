//! Makes in a control plane's live manifests the changes that kubeadm would make in its own.

use serde_json::Value;

use crate::{
    facts::{Manifests, command},
    features::rehearsal::pod,
    model::{Json, merge::three_way},
};

/// What kubeadm renders on one control plane.
pub struct Renderings {
    pub wanted: Manifests,
    /// From each ClusterConfiguration that the host may have been brought to.
    pub earlier: Vec<Manifests>,
    /// From one with no extra flags or mounts. What is missing from a live manifest was only ever put in the ConfigMap.
    pub bare: Manifests,
}

impl Renderings {
    /// The next manifest, and the paths at which a hand edit stays although the wanted value is new.
    pub fn merge(&self, component: &str, live: &Value) -> (Value, Vec<String>) {
        let Some(wanted) = self.wanted.get(component) else { return (live.clone(), vec![]) };
        let earlier = || self.earlier.iter().filter_map(|manifests| manifests.get(component));
        let starts = earlier().chain(self.bare.get(component));
        let next = starts.fold(live.clone(), |next, from| three_way(from, wanted, &next).value);
        let mut conflicts: Vec<String> = earlier().flat_map(|from| three_way(from, wanted, &next).conflicts).collect();
        conflicts.sort();
        conflicts.dedup();
        (next, conflicts)
    }
}

pub fn without_extras(configuration: &Value) -> Value {
    let mut bare = configuration.clone();
    for section in ["/apiServer", "/controllerManager", "/scheduler", "/etcd/local"] {
        if let Some(Value::Object(settings)) = bare.pointer_mut(section) {
            settings.retain(|name, _| !name.starts_with("extra"));
        }
    }
    bare
}

/// The files that a manifest newly names.
#[derive(Debug, Default, PartialEq)]
pub struct Named {
    /// Their paths on the host.
    pub needed: Vec<String>,
    /// The flags whose files are in no mount.
    pub unmounted: Vec<String>,
}

pub fn newly_named(before: &Value, after: &Value) -> Named {
    let is_written =
        |flag: &str| ["log-path", "log-file", "-outputs", "-dir", "-prefix"].iter().any(|end| flag.ends_with(end));
    let mut named = Named::default();
    let earlier = command(before);
    for word in command(after) {
        let Some((flag, value)) = word.split_once('=') else { continue };
        // --tls-sni-cert-key takes two files, and then names.
        let paths = value.split([',', ':']).take_while(|path| path.starts_with('/')).filter(|_| !is_written(flag));
        for path in paths {
            match pod::host_path(after, path) {
                own if earlier.contains(&word) && own == pod::host_path(before, path) => {}
                Some(own) => named.needed.push(own),
                None => named.unmounted.push(word.clone()),
            }
        }
    }
    let volumes = after.items("/spec/volumes").iter().filter(|volume| !before.items("/spec/volumes").contains(volume));
    let is_made = |volume: &&Value| {
        volume.text("/hostPath/type").is_none_or(|kind| kind.is_empty() || kind.ends_with("OrCreate"))
    };
    named.needed.extend(
        volumes.filter(|volume| !is_made(volume)).filter_map(|volume| volume.text("/hostPath/path")).map(String::from),
    );
    named.needed.sort();
    named.needed.dedup();
    named.unmounted.dedup();
    named
}
