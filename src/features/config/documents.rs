//! kubeadm's three documents, in the admin's file and in the cluster's ConfigMaps.

use std::{collections::BTreeMap, path::Path};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    bundle::manifests,
    cluster::Cluster,
    host,
    model::{Answer, InputError, Json, source::Source, text},
    survey::asked,
};

/// No ConfigMap can hold more.
const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Cluster,
    Kubelet,
    Proxy,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Cluster, Self::Kubelet, Self::Proxy];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cluster => "ClusterConfiguration",
            Self::Kubelet => "KubeletConfiguration",
            Self::Proxy => "KubeProxyConfiguration",
        }
    }

    fn group(self) -> &'static str {
        match self {
            Self::Cluster => "kubeadm.k8s.io",
            Self::Kubelet => "kubelet.config.k8s.io",
            Self::Proxy => "kubeproxy.config.k8s.io",
        }
    }

    /// The ConfigMap in kube-system that holds it.
    pub fn map_name(self) -> &'static str {
        match self {
            Self::Cluster => "kubeadm-config",
            Self::Kubelet => "kubelet-config",
            Self::Proxy => "kube-proxy",
        }
    }

    /// Its key in that ConfigMap.
    pub fn key(self) -> &'static str {
        match self {
            Self::Cluster => "ClusterConfiguration",
            Self::Kubelet => "kubelet",
            Self::Proxy => "config.conf",
        }
    }

    /// Enough of its ConfigMap to ask for that.
    pub fn map(self) -> Value {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "kube-system", "name": self.map_name()}})
    }

    /// `None` if the object is not its ConfigMap, or lacks it.
    pub fn text_in(self, map: &Value) -> Option<&str> {
        map.get("data")?.get(self.key())?.as_str().filter(|_| map.text("/metadata/name") == Some(self.map_name()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Documents(pub BTreeMap<Kind, Value>);

impl Documents {
    /// Null for one that is not there.
    pub fn get(&self, kind: Kind) -> &Value {
        self.0.get(&kind).unwrap_or(&Value::Null)
    }

    pub fn read(path: &Path) -> Result<Self, InputError> {
        Self::parse(&Source::read(path, MAX_BYTES)?)
    }

    pub fn parse(source: &Source) -> Result<Self, InputError> {
        let mistake = |message: String, hint: String| InputError::file(&source.path, message).hint(hint);
        let from_show = || "begin with what `upkeel config show` prints".to_owned();
        if let Some(odd) = odd_indentation(source) {
            return Err(odd);
        }
        let mut all = Self::default();
        for (index, document) in manifests::documents(source)?.into_iter().enumerate() {
            let Some(name) = document.text("/kind") else {
                return Err(mistake(format!("document {} has no kind", index + 1), from_show()));
            };
            let Some(kind) = Kind::ALL.into_iter().find(|kind| kind.name() == name) else {
                let hint = text::suggest(name, Kind::ALL.map(Kind::name));
                return Err(mistake(format!("document {} is a {name}, which cannot be applied", index + 1), hint));
            };
            let group = document.text("/apiVersion").and_then(|version| version.split_once('/'));
            if group.is_none_or(|(group, _)| group != kind.group()) {
                return Err(mistake(format!("the {name} needs an apiVersion of {}", kind.group()), from_show()));
            }
            if all.0.insert(kind, document).is_some() {
                return Err(mistake(format!("it has more than one {}", kind.name()), "merge them into one".into()));
            }
        }
        if all.0.is_empty() {
            return Err(mistake("it has no document".into(), from_show()));
        }
        Ok(all)
    }

    /// Those that are in these objects.
    pub fn among<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Answer<Self> {
        let mut all = Self::default();
        for (object, kind) in objects.into_iter().flat_map(|object| Kind::ALL.map(|kind| (object, kind))) {
            let Some(document) = kind.text_in(object).map(host::yaml) else { continue };
            if !document.is_object() {
                return Err(format!("the ConfigMap {} does not hold a YAML document", kind.map_name()));
            }
            all.0.insert(kind, document);
        }
        Ok(all)
    }

    pub fn text(&self) -> Answer<String> {
        let texts: Answer<Vec<String>> = self.0.values().map(yaml).collect();
        Ok(texts?.join("---\n"))
    }
}

/// YAML takes such a space for the start of a key, and the field would then be called unknown.
fn odd_indentation(source: &Source) -> Option<InputError> {
    let is_odd = |line: &str| line.trim_start_matches([' ', '\t']).chars().next().and_then(text::odd_space).is_some();
    source.odd_space(source.text.lines().position(is_odd)? + 1, false)
}

pub fn yaml(document: &Value) -> Answer<String> {
    host::manifest_text(document).map_err(|error| error.to_string())
}

/// The ConfigMaps that exist. A cluster without kube-proxy has only two.
pub async fn maps(cluster: &Cluster) -> Answer<BTreeMap<Kind, Value>> {
    let mut maps = BTreeMap::new();
    for kind in Kind::ALL {
        let like = kind.map();
        let map = asked(|| cluster.object(&like)).await?;
        if kind.text_in(&map).is_some() {
            maps.insert(kind, map);
        } else if kind != Kind::Proxy {
            return Err(format!("kube-system has no ConfigMap {} with a {}", kind.map_name(), kind.name()));
        }
    }
    Ok(maps)
}
