//! Hashes files, and holds them to the bundle's `SHA256SUMS`.

use std::{
    io::{self, Read},
    path::{Component, Path, PathBuf},
};

use sha2::{Digest, Sha256};

use super::unreadable;
use crate::model::{
    Artifact, Contents, InputError,
    source::{self, Source},
};

const CHUNK: usize = 1 << 20;

fn chunks(mut reader: impl Read) -> impl Iterator<Item = io::Result<Vec<u8>>> {
    std::iter::from_fn(move || {
        let mut chunk = Vec::with_capacity(CHUNK);
        let read = (&mut reader).take(CHUNK as u64).read_to_end(&mut chunk);
        read.map(|count| (count > 0).then_some(chunk)).transpose()
    })
}

fn digest(chunks: impl IntoIterator<Item = io::Result<Vec<u8>>>) -> io::Result<(u64, String)> {
    let mut hasher = Sha256::new();
    let mut size = 0;
    for chunk in chunks {
        let chunk = chunk?;
        hasher.update(&chunk);
        size += chunk.len() as u64;
    }
    Ok((size, hex::encode(hasher.finalize())))
}

pub fn sha256(reader: impl Read) -> io::Result<(u64, String)> {
    digest(chunks(reader))
}

/// As `sha256`, with another thread reading ahead. That saves a quarter of the time that a large file takes.
fn sha256_of_file(file: std::fs::File) -> io::Result<(u64, String)> {
    let (sender, read) = std::sync::mpsc::sync_channel(2);
    std::thread::Builder::new().spawn(move || chunks(file).all(|chunk| sender.send(chunk).is_ok()))?;
    digest(read)
}

pub fn artifact(path: &Path) -> Result<Artifact, InputError> {
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(InputError::file(path, "this is not a regular file"));
    }
    let (size, sha256) =
        std::fs::File::open(path).and_then(sha256_of_file).map_err(|error| unreadable(path, &error))?;
    Ok(Artifact { path: path.to_owned(), offset: 0, size, sha256 })
}

pub fn verify(bundle: &Path, contents: &Contents) -> Result<(), InputError> {
    let list = bundle.join("SHA256SUMS");
    if !list.exists() {
        return Ok(());
    }
    let mut listed = Vec::new();
    for (index, line) in Source::read(&list, source::MAX_BYTES)?.text.lines().enumerate() {
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let error = |message: String| InputError::line(&list, index + 1, message);
        let (sum, name) = entry(line).ok_or_else(|| {
            error("this is not a checksum and a path inside the bundle".into())
                .hint("write it with: sha256sum bin/* images/* >SHA256SUMS")
        })?;
        let path = bundle.join(&name);
        if path == list {
            continue;
        }
        let actual = match contents.files().find(|file| file.path == path) {
            Some(file) => file.sha256.clone(),
            None => {
                artifact(&path)
                    .map_err(|e| error(e.to_string()).hint("copy the file again, or remove its line"))?
                    .sha256
            }
        };
        if actual != sum {
            let hint = "the file is damaged or was replaced; copy it again";
            return Err(error(format!("{} does not match its checksum", name.display())).hint(hint));
        }
        listed.push(path);
    }
    match contents.files().find(|file| !listed.contains(&file.path)) {
        Some(file) => {
            Err(InputError::file(&file.path, "SHA256SUMS does not list this file").hint("add its line, or remove it"))
        }
        None => Ok(()),
    }
}

/// Gives a bundle that has none its `SHA256SUMS`, with every file in its folders.
pub fn write_list(bundle: &Path) -> Result<(), InputError> {
    let list = bundle.join("SHA256SUMS");
    let mut files = Vec::new();
    let mut unvisited: Vec<PathBuf> = ["bin", "images", "packages", "runtime"].map(|name| bundle.join(name)).into();
    unvisited.retain(|folder| folder.is_dir());
    while let Some(path) = unvisited.pop() {
        if path.is_dir() { unvisited.extend(super::entries(&path)?) } else { files.push(path) }
    }
    files.sort();
    let mut text = String::new();
    for file in files {
        text.push_str(&format!(
            "{}  {}\n",
            artifact(&file)?.sha256,
            file.strip_prefix(bundle).unwrap_or(&file).display()
        ));
    }
    let write = || {
        let draft = bundle.join(".SHA256SUMS.part");
        std::fs::write(&draft, text)?;
        std::fs::rename(draft, &list)
    };
    write().map_err(|error| InputError::file(&list, format!("cannot write this: {error}")))
}

/// Whether `SHA256SUMS` lists this file of the bundle as it is now.
pub fn listed(bundle: &Path, name: &str) -> bool {
    let list = std::fs::read_to_string(bundle.join("SHA256SUMS")).unwrap_or_default();
    let line = list.lines().filter_map(entry).find(|(_, listed)| listed == Path::new(name));
    line.is_some_and(|(sum, _)| artifact(&bundle.join(name)).is_ok_and(|file| file.sha256 == sum))
}

/// A line as `sha256sum` writes it, or as BSD's `sha256` does.
fn entry(line: &str) -> Option<(String, PathBuf)> {
    let (sum, name) = match line.strip_prefix("SHA256 (") {
        Some(rest) => rest.rsplit_once(") = ").map(|(name, sum)| (sum, name))?,
        None => line.split_once([' ', '\t']).map(|(sum, name)| (sum, name.trim_start().trim_start_matches('*')))?,
    };
    let name: PathBuf =
        Path::new(&name.replace('\\', "/")).components().filter(|part| *part != Component::CurDir).collect();
    let inside = name.components().all(|part| matches!(part, Component::Normal(_)));
    (inside && sum.len() == 64 && sum.bytes().all(|b| b.is_ascii_hexdigit())).then(|| (sum.to_lowercase(), name))
}
