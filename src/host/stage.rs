//! Files that wait in upkeel's own folder on a host, and their way into use.

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::STANDARD};

use super::{Claim, Error, Payload, Remote, patiently, script, stdout};
use crate::{
    bundle::{Parcel, Patches},
    model::{Archive, Artifact, Program, Version, normal_image},
};

const CHUNK: u64 = 256 << 10;

impl Remote {
    /// Those of `files` and `layers` that the host does not hold intact.
    pub async fn lacks<'a>(&self, files: &[&'a Artifact], layers: &[&'a Artifact]) -> Result<Vec<&'a Artifact>, Error> {
        let script = script!("stage", after "runtime").arg("lacks").args(files.iter().map(|file| &file.sha256));
        let script = script.args(layers.first().map(|_| "--")).args(layers.iter().map(|file| &file.sha256));
        let answer = self.call(&script).await?;
        let mut lacking: BTreeSet<&str> = answer.lines().collect();
        Ok(files.iter().chain(layers).copied().filter(|file| lacking.remove(file.sha256.as_str())).collect())
    }

    pub async fn parcel(&self, file: &Artifact) -> Result<Parcel, Error> {
        self.parcels.of(file).await.map_err(|error| unreadable(file, error))
    }

    /// How much of it an earlier try left on the host.
    pub(super) async fn begun(&self, parcel: &Parcel) -> Result<u64, Error> {
        let said = self.once(&script!("stage").args(["begun", &parcel.sha256])).await?;
        Ok(said.trim().parse().unwrap_or(0).min(parcel.size))
    }

    /// Streams what is missing of a parcel to the host, which checks the whole. With `share` the relay may pass it on.
    pub async fn upload(&self, parcel: &Parcel, share: bool, arrived: &(dyn Fn(u64) + Sync)) -> Result<(), Error> {
        let attempt = || async {
            let offset = self.begun(parcel).await?;
            let script =
                script!("stage", after "receive").args(["receive", &parcel.sha256]).args([parcel.size, offset]);
            let session = self.transport.start(&script.clone().arg(if share { "yes" } else { "no" })).await?;
            let finished = session.feed(Box::pin(parcel.chunks(offset, CHUNK)), &|sent| arrived(offset + sent)).await?;
            Ok((offset, stdout(&script, finished).map(drop)))
        };
        match patiently(attempt).await? {
            // The part that was there may have been damaged. It is gone now.
            (1.., Err(_)) => patiently(attempt).await?.1,
            (_, result) => result,
        }
    }

    /// Turns a parcel that has arrived into the file.
    pub async fn unpack(&self, parcel: &Parcel, file: &Artifact) -> Result<(), Error> {
        if parcel.sha256 != file.sha256 {
            let script = script!("stage", after "receive").args(["unpack", &parcel.sha256, &file.sha256]);
            self.call(&script).await.map_err(|error| named(file, error))?;
        }
        Ok(())
    }

    /// Uploads a file unless the host holds it, and says whether it had to.
    pub async fn stage(&self, file: &Artifact) -> Result<bool, Error> {
        let lacking = !self.lacks(&[file], &[]).await?.is_empty();
        if lacking {
            let parcel = self.parcel(file).await?;
            self.upload(&parcel, false, &|_| {}).await.map_err(|error| named(file, error))?;
            self.unpack(&parcel, file).await?;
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

fn named(file: &Artifact, error: Error) -> Error {
    let message = format!("{}: {error}", file.path.display());
    if error.is_on_the_laptop() { Error::Laptop(message) } else { Error::Host(message) }
}

fn unreadable(file: &Artifact, why: impl std::fmt::Display) -> Error {
    Error::Laptop(format!("{}: {why}", file.path.display()))
}

/// An archive, as `import.sh` takes it.
fn described(archive: &Archive) -> Result<[String; 3], Error> {
    let line = |(name, file): &(String, Artifact)| match file.size > Archive::SMALL {
        true => Ok(format!("{name} layer")),
        false => Parcel::plain(file)
            .and_then(|parcel| parcel.read(0, file.size))
            .map(|bytes| format!("{name} {}", STANDARD.encode(bytes))),
    };
    let members: Result<Vec<String>, _> = archive.members.iter().map(line).collect();
    let (kind, content) = match members.map_err(|error| unreadable(&archive.file, error))? {
        members if !members.is_empty() => ("layout", members.join("\n")),
        _ => (if archive.gzipped { "gzip" } else { "plain" }, archive.file.sha256.clone()),
    };
    Ok([archive.file.name(), kind.into(), content])
}

fn checksum(file: Option<&Artifact>) -> &str {
    file.map_or("", |file| &file.sha256)
}

impl Payload {
    /// Imports staged archives, gives the first of each of `names` the second name too, then checks and pins `images`.
    pub fn import(archives: &[Archive], names: &[[String; 2]], images: &[String]) -> Result<Self, Error> {
        let mut seen = BTreeSet::new();
        let all = archives.iter().flat_map(|archive| &archive.images);
        let renamed = all.filter_map(|image| Some([image.saved_as.as_ref()?, &image.name])).flatten();
        let renamed = renamed.chain(names.iter().flatten());
        let distinct = archives.iter().filter(|archive| seen.insert(&archive.file.sha256));
        let archives = distinct.map(described).collect::<Result<Vec<_>, _>>()?.concat();
        Self::of(&script!("import", after "runtime").args(archives).arg("--").args(renamed).arg("--").args(images))
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use crate::host::prelude;

    #[test]
    fn a_receiver_names_only_the_file_that_it_has_checked() {
        let libraries = concat!(prelude!(), include_str!("sh/receive.sh"));
        // Another receiver's part takes the place of this one's, before its last byte has come.
        let script = r#"TOP=$OLDPWD; sum=$(printf whole | digest); part=$TOP/stage/$sum.part
            { printf whol; until [ -s "$part" ]; do sleep 0.01; done; rm "$part"; printf ot >"$part"; printf e; } |
              receive "$sum" 5 0 no
            cat "$TOP/stage/$sum""#;
        let folder = tempfile::tempdir().unwrap();
        let mut shell = std::process::Command::new("sh");
        let output = shell.arg("-c").arg([libraries, script].concat()).current_dir(&folder).output().unwrap();
        assert_eq!(output.stdout, b"whole", "{output:?}");
    }
}
