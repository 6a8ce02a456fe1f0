//! Has the cluster's own kubeadm read the documents, since it alone knows their fields and their defaults.

use std::collections::BTreeSet;

use serde_json::Value;

use super::documents::{Documents, Kind};
use crate::{
    bundle::Patches,
    facts::{HostFacts, KubeadmConfigMaps},
    host::{Copy, Error, Recipe, Remote, feature_script},
};

/// The kubeadm of one control plane.
#[derive(Clone, Copy)]
pub struct Kubeadm<'a> {
    pub remote: &'a Remote,
    pub facts: &'a HostFacts,
    pub api_server: &'a Value,
}

impl<'a> Kubeadm<'a> {
    pub fn recipe(&self, configuration: &'a Value) -> Recipe<'a> {
        Recipe { configuration, facts: self.facts, api_server: self.api_server }
    }

    /// The documents as kubeadm would store them: in its own spelling, and with its defaults.
    pub async fn completed(&self, documents: &Documents) -> Result<Documents, Error> {
        let [cluster, kubelet, proxy] = Kind::ALL.map(|kind| documents.get(kind).clone());
        let settings = KubeadmConfigMaps { cluster, kubelet, proxy, ..KubeadmConfigMaps::default() };
        let recipe = self.recipe(&settings.cluster);
        let objects = self.remote.render_objects(Copy::Installed, &recipe, &settings, &Patches::default()).await?;
        let mut completed = Documents::among(objects.iter().map(|(_, object)| object)).map_err(Error::Host)?;
        completed.0.retain(|kind, _| documents.0.contains_key(kind));
        for (kind, given) in &documents.0 {
            // kubeadm leaves a kube-proxy alone that it is told not to manage.
            let own = completed.0.entry(*kind).or_insert_with(|| given.clone());
            // kubeadm puts its own version in the one, and the pods' subnet in the other even where that is left blank.
            for field in ["kubernetesVersion", "clusterCIDR"] {
                if let (Some(value), Some(own)) = (given.get(field), own.get_mut(field)) {
                    own.clone_from(value);
                }
            }
        }
        Ok(completed)
    }

    /// Each is `KIND's PATH`.
    pub async fn unknown_fields(&self, documents: &Documents, version: &str) -> Result<BTreeSet<String>, Error> {
        let mut text = self.recipe(documents.get(Kind::Cluster)).text(version)?;
        for (_, document) in documents.0.iter().filter(|(kind, _)| **kind != Kind::Cluster) {
            text.push_str(&format!("---\n{document}\n"));
        }
        let script = feature_script!("config/sh/look", after "programs", after "crash").arg("warnings").arg(text);
        Ok(unknown_in(&self.remote.call(&script).await?))
    }
}

/// From 1.33 on the warning is a quoted value, with a backslash before each of its own quotes.
pub fn unknown_in(warnings: &str) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for line in warnings.replace("\\\"", "\"").lines() {
        let Some(kind) = Kind::ALL.into_iter().find(|kind| line.contains(kind.name())) else { continue };
        let fields = line.split("unknown field \"").skip(1).filter_map(|rest| rest.split('"').next());
        found.extend(fields.map(|field| format!("{}'s {field}", kind.name())));
    }
    found
}
