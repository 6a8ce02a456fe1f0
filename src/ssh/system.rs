//! A connection that the system's ssh holds, for logins that russh cannot make. Each session is a client of its socket.

use std::{ffi::OsString, os::unix::fs::PermissionsExt, path::PathBuf, process::Stdio, time::Duration};

use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::Command,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    Error, Tunnel,
    channel::{self, Incoming, Outgoing, SHELL},
    config::Target,
    helper::Helper,
    session::MARK,
};
use crate::model::clock;

/// Whatever the configuration says, upkeel's sessions run its own command, and forward nothing.
const ONLY_OURS: [&str; 6] =
    ["-T", "-a", "-x", "-oClearAllForwardings=yes", "-oPermitLocalCommand=no", "-oRemoteCommand=none"];
/// What a client logs once sshd has opened its forward.
const FORWARDED: &str = "master session id";
const KEEPALIVE: Duration = Duration::from_secs(5);
const ANSWER_TIME: Duration = Duration::from_secs(15);

pub struct Master {
    socket: PathBuf,
    /// The arguments that name the host to ssh.
    naming: Vec<OsString>,
    /// There is none for a master of the user's. Ours ends with its input, and so also when upkeel is killed.
    own: Option<(Helper, Mutex<Tunnel>, TempDir)>,
    /// Is cancelled once a master of the user's has stopped answering.
    given_up: CancellationToken,
    /// Ends the keepalive. Sessions that are open go on.
    _keepalive: Option<AbortOnDropHandle<()>>,
}

/// What the system's ssh may do to log in.
#[derive(Clone, Copy)]
pub struct Leave {
    pub terminal: bool,
    pub passwords: bool,
}

impl Master {
    /// The user's own `ControlMaster` for the host, if one is running.
    pub async fn running(target: &Target) -> Option<Self> {
        let socket = target.control_path.clone().filter(|path| path.exists())?;
        let master = Self {
            socket,
            naming: target.naming.clone(),
            own: None,
            given_up: CancellationToken::new(),
            _keepalive: None,
        };
        let mut check = master.client(&["-O", "check"]);
        let checked = check.stdin(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).status();
        if !clock::within(ANSWER_TIME, checked).await?.ok()?.success() {
            return None;
        }
        // That shows only that its process runs. Its connection may have died with a change of network.
        let mut shell = master.client(&[]);
        shell.arg(SHELL).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
        let mut shell = shell.spawn().ok()?;
        let mut stream: Tunnel = Box::new(tokio::io::join(shell.stdout.take()?, shell.stdin.take()?));
        // It may have no session to spare, which is an answer too.
        if !clock::within(ANSWER_TIME, echoes(&mut stream)).await? {
            return Some(master);
        }
        let given_up = master.given_up.clone();
        let keepalive = tokio::spawn(async move {
            until_silent(&mut stream).await;
            given_up.cancel();
            drop(shell);
        });
        Some(Self { _keepalive: Some(AbortOnDropHandle::new(keepalive)), ..master })
    }

    pub async fn log_in(target: &Target, jumps: &[String], leave: Leave, patience: Duration) -> Result<Self, Error> {
        let local = |error| Error::Local(format!("cannot run ssh: {error}"));
        let folder = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempdir().map_err(local)?;
        let socket = folder.path().join("s");
        let mut options = vec!["ssh", "-oControlMaster=yes", "-oControlPersist=no"];
        options.extend(["-oServerAliveInterval=5", "-oServerAliveCountMax=3"]);
        options.extend(ONLY_OURS);
        if !leave.terminal {
            options.push("-oBatchMode=yes");
        }
        if !leave.passwords {
            options.extend(["-oPasswordAuthentication=no", "-oKbdInteractiveAuthentication=no"]);
        }
        let mut words: Vec<OsString> = options.into_iter().map(Into::into).collect();
        if jumps != target.jumps {
            words.push(format!("-oProxyJump={}", jumps.join(",")).into());
        }
        words.extend([socket_option(&socket)].into_iter().chain(target.naming.iter().cloned()).chain([SHELL.into()]));
        let (helper, mut stream) = Helper::of_words(words, leave.terminal).map_err(local)?;
        let answered = clock::within(patience, echoes(&mut stream)).await;
        if answered == Some(true) {
            helper.hush();
            return Ok(Self {
                socket,
                naming: target.naming.clone(),
                own: Some((helper, stream.into(), folder)),
                given_up: CancellationToken::new(),
                _keepalive: None,
            });
        }
        let said = helper.last_words().await.unwrap_or_else(|| "no answer".into());
        let Target { user, address, port, .. } = target;
        Err(match said.contains("Permission denied") {
            true => Error::Auth(format!("{user}@{address} refused the login by ssh: {said}")),
            false => Error::Connect(format!("{address} port {port} by ssh: {said}")),
        })
    }

    pub fn is_closed(&self) -> bool {
        self.given_up.is_cancelled()
            || !self.socket.exists()
            || self.own.as_ref().is_some_and(|(helper, ..)| helper.has_ended())
    }

    /// A session, which counts as lost once the master has been given up.
    pub fn shell(&self) -> Result<(Incoming, Outgoing), Error> {
        channel::system(self.client(&[]), self.given_up.clone())
    }

    /// If the master has no session left, ssh tries a login of its own, without asking anything.
    pub fn client(&self, options: &[&str]) -> Command {
        let mut ssh = super::command("ssh");
        ssh.arg(socket_option(&self.socket)).args(["-oControlMaster=no", "-oBatchMode=yes"]).args(options);
        // In its own process group, so that Ctrl-C leaves it for an orderly stop.
        ssh.args(ONLY_OURS).args(&self.naming).process_group(0);
        ssh
    }

    pub async fn forward(&self, address: &str, port: u16) -> Option<Tunnel> {
        let mut ssh = self.client(&["-v", "-W", &format!("[{address}]:{port}")]);
        let mut ssh = ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().ok()?;
        let mut log = BufReader::new(ssh.stderr.take()?).lines();
        let opened = async {
            while !log.next_line().await.ok()??.contains(FORWARDED) {}
            Some(())
        };
        if clock::within(ANSWER_TIME, opened).await.flatten().is_none() {
            let _ = ssh.start_kill();
            return None;
        }
        Some(Box::new(tokio::io::join(ssh.stdout.take()?, ssh.stdin.take()?)))
    }
}

/// A keepalive for a master that upkeel did not start, and so could not give one.
async fn until_silent(stream: &mut Tunnel) {
    loop {
        tokio::time::sleep(KEEPALIVE).await;
        if clock::within(ANSWER_TIME, echoes(stream)).await != Some(true) {
            return;
        }
    }
}

fn socket_option(socket: &std::path::Path) -> OsString {
    format!("-S{}", socket.display().to_string().replace('%', "%%")).into()
}

/// Whether a shell answers at the other end.
async fn echoes(stream: &mut Tunnel) -> bool {
    let _ = stream.write_all(format!("echo {MARK}\n").as_bytes()).await;
    let mut lines = BufReader::new(stream).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        if line.ends_with(MARK.as_bytes()) {
            return true;
        }
    }
    false
}
