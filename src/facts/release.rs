//! A release of Kubernetes, as its own kubeadm describes it.

use serde::{Deserialize, Serialize};

use crate::model::{Version, split_image};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Release {
    pub version: Version,
    /// The images that kubeadm lists for this cluster's configuration.
    pub images: Vec<String>,
}

impl Release {
    pub fn image(&self, name: &str) -> Option<&str> {
        self.images.iter().map(String::as_str).find(|image| split_image(image).0 == name)
    }

    pub fn pause(&self) -> &str {
        self.image("pause").unwrap_or("registry.k8s.io/pause")
    }
}
