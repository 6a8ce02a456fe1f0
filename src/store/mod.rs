//! What upkeel keeps on the laptop: a folder for each run, and encrypted copies of backups.

mod backup;
mod documents;
mod earlier;
mod evidence;
pub mod prune;
mod run;

use std::{
    fs::{DirBuilder, File, OpenOptions},
    io,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

pub use backup::BackupCopy;
pub use documents::keep_documents;
pub use earlier::last_unfinished_upgrade;
pub use evidence::{CUT_LOG, read_evidence};
pub use run::RunFolder;

/// `$XDG_STATE_HOME/upkeel`, or `~/.local/state/upkeel`.
pub fn default_folder() -> Option<PathBuf> {
    let xdg = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(xdg.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("upkeel"))
}

/// The folder with a bundle for each version that has been downloaded.
pub fn cached_bundles() -> PathBuf {
    let xdg = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    xdg.or_else(|| Some(std::env::home_dir()?.join(".cache"))).unwrap_or_default().join("upkeel/bundles")
}

/// Opens a file that only its owner can read, in folders that only its owner can enter.
fn private(path: &Path, append: bool) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    OpenOptions::new().create(true).write(true).append(append).truncate(!append).mode(0o600).open(path)
}
