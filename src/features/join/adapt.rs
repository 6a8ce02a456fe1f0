//! Turns the model's settings into the new host's: the same, but for its addresses and its name.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::model::{File, Model};
use crate::{
    bundle::Patches,
    facts::COMPONENTS,
    host::decode,
    model::{Json, flags::canonical},
};

/// kubeadm works these out for each host, or they are true of the model alone.
const OWN_FLAGS: [&str; 6] = [
    "container-runtime-endpoint",
    "pod-infra-container-image",
    "hostname-override",
    "provider-id",
    "register-with-taints",
    "node-labels",
];
/// kubeadm sets it on a host that has systemd-resolved.
const RESOLVED: &str = "/run/systemd/resolve/resolv.conf";

/// The model's words, each with the new host's.
#[derive(Clone, Default)]
pub struct Adapter(Vec<(String, String)>);

/// The places where `word` stands whole. So `10.0.0.1` is not in `10.0.0.12`, nor `fd00::1` in `fd00::1:2`.
pub fn occurrences<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = usize> + 'a {
    let continues =
        move |letter: char| letter.is_alphanumeric() || letter == '.' || (letter == ':' && word.contains(':'));
    let is_whole = move |start: &usize| {
        let (before, after) =
            (text.get(..*start).unwrap_or_default(), text.get(start + word.len()..).unwrap_or_default());
        !before.ends_with(continues) && !after.starts_with(continues) && !after.starts_with('-')
    };
    text.match_indices(word).map(|(start, _)| start).filter(is_whole)
}

impl Adapter {
    pub fn new(addresses: &BTreeMap<String, String>, names: &[&str], new_name: &str) -> Self {
        let flags = names.iter().flat_map(|old| {
            ["--name", "--hostname-override"].map(|flag| (format!("{flag}={old}"), format!("{flag}={new_name}")))
        });
        Self(addresses.clone().into_iter().chain(flags).collect())
    }

    pub fn text(&self, text: &str) -> String {
        let mut places: Vec<_> = self
            .0
            .iter()
            .flat_map(|(old, new)| occurrences(text, old).map(move |start| (start, old.len(), new)))
            .collect();
        places.sort();
        let (mut adapted, mut copied) = (String::new(), 0);
        for (start, length, new) in places {
            if let Some(between) = text.get(copied..start) {
                adapted.extend([between, new]);
                copied = start + length;
            }
        }
        adapted + text.get(copied..).unwrap_or_default()
    }

    fn value(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.text(text).into(),
            Value::Array(items) => items.iter().map(|item| self.value(item)).collect(),
            Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), self.value(field))).collect(),
            other => other.clone(),
        }
    }

    pub fn unit(&self, model: &Model) -> BTreeMap<String, File> {
        let adapt = |file: &File| File { base64: STANDARD.encode(self.text(&decode(&file.base64))), ..file.clone() };
        model.unit.iter().map(|(path, file)| (path.clone(), adapt(file))).collect()
    }

    /// The flags that kubeadm is to give the kubelet, as names and values.
    pub fn kubelet_flags(&self, model: &Model) -> Vec<(String, String)> {
        let text = self.text(model.kubelet_flags.split_once('=').map_or("", |(_, flags)| flags));
        let words = canonical(text.trim().trim_matches('"').split_whitespace());
        let flags = words.iter().filter_map(|word| word.strip_prefix("--")?.split_once('='));
        flags.filter(|(name, _)| !OWN_FLAGS.contains(name)).map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// Patches that make kubeadm write the model's own kubelet settings and, given etcd's other `members` as
    /// `NAME=PEER_URL`, its manifests. So they carry its patches and its hand edits alike.
    pub fn patches(&self, model: &Model, members: Option<&[String]>) -> Patches {
        let mut settings = self.value(&model.kubelet_config);
        if let Some(fields) = settings.as_object_mut() {
            fields.retain(|key, value| !(key == "providerID" || key == "resolvConf" && value == RESOLVED));
        }
        let mut patches = BTreeMap::from([("kubeletconfiguration+merge.json".into(), settings.to_string())]);
        let Some(members) = members else { return Patches(patches) };
        for component in ["etcd"].into_iter().chain(COMPONENTS) {
            let Some(manifest) = model.manifests.get(component) else { continue };
            let mut pod = self.value(&spelled_out(manifest));
            if component == "etcd" {
                join_members(&mut pod, members);
            }
            let parts = ["/spec", "/metadata/labels", "/metadata/annotations"].into_iter();
            let patch: Value = parts
                .filter_map(|path| Some(json!({"op": "add", "path": path, "value": pod.pointer(path)?})))
                .collect();
            patches.insert(format!("{component}+json.json"), patch.to_string());
        }
        Patches(patches)
    }
}

