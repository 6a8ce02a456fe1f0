//! The hosts' records that earlier releases wrote.

use std::{fs, path::Path};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Transport;
use crate::model::Role;

/// The text of this file of upkeel's folder on a host, from each release that had a trial recorded.
pub fn recorded(file: &str) -> Vec<String> {
    let releases = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/release").read_dir().unwrap();
    let folders = releases.map(|release| release.unwrap().path().join("written/on-trial"));
    let texts: Vec<String> =
        folders.filter(|folder| folder.is_dir()).map(|folder| fs::read_to_string(folder.join(file)).unwrap()).collect();
    assert!(!texts.is_empty(), "no release has a trial recorded");
    texts
}

/// Each of those releases' memo of this name, as a run reads it today.
pub async fn recorded_memos<T: DeserializeOwned>(name: &str) -> Vec<T> {
    let mut contents = Vec::new();
    for text in recorded(&format!("memos/{name}")) {
        let memo: Value = serde_json::from_str(&text).unwrap();
        let remote = Transport::new().prints("memo", &text).remote("m0", Role::ControlPlane);
        let read = remote.memo(name, memo["key"].as_str().unwrap()).await.unwrap();
        contents.push(read.expect("the memo counts as absent").1);
    }
    contents
}
