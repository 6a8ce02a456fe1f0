//! Asks kubeadm and the kubelet what they would do, without their doing it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Error, Remote, decode, script, yaml};
use crate::{
    bundle::Patches,
    facts::{HostFacts, Manifests, hop_name},
    model::{Artifact, Json, Program, Version},
    ssh::Script,
};

/// Which copy of a program is asked.
#[derive(Clone, Copy)]
pub enum Copy<'a> {
    Installed,
    Staged(&'a Artifact),
    /// The one that was kept before the upgrade to this version.
    Kept(Version),
}

impl Copy<'_> {
    pub fn argument(self, program: Program) -> String {
        match self {
            Self::Installed => String::new(),
            Self::Staged(file) => file.sha256.clone(),
            Self::Kept(target) => format!("{}/{}", hop_name(target), program.name()),
        }
    }
}

/// All that kubeadm makes one control plane's manifests from.
#[derive(Clone, Copy)]
pub struct Recipe<'a> {
    pub configuration: &'a Value,
    pub facts: &'a HostFacts,
    /// The live API server's manifest, whose annotation is where kubeadm finds the address.
    pub api_server: &'a Value,
}

impl Recipe<'_> {
    pub fn text(&self, version: &str) -> Result<String, Error> {
        let lacking = || Error::Host("kube-apiserver.yaml lacks kubeadm's advertise-address annotation".into());
        self.documents(version).ok_or_else(lacking)
    }

    /// The API server's own `ADDRESS:PORT`.
    pub fn advertised(&self) -> Option<&str> {
        self.api_server.text("/metadata/annotations/kubeadm.kubernetes.io~1kube-apiserver.advertise-address.endpoint")
    }

    fn documents(&self, version: &str) -> Option<String> {
        let (address, port) = self.advertised()?.rsplit_once(':')?;
        let mut cluster = self.configuration.clone();
        cluster.as_object_mut()?.insert("kubernetesVersion".into(), version.into());
        let init = json!({
            "apiVersion": cluster.get("apiVersion"),
            "kind": "InitConfiguration",
            "nodeRegistration": {"name": self.facts.node_name, "criSocket": format!("unix://{}", self.facts.runtime_socket)},
            "localAPIEndpoint": {"advertiseAddress": address.trim_matches(['[', ']']), "bindPort": port.parse::<u16>().ok()?},
            "patches": {"directory": "patches"},
        });
        Some(format!("{cluster}\n---\n{init}\n"))
    }
}

/// What kubeadm does before a control plane's one restart. With no recipe there is none, and only the certificates count.
#[derive(Clone, Default)]
pub struct Ahead {
    /// A `Recipe`'s text.
    pub recipe: String,
    pub configures_kubelet: bool,
    /// kubeadm's names for those to renew, or `all`.
    pub certificates: Vec<String>,
}

impl Ahead {
    /// Gives a script the variables of `sh/kubeadm-ahead.sh`.
    pub fn tell(&self, script: Script) -> Script {
        script
            .set("recipe", &self.recipe)
            .set("configures_kubelet", if self.configures_kubelet { "yes" } else { "" })
            .set("certificates", self.certificates.join(" "))
    }
}

pub fn pairs(listing: &str) -> impl Iterator<Item = (String, String)> {
    listing
        .lines()
        .filter_map(|line| line.split_once(' '))
        .filter(|(_, text)| !text.is_empty())
        .map(|(key, text)| (key.into(), decode(text)))
}

fn dry_run(mode: &str) -> Script {
    script!("dry-run", after "describe", after "programs").arg(mode)
}

impl Remote {
    pub async fn render(
        &self,
        kubeadm: Copy<'_>,
        recipe: &Recipe<'_>,
        version: Version,
        patches: &Patches,
    ) -> Result<Manifests, Error> {
        let text = recipe.text(&version.to_string())?;
        let script = dry_run("render").arg(kubeadm.argument(Program::Kubeadm)).arg(text);
        let listing = self.call(&script.args(patches.0.iter().flat_map(|(name, text)| [name, text]))).await?;
        let manifests: Manifests = pairs(&listing).map(|(component, text)| (component, yaml(&text))).collect();
        if manifests.contains_key("kube-apiserver") {
            Ok(manifests)
        } else {
            Err(Error::Host("kubeadm's dry run wrote no manifests".into()))
        }
    }

    /// Those of `flags` that a kubelet refuses, with its reasons.
    pub async fn refusals(
        &self,
        kubelet: Copy<'_>,
        flags: impl IntoIterator<Item = String>,
    ) -> Result<BTreeMap<String, String>, Error> {
        let script = dry_run("refusals").arg(kubelet.argument(Program::Kubelet)).args(flags);
        let reason = |said: &str| {
            let said = said.rsplit("flags-based config: ").next().unwrap_or(said);
            let at = ["unknown flag", "unrecognized feature gate", "cannot set feature gate"]
                .iter()
                .find_map(|sign| said.find(sign));
            said.get(at.unwrap_or(0)..).unwrap_or(said).trim().trim_end_matches('"').to_owned()
        };
        Ok(pairs(&self.call(&script).await?).map(|(flag, said)| (flag, reason(&said))).collect())
    }
}
