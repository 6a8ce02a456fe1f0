//! Stages a new containerd on a host, and asks it about the host's configuration.

use crate::{
    bundle::runtime::{Kind, Supply},
    host::{Error, Remote, decode, feature_script, split},
    model::{Manager, Version},
    ssh::Script,
};

/// How a host runs containerd. Hosts that agree in all of this get the same answers from a new one.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Setup {
    pub program: String,
    /// What installed the program.
    pub manager: Option<Manager>,
    pub file: String,
    /// The file's text, which may hold a registry's password.
    pub text: String,
    /// A checksum of the settings that the file and its imports make.
    settings: String,
}

/// What a containerd makes of a configuration, in a throwaway copy of itself.
#[derive(Default)]
pub struct DryRun {
    /// All its settings, as TOML.
    pub settings: Option<String>,
    pub serves_the_kubelet: bool,
    pub complaint: Option<String>,
}

fn containerd(mode: &str) -> Script {
    feature_script!("upkeep/containerd", after "describe", after "runtime", after "programs", after "owner", after "repositories",
        after "package-view", own "upkeep/places")
    .arg(mode)
}

impl Remote {
    pub async fn containerd_setup(&self) -> Result<Setup, Error> {
        let mut setup = Setup::default();
        for line in self.call(&containerd("describe")).await?.lines() {
            match split(line) {
                ("program", path) => setup.program = path.into(),
                ("manager", name) => setup.manager = Manager::named(name),
                ("file", path) => setup.file = path.into(),
                ("text", text) => setup.text = decode(text),
                ("settings", sum) => setup.settings = sum.into(),
                _ => {}
            }
        }
        Ok(setup)
    }

    /// Unpacks or downloads the new programs, and runs each. The supply's files must have been staged.
    /// Returns the version of runc, if that comes too.
    pub async fn stage_containerd(
        &self,
        work: &str,
        version: Version,
        supply: &Supply,
    ) -> Result<Option<Version>, Error> {
        let from = if supply.by_packages { "packages" } else { "files" };
        let mut script = containerd("stage").args([work, &version.number(), from]);
        for file in &supply.files {
            let (kind, name) = match &file.kind {
                Kind::Program(name) => ("program", name.clone()),
                Kind::Archive => ("archive", file.artifact.name()),
                Kind::Package(_) => ("package", file.artifact.name()),
            };
            script = script.args([kind, &name, &file.artifact.sha256]);
        }
        let said = self.call(&script).await?;
        let version_of = |name: &str| {
            said.lines().map(split).find(|(own, _)| *own == name).and_then(|(_, words)| Version::find(words))
        };
        match version_of("containerd") {
            Some(found) if found == version => Ok(version_of("runc")),
            Some(found) => Err(Error::Host(format!("the containerd that was given is {}", found.number()))),
            None => Err(Error::Host("the containerd that was given does not say its version".into())),
        }
    }

    /// Tries the staged containerd, or else the one in use.
    pub async fn try_containerd(&self, work: &str, staged: bool, configuration: &str) -> Result<DryRun, Error> {
        let which = if staged { "new" } else { "old" };
        let mut dry_run = DryRun::default();
        for line in self.call(&containerd("try").args([work, which, configuration])).await?.lines() {
            match split(line) {
                ("settings", text) => dry_run.settings = Some(decode(text)),
                ("plugin", row) => {
                    let words: Vec<&str> = row.split_whitespace().collect();
                    dry_run.serves_the_kubelet |= matches!(words[..], ["io.containerd.grpc.v1", "cri", .., "ok"]);
                }
                ("refusal" | "complaint", words) if dry_run.complaint.is_none() => {
                    let reason = words.split_once(" error=").map_or(words, |(_, reason)| reason);
                    dry_run.complaint = Some(reason.split(" id=").next().unwrap_or(reason).into());
                }
                _ => {}
            }
        }
        Ok(dry_run)
    }
}