/// With each flag of its first container as one word.
fn spelled_out(manifest: &Value) -> Value {
    let mut pod = manifest.clone();
    for path in ["/spec/containers/0/command", "/spec/containers/0/args"] {
        let words: Option<Vec<&str>> = manifest.items(path).iter().map(Value::as_str).collect();
        if let (Some(words), Some(list)) = (words, pod.pointer_mut(path)) {
            *list = canonical(words).into();
        }
    }
    pod
}

/// The model's flags list the members as they were when it joined.
fn join_members(pod: &mut Value, others: &[String]) {
    let Some(Value::Array(words)) = pod.pointer_mut("/spec/containers/0/command") else { return };
    let flag = |name: &str| words.iter().filter_map(Value::as_str).rev().find_map(|word| word.strip_prefix(name));
    let own = format!(
        "{}={}",
        flag("--name=").unwrap_or_default(),
        flag("--initial-advertise-peer-urls=").unwrap_or_default()
    );
    let is_outdated =
        |word: &str| word.starts_with("--initial-cluster=") || word.starts_with("--initial-cluster-state=");
    words.retain(|word| !word.as_str().is_some_and(is_outdated));
    words.push(format!("--initial-cluster={}", [others, &[own]].concat().join(",")).into());
    words.push("--initial-cluster-state=existing".into());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapter() -> Adapter {
        let addresses = [("10.0.0.1", "10.0.0.9"), ("10.0.0.9", "10.0.0.7"), ("fd00::1", "fd00::9")];
        Adapter::new(&addresses.map(|(old, new)| (old.into(), new.into())).into(), &["etcd", "etcd"], "new")
    }

    #[test]
    fn only_whole_addresses_and_names_are_replaced_and_each_once() {
        let cases = [
            (
                "https://10.0.0.1:2379,https://10.0.0.12:2379,110.0.0.1",
                "https://10.0.0.9:2379,https://10.0.0.12:2379,110.0.0.1",
            ),
            ("[fd00::1]:1 fd00::1:2 é10.0.0.9 10.0.0.9", "[fd00::9]:1 fd00::1:2 é10.0.0.9 10.0.0.7"),
            ("etcd --name=etcd --name=etcd-2 /var/lib/etcd", "etcd --name=new --name=etcd-2 /var/lib/etcd"),
        ];
        for (text, adapted) in cases {
            assert_eq!(adapter().text(text), adapted);
        }
    }

    #[test]
    fn the_new_member_keeps_the_models_edits_and_joins_todays_members() {
        let command = json!([
            "etcd",
            "--name",
            "etcd",
            "--initial-advertise-peer-urls=https://10.0.0.1:2380",
            "--initial-cluster=etcd=https://10.0.0.1:2380",
            "--quota-backend-bytes=9"
        ]);
        let model = Model {
            manifests: [("etcd".into(), json!({"spec": {"containers": [{"command": command}]}}))].into(),
            kubelet_config: json!({"maxPods": 99, "providerID": "its own", "resolvConf": RESOLVED, "address": "10.0.0.1"}),
            kubelet_flags: "KUBELET_KUBEADM_ARGS=\"--node-ip=10.0.0.1 --hostname-override=etcd\"\n".into(),
            ..Model::default()
        };
        let patches = adapter().patches(&model, Some(&["etcd=https://10.0.0.1:2380".into()])).0;
        let read = |name: &str| serde_json::from_str::<Value>(&patches[name]).unwrap();
        let expected = json!([
            "etcd",
            "--name=new",
            "--initial-advertise-peer-urls=https://10.0.0.9:2380",
            "--quota-backend-bytes=9",
            "--initial-cluster=etcd=https://10.0.0.1:2380,new=https://10.0.0.9:2380",
            "--initial-cluster-state=existing"
        ]);
        assert_eq!(read("etcd+json.json")[0]["value"]["containers"][0]["command"], expected);
        assert_eq!(read("kubeletconfiguration+merge.json"), json!({"maxPods": 99, "address": "10.0.0.9"}));
        assert_eq!(adapter().kubelet_flags(&model), [("node-ip".into(), "10.0.0.9".into())]);
        assert_eq!(adapter().patches(&model, None).0.len(), 1);
    }
}
