//! Reads evidence back.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
};

use flate2::read::MultiGzDecoder;

use crate::model::source::entries;

/// Of a longer file only the end is read, and of a longer stream only the start.
const MOST_BYTES: u64 = 16 << 20;

/// The first line of such a log.
pub const CUT_LOG: &str = "[this log is too long, so a part of it was left out]";

pub type Pieces = Vec<(String, String)>;

/// The pieces of each host in a run folder or an `evidence` folder, of one host's folder, or of one log.
pub fn read_evidence(path: &Path) -> io::Result<Vec<(String, Pieces)>> {
    if !path.metadata()?.is_dir() {
        return Ok(vec![(name(path), vec![(name(path), tail(path)?)])]);
    }
    let hosts = if path.join("run.json").exists() {
        Some(path.join("evidence")).filter(|folder| folder.exists()).map_or(Ok(vec![]), |folder| entries(&folder))?
    } else if path.ends_with("evidence") {
        entries(path)?
    } else {
        vec![path.to_owned()]
    };
    let mut found = Vec::new();
    for host in hosts.iter().filter(|host| host.is_dir()) {
        let mut pieces = Vec::new();
        for entry in entries(host)? {
            let files = if entry.is_dir() { entries(&entry)? } else { vec![entry] };
            for file in files.iter().filter(|file| file.is_file()) {
                pieces.push((file.strip_prefix(host).unwrap_or(file).display().to_string(), tail(file)?));
            }
        }
        if !pieces.is_empty() {
            found.push((name(host), pieces));
        }
    }
    Ok(found)
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

fn tail(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let is_gzipped = path.extension().is_some_and(|extension| extension == "gz");
    let is_cut_at_its_start = !is_gzipped && file.metadata()?.len() > MOST_BYTES;
    if is_cut_at_its_start {
        file.seek(SeekFrom::End(-MOST_BYTES.cast_signed()))?;
    }
    let source: Box<dyn Read> = if is_gzipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let mut bytes = Vec::new();
    source.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    Ok(if is_cut_at_its_start || bytes.len() as u64 > MOST_BYTES {
        format!("{CUT_LOG}\n{text}")
    } else {
        text.into_owned()
    })
}
