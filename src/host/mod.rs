//! What is read or done on one host.

mod backup;
mod dry_run;
mod evidence;
mod facts;
mod inspect;
mod job;
mod journal;
mod kubelet;
mod lock;
pub mod manifest;
mod memo;
mod packages;
pub mod relay;
mod stage;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use backup::with_etcd_client;
pub use dry_run::{Ahead, Copy, Recipe, pairs};
pub use facts::{certificates, fingerprints, read_lock, split};
pub use job::{Job, JobEnd, Payload};
pub use lock::{Claim, Lease};
pub use manifest::text as manifest_text;
pub use packages::Supply;

use crate::{
    bundle::Parcels,
    facts::Unreachable,
    model::{
        Answer, Host,
        clock::{self, Patience},
        text,
    },
    ssh::{self, Dialer, Finished, Link, Output, Script, Transport, Tunnel},
};

/// upkeel's own folder on a host.
pub const TOP: &str = "/var/lib/upkeel";
const MOST_OUTPUT: usize = 64 << 20;

/// The text that comes before every script.
macro_rules! prelude {
    () => {
        concat!(
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/host/sh/prelude/base.sh")),
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/host/sh/prelude/files.sh")),
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/host/sh/prelude/jobs.sh")),
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/host/sh/prelude/journal.sh")),
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/host/sh/prelude/kubelet.sh")),
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/host/sh/prelude/packages.sh")),
        )
    };
}
pub(crate) use prelude;

/// The script `src/FOLDER/NAME.sh`, after the prelude and the libraries that it builds on: those in `sh/`, and
/// then its `own` in FOLDER.
macro_rules! assemble {
    ($folder:literal, $name:literal $(, after $library:literal)* $(, own $own:literal)*) => {
        $crate::ssh::Script::new(
            $name,
            concat!(
                $crate::host::prelude!(),
                $(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/host/sh/", $library, ".sh")),)*
                $(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/", $folder, "/", $own, ".sh")),)*
                include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/", $folder, "/", $name, ".sh")),
            ),
        )
    };
}
pub(crate) use assemble;

/// A script from `sh/`.
macro_rules! script {
    ($name:literal $(, after $library:literal)*) => { $crate::host::assemble!("host/sh", $name $(, after $library)*) };
}
pub(crate) use script;

/// A script that lies beside its step.
macro_rules! step_script {
    ($name:literal $(, after $library:literal)*) => { $crate::host::assemble!("steps", $name $(, after $library)*) };
}
pub(crate) use step_script;

/// A script from a feature's folder.
macro_rules! feature_script {
    ($name:literal $(, after $library:literal)* $(, own $own:literal)*) => {
        $crate::host::assemble!("features", $name $(, after $library)* $(, own $own)*)
    };
}
pub(crate) use feature_script;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Ssh(#[from] ssh::Error),
    /// The host was reached, and said no or made no sense.
    #[error("{0}")]
    Host(String),
    /// A file on the laptop cannot be read or written.
    #[error("{0}")]
    Laptop(String),
}

impl Error {
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Ssh(error) if error.is_passing())
    }

    /// Whether the cause is on the laptop, so that the host's logs have nothing to add.
    pub fn is_on_the_laptop(&self) -> bool {
        matches!(self, Self::Laptop(_) | Self::Ssh(ssh::Error::Local(_) | ssh::Error::Config(_)))
    }

    /// For a host that has not answered yet. A busy sshd drops connections at random; one that is silent has had its time.
    pub fn is_worth_another_try(&self) -> bool {
        matches!(self, Self::Ssh(ssh::Error::Connect(_) | ssh::Error::Lost))
    }
}

impl From<Error> for Unreachable {
    fn from(error: Error) -> Self {
        let (check, fix) = match &error {
            Error::Ssh(ssh::Error::HostKey { fix, .. }) => ("host-key", fix.as_str()),
            Error::Ssh(ssh::Error::Root(_)) => ("sudo", "log in as root, or make `sudo sh` work for the user"),
            Error::Ssh(_) => ("ssh", "make `ssh HOST` work"),
            Error::Host(_) => ("ssh", "look at the host"),
            Error::Laptop(_) => ("ssh", "put that right on this machine"),
        };
        Self { check: check.into(), message: error.to_string(), fix: fix.into(), ..Self::default() }
    }
}

#[derive(Clone)]
pub struct Remote {
    host: Arc<Host>,
    pub transport: Arc<dyn Transport>,
    parcels: Arc<Parcels>,
}

/// Every host of an inventory, by name. None is connected to until it is used.
pub type Fleet = BTreeMap<String, Remote>;

pub fn fleet(hosts: &[Host], dialer: &Arc<Dialer>) -> Fleet {
    let parcels = Arc::<Parcels>::default();
    let mut fleet = Fleet::new();
    for host in hosts {
        let mut remote = Remote::new(host.clone(), Link::new(host.clone(), dialer.clone()));
        // Shared, so that a file is packed once for all hosts.
        remote.parcels = parcels.clone();
        fleet.insert(host.name.clone(), remote);
    }
    fleet
}

