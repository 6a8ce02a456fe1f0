//! Files that wait in upkeel's own folder on a host, and their way into use.

use std::collections::BTreeSet;

use super::{Claim, Error, Node, Payload, patiently, script, stdout};
use crate::{
    bundle::Patches,
    model::{Archive, Artifact, Program, Version, normal_image},
};

impl Node {
    /// Those of `files` that the host does not hold intact.
    pub async fn lacks<'a>(&self, files: Vec<&'a Artifact>) -> Result<Vec<&'a Artifact>, Error> {
        let answer = self.call(&script!("stage").arg("lacks").args(files.iter().map(|file| &file.sha256))).await?;
        let mut lacking: BTreeSet<&str> = answer.lines().collect();
        Ok(files.into_iter().filter(|file| lacking.remove(file.sha256.as_str())).collect())
    }

    /// Streams a file to the host, which checks it before giving it its name.
    pub async fn upload(&self, file: &Artifact, sent: &(dyn Fn(u64) + Sync)) -> Result<(), Error> {
        let script = script!("stage").args(["receive", &file.sha256]);
        let named = |why: String| Error::Host(format!("{}: {why}", file.path.display()));
        patiently(|| async {
            let input = tokio::fs::File::open(&file.path).await.map_err(|error| named(error.to_string()))?;
            let finished = self.link.start(&script).await?.feed(input, sent).await?;
            stdout(&script, finished).map(drop).map_err(|error| named(error.to_string()))
        })
        .await
    }

    /// Uploads a file unless the host holds it, and says whether it had to.
    pub async fn stage(&self, file: &Artifact) -> Result<bool, Error> {
        let lacking = !self.lacks(vec![file]).await?.is_empty();
        if lacking {
            self.upload(file, &|_| {}).await?;
        }
        Ok(lacking)
    }

    pub async fn unstage(&self, file: &Artifact) -> Result<(), Error> {
        self.call(&script!("stage").args(["remove", &file.sha256])).await.map(drop)
    }

    /// Asks a staged program for its version, or with no file the installed one.
    pub async fn version_of(&self, program: Program, file: Option<&Artifact>) -> Result<Version, Error> {
        let said =
            self.call(&script!("stage", after "programs").args(["version", program.name(), checksum(file)])).await?;
        Version::find(&said)
            .ok_or_else(|| Error::Host(format!("{} gave no version: {:.200}", program.name(), said.trim())))
    }

    /// The images that a kubeadm needs for a ClusterConfiguration.
    pub async fn images_for(&self, kubeadm: Option<&Artifact>, configuration: &str) -> Result<Vec<String>, Error> {
        let listed =
            self.call(&script!("stage", after "programs").args(["images", checksum(kubeadm), configuration])).await?;
        Ok(listed.lines().filter(|line| !line.is_empty() && !line.contains(' ')).map(normal_image).collect())
    }

    pub async fn put_patches(&self, claim: &Claim, patches: &Patches) -> Result<(), Error> {
        let files = patches.0.iter().flat_map(|(name, text)| [name, text]);
        self.call(&script!("stage").arg("patches").arg(claim.generation).arg(&claim.work).args(files)).await.map(drop)
    }
}

fn checksum(file: Option<&Artifact>) -> &str {
    file.map_or("", |file| &file.sha256)
}

impl Payload {
    /// Imports staged archives, then checks and pins `images`.
    pub fn import(archives: &[Archive], images: &[&str]) -> Result<Self, Error> {
        let mut seen = BTreeSet::new();
        let all = archives.iter().flat_map(|archive| &archive.images);
        let renamed = all.filter_map(|image| Some([image.saved_as.as_ref()?, &image.name])).flatten();
        let archives = archives.iter().filter(|archive| seen.insert(&archive.file.sha256)).flat_map(|archive| {
            [archive.file.sha256.clone(), archive.file.name(), if archive.gzipped { "gzip" } else { "plain" }.into()]
        });
        Self::of(&script!("import", after "runtime").args(archives).arg("--").args(renamed).arg("--").args(images))
    }

    pub fn pull(images: &[String]) -> Result<Self, Error> {
        Self::of(&script!("pull", after "runtime").args(images))
    }

    /// Moves a staged file to its place.
    pub fn copy(file: &Artifact, to: &str, mode: u32) -> Result<Self, Error> {
        Self::of(&script!("copy", after "place").args([&file.sha256, to]).arg(format!("{mode:o}")))
    }
}
