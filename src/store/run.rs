//! The record of one run.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::Serialize;
use serde_json::json;

use super::private;
use crate::model::text::file_name;

const FORMAT: u32 = 1;

pub struct RunFolder {
    pub path: PathBuf,
    events: File,
}

impl RunFolder {
    pub fn create(state: &Path, cluster: &str, run: &str, command: &str, admin: &str) -> io::Result<Self> {
        let path = std::path::absolute(state)?.join("runs").join(file_name(cluster)).join(run);
        let folder = Self { events: private(&path.join("events.jsonl"), true)?, path };
        let upkeel = env!("CARGO_PKG_VERSION");
        let about = json!({"format": FORMAT, "run": run, "cluster": cluster, "command": command, "admin": admin, "upkeel": upkeel});
        folder.save("run.json", &about)?;
        Ok(folder)
    }

    pub fn save(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        private(&self.path.join(name), false)?.write_all(&serde_json::to_vec_pretty(value)?)
    }

    pub fn report(&self, html: &str) -> io::Result<()> {
        private(&self.path.join("report.html"), false)?.write_all(html.as_bytes())
    }

    pub fn trace_file(&self) -> io::Result<File> {
        private(&self.path.join("trace.log"), true)
    }

    pub fn event(&self, line: &str) -> io::Result<()> {
        (&self.events).write_all(format!("{line}\n").as_bytes())
    }

    pub fn output(&self, host: &str, step: &str, line: &str) -> io::Result<()> {
        let path = self.path.join("steps").join(file_name(host)).join(format!("{}.log", file_name(step)));
        private(&path, true)?.write_all(format!("{line}\n").as_bytes())
    }

    /// Saves a host's evidence and returns its folder. The names come from the host, so each part is escaped.
    pub fn evidence(&self, host: &str, pieces: &[(String, String)]) -> io::Result<PathBuf> {
        let folder = self.path.join("evidence").join(file_name(host));
        for (name, text) in pieces {
            let parts = name.splitn(2, '/').filter(|part| !part.is_empty());
            let path = parts.fold(folder.clone(), |path, part| path.join(file_name(part)));
            private(&path, false)?.write_all(text.as_bytes())?;
        }
        Ok(folder)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn it_is_private_and_a_host_cannot_write_outside_it() {
        let state = tempfile::tempdir().unwrap();
        let run = RunFolder::create(state.path(), "../c", "r", "upgrade", "me").unwrap();
        let folder = run.evidence("h", &[("../../../x".into(), "text".into())]).unwrap();
        assert!(folder.starts_with(state.path().join("runs/%2e.%2fc/r")));
        assert_eq!(std::fs::read_to_string(folder.join("%2e./%2e.%2f..%2fx")).unwrap(), "text");
        assert_eq!(run.path.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
}
