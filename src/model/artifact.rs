use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// A file on the laptop that hosts may need.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Artifact {
    pub path: PathBuf,
    pub size: u64,
    pub sha256: String,
}

impl Artifact {
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Program {
    Kubeadm,
    Kubelet,
    Kubectl,
}

impl Program {
    pub const ALL: [Self; 3] = [Self::Kubeadm, Self::Kubelet, Self::Kubectl];

    pub fn name(self) -> &'static str {
        match self {
            Self::Kubeadm => "kubeadm",
            Self::Kubelet => "kubelet",
            Self::Kubectl => "kubectl",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binary {
    pub program: Program,
    /// As Go names it: `amd64`, `arm64`. `None` fits any host.
    pub arch: Option<String>,
    pub file: Artifact,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// The full name, as containerd lists it.
    pub name: String,
    pub arch: Option<String>,
    /// The digest of the image's configuration, which is its ID.
    pub id: String,
    /// The digest that containerd will list for it. `docker save` archives have none.
    pub digest: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Archive {
    pub file: Artifact,
    pub gzipped: bool,
    pub images: Vec<Image>,
}

/// The binaries and images of a bundle, or the part of them that one host needs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    pub binaries: Vec<Binary>,
    pub archives: Vec<Archive>,
}

impl Contents {
    pub fn binary(&self, program: Program, arch: &str) -> Option<&Binary> {
        let of_program = || self.binaries.iter().filter(move |binary| binary.program == program);
        of_program()
            .find(|binary| binary.arch.as_deref() == Some(arch))
            .or_else(|| of_program().find(|b| b.arch.is_none()))
    }

    /// Every image that runs on `arch`, with the archive that holds it.
    pub fn images<'a>(&'a self, arch: &'a str) -> impl Iterator<Item = (&'a Archive, &'a Image)> {
        let all = self.archives.iter().flat_map(|archive| archive.images.iter().map(move |image| (archive, image)));
        all.filter(move |(_, image)| image.arch.as_deref().is_none_or(|own| own == arch))
    }

    pub fn files(&self) -> impl Iterator<Item = &Artifact> {
        self.binaries.iter().map(|binary| &binary.file).chain(self.archives.iter().map(|archive| &archive.file))
    }
}

/// The name that containerd lists an image under: `busybox` is `docker.io/library/busybox:latest`.
pub fn normal_image(name: &str) -> String {
    let (registry, path) = match name.split_once('/') {
        Some((first, rest)) if first.contains(['.', ':']) || first == "localhost" => (first, rest),
        _ => ("docker.io", name),
    };
    let registry = if registry == "index.docker.io" { "docker.io" } else { registry };
    let library = if registry == "docker.io" && !path.contains('/') { "library/" } else { "" };
    let tag = if path.contains(':') { "" } else { ":latest" };
    format!("{registry}/{library}{path}{tag}")
}

/// The last part of an image's name, and its tag: `("etcd", "3.5.21-0")`.
pub fn split_image(name: &str) -> (&str, &str) {
    let name = name.split('@').next().unwrap_or(name);
    let last = name.rsplit('/').next().unwrap_or(name);
    last.split_once(':').unwrap_or((last, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn image_names_are_completed_as_containerd_does() {
        assert_eq!(normal_image("busybox"), "docker.io/library/busybox:latest");
        assert_eq!(normal_image("calico/node:v3"), "docker.io/calico/node:v3");
        assert_eq!(normal_image("hub:5000/pause"), "hub:5000/pause:latest");
        assert_eq!(split_image("hub:5000/a/etcd:3.5.21-0@sha256:00"), ("etcd", "3.5.21-0"));
    }
}
