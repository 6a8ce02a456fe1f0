//! A file as it travels: compressed if that is worth it, once for all hosts.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Seek, Write},
    os::unix::fs::FileExt,
    sync::Arc,
};

use flate2::{Compression, write::GzEncoder};
use futures::{Stream, stream};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::checksum::sha256;
use crate::model::Artifact;

const CHUNK: u64 = 1 << 20;
const SAMPLES: u64 = 8;
const SAMPLE: u64 = 32 << 10;
const LEVEL: Compression = Compression::new(2);

#[derive(Clone)]
pub struct Parcel {
    file: Arc<File>,
    offset: u64,
    pub size: u64,
    /// Of the bytes that travel. It differs from the artifact's if they are gzipped.
    pub sha256: String,
}

#[derive(Default)]
pub struct Parcels(Mutex<HashMap<String, Arc<OnceCell<Parcel>>>>);

impl Parcels {
    pub async fn of(&self, artifact: &Artifact) -> io::Result<Parcel> {
        let cell = self.0.lock().entry(artifact.sha256.clone()).or_default().clone();
        let pack = || async {
            let plain = Parcel::plain(artifact)?;
            // With no room for the compressed copy, the plain one will do.
            Ok::<_, io::Error>(
                tokio::task::spawn_blocking(move || plain.gzipped().ok().flatten().unwrap_or(plain)).await?,
            )
        };
        cell.get_or_try_init(pack).await.cloned()
    }
}

impl Parcel {
    pub fn plain(Artifact { path, offset, size, sha256 }: &Artifact) -> io::Result<Self> {
        Ok(Self { file: File::open(path)?.into(), offset: *offset, size: *size, sha256: sha256.clone() })
    }

    pub fn read(&self, from: u64, most: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; most.min(self.size.saturating_sub(from)) as usize];
        self.file.read_exact_at(&mut bytes, self.offset + from).map(|()| bytes)
    }

    pub fn chunks(&self, from: u64, size: u64) -> impl Stream<Item = io::Result<Vec<u8>>> + '_ {
        stream::iter((from..self.size).step_by(size as usize).map(move |at| self.read(at, size)))
    }

    /// `None` unless samples from all through it shrink by a fifth.
    fn gzipped(&self) -> io::Result<Option<Self>> {
        let mut trial = GzEncoder::new(Vec::new(), LEVEL);
        if self.size < SAMPLES * SAMPLE {
            return Ok(None);
        }
        (0..SAMPLES).try_for_each(|index| trial.write_all(&self.read(self.size / SAMPLES * index, SAMPLE)?))?;
        if trial.finish()?.len() as u64 > SAMPLES * SAMPLE * 4 / 5 {
            return Ok(None);
        }
        let mut whole = GzEncoder::new(tempfile::tempfile()?, LEVEL);
        (0..self.size).step_by(CHUNK as usize).try_for_each(|at| whole.write_all(&self.read(at, CHUNK)?))?;
        let mut file = whole.finish()?;
        file.rewind()?;
        let (size, sha256) = sha256(&file)?;
        Ok(Some(Self { file: file.into(), offset: 0, size, sha256 }))
    }
}
