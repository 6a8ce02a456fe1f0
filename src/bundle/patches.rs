//! Reads kubeadm patches.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use serde_json::Value;

use super::{entries, extension, is_note, manifests};
use crate::model::{
    InputError,
    source::{self, Source},
    text,
};

const TARGETS: [&str; 7] = [
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubeletconfiguration",
    ADDON_TARGETS[0],
    ADDON_TARGETS[1],
];
const ADDON_TARGETS: [&str; 2] = ["corednsdeployment", "kubeproxydaemonset"];

/// The text of each patch, by file name.
#[derive(Clone, Debug, Default)]
pub struct Patches(pub BTreeMap<String, String>);

impl Patches {
    pub fn have_target(&self, target: &str) -> bool {
        self.0.keys().any(|name| name.starts_with(target))
    }

    pub fn touch_an_addon(&self) -> bool {
        ADDON_TARGETS.iter().any(|target| self.have_target(target))
    }

    /// The top-level kubelet settings that the patches set or remove.
    pub fn kubelet_settings(&self) -> BTreeSet<String> {
        let texts = self.0.iter().filter(|(name, _)| name.starts_with("kubeletconfiguration"));
        let documents =
            texts.flat_map(|(name, text)| manifests::documents(&Source::new(name, text)).unwrap_or_default());
        let setting = |operation: &Value| Some(operation.get("path")?.as_str()?.split('/').nth(1)?.to_owned());
        let settings = |document| match document {
            Value::Object(fields) => fields.into_iter().map(|(name, _)| name).collect(),
            Value::Array(operations) => operations.iter().filter_map(setting).collect(),
            _ => vec![],
        };
        documents.flat_map(settings).collect()
    }

    /// kubeadm passes over a misnamed patch in silence, so that is an error here.
    pub fn add_folder(&mut self, folder: &Path) -> Result<(), InputError> {
        for path in entries(folder)?.iter().filter(|path| !is_note(path)) {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let error = |hint: String| InputError::file(path, "kubeadm would ignore a patch with this name").hint(hint);
            if !TARGETS.iter().any(|target| name.starts_with(target)) {
                return Err(error(format!("it must start with its target; {}", text::suggest(&name, TARGETS))));
            }
            let stem = name.strip_suffix(".yaml").or(name.strip_suffix(".json"));
            let kind = stem.map(|stem| stem.rsplit_once('+').map_or("strategic", |(_, kind)| kind));
            if !matches!(kind, Some("strategic" | "merge" | "json")) {
                let ending = extension(path);
                return Err(error(format!(
                    "name it TARGET[suffix][+strategic|+merge|+json].yaml or .json, not .{ending}"
                )));
            }
            let source = Source::read(path, source::MAX_BYTES)?;
            manifests::documents(&source)?;
            if self.0.insert(name, source.text.clone()).is_some_and(|other| other != source.text) {
                let hint = "give one of them a suffix, as in kube-apiserver1.yaml";
                return Err(InputError::file(path, "the bundle has a different patch with this name").hint(hint));
            }
        }
        Ok(())
    }
}
