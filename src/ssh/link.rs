//! The way to one host: a connection that is opened again whenever it has been lost.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use russh::ChannelOpenFailure;

use super::{
    Dialer, Error, Output, Process, Script, Session, Tunnel,
    config::Target,
    connection::{Connection, Unopened},
    session::MARK,
    sudo,
    transport::Transport,
};
use crate::model::Host;

/// sshd allows ten sessions by default, but frees their slots late.
const SESSIONS: usize = 5;
const SPARES: usize = 2;
const REFUSALS: u32 = 8;

pub struct Link {
    host: Host,
    dialer: Arc<Dialer>,
    this: Weak<Self>,
    state: tokio::sync::Mutex<State>,
    /// Root shells that are kept for the next scripts, which saves a login shell, a sudo and two round trips each time.
    spares: Mutex<Vec<Session>>,
    sudo: Mutex<sudo::Wants>,
    no_forwarding: AtomicBool,
}

struct State {
    /// There is more than one only when sshd allows too few sessions on each.
    lines: Vec<Line>,
    sessions_each: usize,
    lost: bool,
    address: String,
}

#[derive(Clone)]
struct Line {
    connection: Connection,
    target: Arc<Target>,
    /// Each session holds a copy.
    seat: Arc<()>,
}

impl Link {
    pub fn new(host: Host, dialer: Arc<Dialer>) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            host,
            dialer,
            this: this.clone(),
            state: State { lines: vec![], sessions_each: SESSIONS, lost: false, address: String::new() }.into(),
            spares: Mutex::default(),
            sudo: Mutex::default(),
            no_forwarding: AtomicBool::new(false),
        })
    }

    /// A connection; for a session, one that has room for it.
    async fn line(&self, for_session: bool) -> Result<Line, Error> {
        let mut state = self.state.lock().await;
        let name = &self.host.name;
        let had = state.lines.len();
        state.lines.retain(|line| !line.connection.is_closed());
        if had > 0 && state.lines.is_empty() {
            state.lost = true;
            self.dialer.prompter.notice(format!("{name}: the SSH connection was lost; reconnecting"));
        }
        let has_room = |line: &&Line| !for_session || Arc::strong_count(&line.seat) <= state.sessions_each;
        if let Some(line) = state.lines.iter().find(has_room) {
            return Ok(line.clone());
        }
        let dialled = self.dialer.dial(&self.host).await;
        let (connection, target) =
            dialled.inspect_err(|error| tracing::debug!(host = name, %error, "no connection"))?;
        tracing::debug!(host = name, address = target.address, user = target.user, "connected");
        if std::mem::take(&mut state.lost) {
            self.dialer.prompter.notice(format!("{name}: connected again"));
        } else if had == 0 && !self.host.is_control_plane() {
            self.dialer.opened(self.this.clone());
        }
        state.address = target.address.clone();
        let line = Line { connection, target: target.into(), seat: Arc::default() };
        state.lines.push(line.clone());
        Ok(line)
    }

    pub(super) fn close_if_idle(&self) -> bool {
        let Ok(mut state) = self.state.try_lock() else { return false };
        let mut spares = self.spares.lock();
        let sessions: usize = state.lines.iter().map(|line| Arc::strong_count(&line.seat) - 1).sum();
        let idle = sessions == spares.len();
        if idle {
            spares.clear();
            state.lines.clear();
        }
        idle
    }

    /// A shell of the user who logs in.
    pub(super) async fn user_shell(&self) -> Result<(Session, Arc<Target>), Error> {
        let mut refusals = 0;
        loop {
            let Line { connection, target, seat } = self.line(true).await?;
            match connection.shell().await {
                Ok(streams) => return Ok((Session::new(streams, seat), target)),
                Err(Unopened::Refused(Some(why))) if refusals == REFUSALS => {
                    return Err(Error::Connect(format!("{}: sshd refused a session ({why:?})", self.host.name)));
                }
                Err(Unopened::Refused(_)) => refusals += 1,
                Err(Unopened::Failed(error)) => return Err(error),
            }
            // The first refusal may be a slot that is freed late. A second shows where MaxSessions is.
            let others = Arc::strong_count(&seat).saturating_sub(2);
            drop(seat);
            if refusals > 1 {
                let mut state = self.state.lock().await;
                state.sessions_each = state.sessions_each.min(others.max(1));
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(10..30)) * refusals).await;
        }
    }

    pub(super) fn sudo_wants(&self) -> sudo::Wants {
        *self.sudo.lock()
    }

    pub(super) fn learn(&self, wants: sudo::Wants) {
        *self.sudo.lock() = wants;
    }
}

#[async_trait::async_trait]
impl Transport for Link {
    async fn address(&self) -> String {
        self.state.lock().await.address.clone()
    }

    async fn start(&self, script: &Script) -> Result<Box<dyn Process>, Error> {
        tracing::trace!(host = self.host.name, script = script.name, "starting");
        sudo::root_shell(self, &self.dialer.secrets).await?.start(script).await
    }

    async fn call(&self, script: &Script, output: &mut Output<'_>) -> Result<(u32, String), Error> {
        tracing::trace!(host = self.host.name, script = script.name, "calling");
        loop {
            let spare = self.spares.lock().pop();
            let kept = spare.is_some();
            let mut silent = true;
            let mut shell = match spare {
                Some(shell) => shell,
                None => sudo::root_shell(self, &self.dialer.secrets).await?,
            };
            let mut watched = |bytes: &[u8]| {
                silent &= bytes.is_empty();
                output(bytes);
            };
            match shell.call(script, &mut watched).await {
                Ok(ending) => {
                    let mut spares = self.spares.lock();
                    if spares.len() < SPARES {
                        spares.push(shell);
                    }
                    return Ok(ending);
                }
                Err(Error::Lost) if kept && silent => {}
                Err(error) => return Err(error),
            }
        }
    }

    async fn tunnel(&self, address: &str, port: u16) -> Result<Tunnel, Error> {
        let failed = |why: &str| Error::Connect(format!("{address} port {port}: {why}"));
        if !self.no_forwarding.load(Ordering::Relaxed) {
            let connection = self.line(false).await?.connection;
            match connection.forward(address, port).await {
                Ok(tunnel) => return Ok(tunnel),
                Err(Unopened::Refused(Some(ChannelOpenFailure::ConnectFailed))) => {
                    return Err(failed("nothing is listening"));
                }
                Err(Unopened::Refused(Some(_))) => self.no_forwarding.store(true, Ordering::Relaxed),
                Err(Unopened::Refused(None)) => {}
                Err(Unopened::Failed(error)) => return Err(error),
            }
        }
        let (mut shell, _) = self.user_shell().await?;
        shell.until_mark(&format!("echo {MARK}\n"), None).await?;
        match shell.start(&tunnel_script(address, port)).await?.into_tunnel().await {
            Err(Error::Connect(why)) => Err(failed(&why)),
            result => result,
        }
    }
}

/// Joins its input and output to a TCP port.
pub fn tunnel_script(address: &str, port: u16) -> Script {
    Script::new("tunnel", include_str!("tunnel.sh")).arg(address).arg(port)
}
