//! The objects that kubeadm writes in the API: as the old release has them, as the new one has, and as they are.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The part of an upgrade that writes an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ObjectPhase {
    Coredns,
    KubeProxy,
    BootstrapToken,
    UploadConfig,
}

impl ObjectPhase {
    pub const ALL: [Self; 4] = [Self::Coredns, Self::KubeProxy, Self::BootstrapToken, Self::UploadConfig];

    /// As `--skip-phases` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Coredns => "addon/coredns",
            Self::KubeProxy => "addon/kube-proxy",
            Self::BootstrapToken => "bootstrap-token",
            Self::UploadConfig => "upload-config",
        }
    }

    pub fn addon(self) -> Option<&'static str> {
        self.name().strip_prefix("addon/")
    }
}

/// What one kubeadm would write.
pub type RenderedObjects = Vec<(ObjectPhase, Value)>;

/// Null stands for an object that is absent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KubeadmObject {
    pub phase: ObjectPhase,
    pub old: Value,
    pub new: Value,
    /// The same with the admin's patches, if they change it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patched: Option<Value>,
    pub live: Value,
    /// As it was before `kubeadm upgrade apply` first ran, if that has been recorded.
    #[serde(default, deserialize_with = "recorded", skip_serializing_if = "Option::is_none")]
    pub before: Option<Value>,
}

/// Keeps an absent object apart from an absent record.
fn recorded<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

/// What master0 keeps from just before `kubeadm upgrade apply`, since a later run could not find it out.
#[derive(Serialize, Deserialize)]
pub struct ObjectRecord {
    pub format: u32,
    pub objects: Vec<KubeadmObject>,
}

impl ObjectRecord {
    pub const FORMAT: u32 = 1;
}
