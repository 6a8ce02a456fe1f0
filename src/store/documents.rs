//! kubeadm's documents from before a change of settings. They are never pruned, since they are its way back.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::private;
use crate::model::text::{file_name, short_hash};

/// The same text always gets the same file.
pub fn keep_documents(state: &Path, cluster: &str, text: &str) -> io::Result<PathBuf> {
    let folder = std::path::absolute(state)?.join("configs").join(file_name(cluster));
    let path = folder.join(format!("before-{}.yaml", short_hash(text)));
    let part = path.with_added_extension("part");
    let mut file = private(&part, false)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    std::fs::rename(part, &path)?;
    Ok(path)
}