impl Remote {
    pub fn new(host: Host, transport: Arc<dyn Transport>) -> Self {
        Self { host: Arc::new(host), transport, parcels: Arc::default() }
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    pub fn name(&self) -> &str {
        &self.host.name
    }

    /// The address that was last connected to.
    pub async fn address(&self) -> String {
        self.transport.address().await
    }

    /// Opens a TCP connection from the host.
    pub async fn tunnel(&self, address: &str, port: u16) -> Result<Tunnel, Error> {
        Ok(self.transport.tunnel(address, port).await?)
    }

    /// Runs a script once and returns what it printed.
    pub async fn once(&self, script: &Script) -> Result<String, Error> {
        let mut printed = Vec::new();
        let keep: &mut Output = &mut |bytes| {
            let room = MOST_OUTPUT - printed.len();
            printed.extend_from_slice(&bytes[..bytes.len().min(room)]);
        };
        let (status, stderr) = self.transport.call(script, keep).await?;
        if printed.len() == MOST_OUTPUT {
            return Err(Error::Host(format!("the host printed more than {} MiB", MOST_OUTPUT >> 20)));
        }
        stdout(script, Finished { status, stdout: printed, stderr })
    }

    /// Runs a script that is safe to repeat, reconnecting for as long as the caller waits.
    pub async fn call(&self, script: &Script) -> Result<String, Error> {
        patiently(|| self.once(script)).await
    }

    /// The host's `admin.conf`.
    pub async fn credentials(&self) -> Result<String, Error> {
        self.once(&script!("read").arg("credentials")).await
    }

    /// The files' contents, each in base64.
    pub async fn secret_files(&self, paths: &[String; 3]) -> Result<[String; 3], Error> {
        let text = self.once(&script!("read").arg("files").args(paths)).await?;
        let mut lines = text.lines();
        Ok(std::array::from_fn(|_| lines.next().unwrap_or_default().to_owned()))
    }
}

pub async fn patiently<T, F: Future<Output = Result<T, Error>>>(attempt: impl Fn() -> F) -> Result<T, Error> {
    clock::retry(Patience::Endless, Error::is_passing, attempt).await
}

pub fn stdout(script: &Script, finished: Finished) -> Result<String, Error> {
    if finished.status == 0 {
        return Ok(String::from_utf8_lossy(&finished.stdout).into_owned());
    }
    let said = text::last_lines(&finished.stderr, 3).join("; ");
    if said.is_empty() {
        return Err(Error::Host(format!("{}.sh exited with status {}", script.name, finished.status)));
    }
    Err(Error::Host(said))
}

/// The value of a `KEY=VALUE` line, or nothing.
pub fn value<'a>(text: &'a str, key: &str) -> &'a str {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('=')).unwrap_or_default()
}

/// Null if it is not YAML.
pub fn yaml(text: &str) -> serde_json::Value {
    serde_saphyr::from_str_with_options(text, serde_saphyr::options! { legacy_octal_numbers: true }).unwrap_or_default()
}

pub fn decode(encoded: &str) -> String {
    use base64::Engine;
    String::from_utf8_lossy(&base64::engine::general_purpose::STANDARD.decode(encoded).unwrap_or_default()).into_owned()
}

/// Gives a question to a host this much waking time.
pub async fn bounded<T>(time: Duration, work: impl Future<Output = Result<T, Error>>) -> Answer<T> {
    clock::within(time, work)
        .await
        .ok_or_else(|| format!("it did not answer in {}", clock::show(time)))?
        .map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::{
        fake::{self, Reply},
        model::Role,
    };

    #[tokio::test(start_paused = true)]
    async fn a_call_outlasts_lost_connections_but_not_a_refusal() {
        let host = fake::Transport::new();
        let tries = AtomicUsize::new(0);
        host.on("read", move |_| match tries.fetch_add(1, Ordering::Relaxed) {
            0 | 1 => Reply::Lost,
            _ => Reply::fails("no such file\n"),
        });
        let error = host.remote("w1", Role::Worker).call(&script!("read").arg("files")).await.unwrap_err();
        assert_eq!(error.to_string(), "no such file");
        assert!(!error.is_on_the_laptop());
        assert_eq!(host.calls("read"), [["files"]; 3]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_backup_that_cannot_be_written_here_is_not_the_hosts_fault() {
        let host = fake::Transport::new();
        host.prints("read", "the archive");
        let mut full_disk: &mut [u8] = &mut [0; 3];
        let error = host.remote("m0", Role::ControlPlane).fetch_backup("name", &mut full_disk).await.unwrap_err();
        assert!(error.is_on_the_laptop(), "{error}");
        assert_eq!(host.scripts(), ["read"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_started_script_answers_its_input() {
        let host = fake::Transport::new();
        host.on("lock", |_| Reply::ForEachLine("held\n".into()));
        let mut process = host.start(&script!("lock")).await.unwrap();
        process.send("\n").await.unwrap();
        assert_eq!(process.next().await.unwrap().unwrap(), b"held\n");
    }
}
