use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Version;

/// A file on the laptop that hosts may need.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Artifact {
    pub path: PathBuf,
    /// Where it starts in that file: a layer is part of its archive.
    #[serde(skip)]
    pub offset: u64,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Manager {
    Apt,
    Dnf,
}

impl Manager {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Apt, Self::Dnf].into_iter().find(|known| known.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Apt => "apt",
            Self::Dnf => "dnf",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Package {
    pub manager: Manager,
    pub name: String,
    pub version: Option<Version>,
    /// As Go names it. `None` fits any host.
    pub arch: Option<String>,
    pub file: Artifact,
}

impl Package {
    /// The program that it is installed with. A dependency goes in with the first that may need it.
    pub fn goes_with(&self) -> Program {
        match self.name.as_str() {
            "kubelet" | "kubernetes-cni" => Program::Kubelet,
            "kubectl" => Program::Kubectl,
            _ => Program::Kubeadm,
        }
    }
}

/// What Go calls a machine type that `uname` or rpm names.
pub fn go_architecture(name: &str) -> &str {
    match name {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// The full name, as containerd lists it.
    pub name: String,
    pub arch: Option<String>,
    /// The digest of the image's configuration, which is its ID.
    pub id: String,
    /// The digest that containerd will list for it. `docker save` archives have none.
    pub digest: Option<String>,
    /// Its name in the archive, if the cluster knows it by another.
    pub saved_as: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Archive {
    pub file: Artifact,
    pub gzipped: bool,
    pub images: Vec<Image>,
    /// The files of a plain OCI archive, by name, so that a host is sent only the layers that it lacks. Empty for others.
    #[serde(skip)]
    pub members: std::sync::Arc<Vec<(String, Artifact)>>,
}

impl Archive {
    /// Members up to this size travel with the import itself.
    pub const SMALL: u64 = 32 << 10;

    pub fn layers(&self) -> impl Iterator<Item = &Artifact> {
        self.members.iter().map(|(_, file)| file).filter(|file| file.size > Self::SMALL)
    }
}

/// The binaries and images of a bundle, or the part of them that one host needs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    pub binaries: Vec<Binary>,
    pub archives: Vec<Archive>,
    pub packages: Vec<Package>,
    /// The programs that a host gets through its package manager: from `packages`, or else from its repository.
    pub packaged: Vec<Program>,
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

    /// A program's package and those that go with it, or none if that is missing.
    pub fn packages(&self, program: Program, manager: Manager, arch: &str) -> Vec<&Package> {
        let fits = |package: &&Package| {
            (package.manager, package.goes_with()) == (manager, program)
                && package.arch.as_deref().is_none_or(|own| own == arch)
        };
        let found: Vec<&Package> = self.packages.iter().filter(fits).collect();
        if found.iter().any(|package| package.name == program.name()) { found } else { vec![] }
    }

    /// Gives images the names that a cluster with its own `imageRepository` knows them by.
    pub fn rename_for(&mut self, wanted: &[String]) {
        for name in wanted {
            if self.archives.iter().flat_map(|archive| &archive.images).any(|image| image.name == *name) {
                continue;
            }
            for Archive { images, .. } in &mut self.archives {
                let same = images
                    .iter()
                    .filter(|image| image.saved_as.is_none() && split_image(&image.name) == split_image(name));
                let renamed =
                    same.map(|image| Image { name: name.clone(), saved_as: Some(image.name.clone()), ..image.clone() });
                images.extend(renamed.collect::<Vec<_>>());
            }
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &Artifact> {
        let files =
            self.binaries.iter().map(|binary| &binary.file).chain(self.archives.iter().map(|archive| &archive.file));
        files.chain(self.packages.iter().map(|package| &package.file))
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

/// The name that the runtime looks an image up by: its normal name, less a tag that comes with a digest. An ID stays as it is.
pub fn stored_image(name: &str) -> String {
    if name.starts_with("sha256:") {
        return name.into();
    }
    let name = normal_image(name);
    let Some((tagged, digest)) = name.split_once('@') else { return name };
    let repository = tagged.strip_suffix(&format!(":{}", split_image(tagged).1)).unwrap_or(tagged);
    format!("{repository}@{digest}")
}

/// The last part of an image's name, and its tag: `("etcd", "3.5.21-0")`.
pub fn split_image(name: &str) -> (&str, &str) {
    let name = name.split('@').next().unwrap_or(name);
    let last = name.rsplit('/').next().unwrap_or(name);
    last.split_once(':').unwrap_or((last, ""))
}

pub fn image_version(image: &str) -> Option<Version> {
    Version::find(split_image(image).1)
}

/// The addons that kubeadm manages.
pub const ADDONS: [&str; 2] = ["kube-proxy", "coredns"];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn image_names_are_completed_as_containerd_does() {
        assert_eq!(normal_image("busybox"), "docker.io/library/busybox:latest");
        assert_eq!(normal_image("calico/node:v3"), "docker.io/calico/node:v3");
        assert_eq!(normal_image("hub:5000/pause"), "hub:5000/pause:latest");
        assert_eq!(stored_image("hub:5000/etcd:3.5@sha256:00"), "hub:5000/etcd@sha256:00");
        assert_eq!(stored_image("hub:5000/etcd@sha256:00"), "hub:5000/etcd@sha256:00");
        assert_eq!(stored_image("sha256:00"), "sha256:00");
        assert_eq!(split_image("hub:5000/a/etcd:3.5.21-0@sha256:00"), ("etcd", "3.5.21-0"));
    }
}
