//! Programs that belong to apt or dnf.

use super::{Error, Payload, Remote, script};
use crate::{
    model::{Artifact, Contents, Manager, Program, Version},
    ssh::Script,
};

/// Where a program's new version comes from.
#[derive(Clone, Copy)]
pub enum Supply<'a> {
    /// The installed one is right already.
    Nothing,
    File(&'a Artifact),
    /// The packages that were staged for this work.
    Packages(&'a str),
}

impl Supply<'_> {
    pub fn argument(self) -> String {
        match self {
            Self::Nothing => String::new(),
            Self::File(file) => file.sha256.clone(),
            Self::Packages(work) => format!("{work}/packages"),
        }
    }
}

fn packages(mode: &str, manager: Manager, version: Version) -> Script {
    script!("packages", after "repositories", after "package-view").args([mode, manager.name(), &version.number()])
}

impl Remote {
    /// Fails, with the package manager's reason, unless the host's repository would offer these.
    pub async fn probe_repository(
        &self,
        manager: Manager,
        version: Version,
        programs: &[Program],
    ) -> Result<(), Error> {
        self.call(&packages("probe", manager, version).args(programs.iter().map(|p| p.name()))).await.map(drop)
    }

    /// Fails unless dnf can fetch these as they are installed now. It cannot make a package of installed files, as dpkg can.
    pub async fn probe_installed(&self, version: Version, programs: &[Program]) -> Result<(), Error> {
        self.call(&packages("installed", Manager::Dnf, version).args(programs.iter().map(|p| p.name()))).await.map(drop)
    }
}

impl Payload {
    /// Gathers each packaged program's packages, from the staged files of `lacks` or else from the repository.
    pub fn stage_packages(
        manager: Manager,
        version: Version,
        work: &str,
        lacks: &Contents,
        needs_way_back: bool,
    ) -> Result<Self, Error> {
        let arguments = lacks.packaged.iter().flat_map(|program| {
            let own = lacks.packages.iter().filter(|package| package.goes_with() == *program);
            let files: Vec<String> =
                own.map(|package| format!("{}={}", package.file.sha256, package.file.name())).collect();
            [program.name().to_owned(), files.join(" ")]
        });
        let script = packages("stage", manager, version).arg(Supply::Packages(work).argument());
        Self::of(&script.arg(if needs_way_back { "needed" } else { "waived" }).args(arguments))
    }
}
