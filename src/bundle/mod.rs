//! Turns a bundle folder into valid types.

mod archive;
mod checksum;
mod label;
pub mod manifests;
mod packages;
mod parcel;
mod patches;
pub mod runtime;
#[cfg(test)]
mod tests;
mod whole;

use std::{
    io::Read,
    path::{Path, PathBuf},
};

pub use checksum::{artifact, listed, write_list};
pub use label::{Label, UNFINISHED};
pub use parcel::{Parcel, Parcels};
pub use patches::Patches;

use crate::model::{Binary, Contents, InputError, Program, Version, image_version, split_image};

#[derive(Clone, Debug, Default)]
pub struct Bundle {
    pub path: PathBuf,
    /// What `bundle create` meant it to hold.
    pub label: Option<Label>,
    pub contents: Contents,
    pub manifests: Vec<serde_json::Value>,
    pub patches: Patches,
}

impl Bundle {
    /// Reads and hashes every file, so that a damaged one is found before any host is touched.
    pub fn read(path: &Path) -> Result<Self, InputError> {
        if !path.is_dir() || !["bin", "images", "runtime"].iter().any(|name| path.join(name).is_dir()) {
            let hint = "a bundle is a folder with bin/ and images/; see docs/bundles.md";
            return Err(InputError::file(path, "this is not a bundle").hint(hint));
        }
        if path.join(UNFINISHED).exists() {
            let hint = "run the same `upkeel bundle create` again; it goes on where it stopped";
            return Err(InputError::file(path, "this bundle was not downloaded to its end").hint(hint));
        }
        let label = Label::read(path)?;
        let archives = entries(&path.join("images"))?.into_iter().filter(|path| !is_note(path));
        let archives = archives.map(|path| archive::read(&path)).collect::<Result<_, _>>()?;
        let binaries = binaries(&path.join("bin"))?;
        let packages = packages::read(&path.join("packages"))?;
        let contents = Contents { binaries, archives, packages, packaged: vec![] };
        checksum::verify(path, &contents)?;
        contents.binaries.iter().try_for_each(|binary| whole::check(&binary.file.path))?;
        label.iter().try_for_each(|label| label.holds(path, &contents))?;
        let manifests = path.join("manifests");
        let mut patches = Patches::default();
        patches.add_folder(&path.join("patches"))?;
        Ok(Self {
            path: path.to_owned(),
            manifests: if manifests.exists() { manifests::read(&manifests)? } else { vec![] },
            label,
            contents,
            patches,
        })
    }

    /// The binaries of a bundle that is still being filled.
    pub fn only_binaries(path: &Path, version: Version) -> Result<Self, InputError> {
        let contents = Contents { binaries: binaries(&path.join("bin"))?, ..Contents::default() };
        let label = Label { version, architectures: Default::default(), images: Default::default() };
        Ok(Self { path: path.to_owned(), label: Some(label), contents, ..Self::default() })
    }

    /// The version that it seems to be. Only the bundle's kubeadm, run on a node, settles it.
    pub fn likely_version(&self) -> Option<Version> {
        let mut images = self.contents.archives.iter().flat_map(|archive| &archive.images);
        let image = images.find(|image| matches!(split_image(&image.name).0, "kube-apiserver" | "kube-proxy"));
        let package = || self.contents.packages.iter().find(|package| package.name == "kubeadm")?.version;
        let named = || Version::find(self.path.file_name()?.to_str()?);
        let labelled = self.label.as_ref().map(|label| label.version);
        labelled.or_else(|| image_version(&image?.name)).or_else(package).or_else(named)
    }
}

/// A missing folder is empty.
fn entries(folder: &Path) -> Result<Vec<PathBuf>, InputError> {
    if !folder.exists() {
        return Ok(vec![]);
    }
    crate::model::source::entries(folder).map_err(|error| unreadable(folder, &error))
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// A README, checksum or signature that was left beside the real files.
fn is_note(path: &Path) -> bool {
    matches!(extension(path).as_str(), "md" | "txt" | "sha256" | "sig" | "asc") || path.ends_with("README")
}

fn unreadable(path: &Path, error: &std::io::Error) -> InputError {
    InputError::file(path, format!("cannot read it: {error}"))
}

fn binaries(bin: &Path) -> Result<Vec<Binary>, InputError> {
    let mut found = Vec::new();
    for folder in [bin.to_owned()].into_iter().chain(entries(bin)?.into_iter().filter(|path| path.is_dir())) {
        let named = (folder != bin).then(|| folder.file_name().unwrap_or_default().to_string_lossy().into_owned());
        for program in Program::ALL {
            let path = folder.join(program.name());
            if path.symlink_metadata().is_ok() {
                found.push(Binary { program, arch: architecture(&path)?.or(named.clone()), file: artifact(&path)? });
            }
        }
    }
    Ok(found)
}

/// Reads the machine type from an ELF header. A script has none.
fn architecture(path: &Path) -> Result<Option<String>, InputError> {
    let mut header = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(20).read_to_end(&mut header))
        .map_err(|e| unreadable(path, &e))?;
    let name = match header[..] {
        [0x7f, b'E', b'L', b'F', .., 62, 0] => Some("amd64"),
        [0x7f, b'E', b'L', b'F', .., 183, 0] => Some("arm64"),
        [0x7f, b'E', b'L', b'F', ..] | [b'#', b'!', ..] => None,
        _ => {
            let hint = "download the build for linux, not the one for this laptop";
            return Err(InputError::file(path, "this is not a Linux program").hint(hint));
        }
    };
    Ok(name.map(str::to_owned))
}
