//! The one connection to a host, opened again whenever it has been lost.

use std::sync::Arc;

use russh::{ChannelOpenFailure, ChannelStream, client::Msg};
use tokio::sync::{Mutex, Semaphore};

use super::{Dialer, Error, Script, Session, dial::Connection};
use crate::model::Host;

/// sshd allows ten sessions by default, but frees their slots late.
const SESSIONS: usize = 5;

pub type Tunnel = ChannelStream<Msg>;

pub struct Link {
    host: Host,
    dialer: Arc<Dialer>,
    sessions: Arc<Semaphore>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The connection, and whether its user is root.
    open: Option<(Connection, bool)>,
    lost: bool,
    address: String,
}

impl Link {
    pub fn new(host: Host, dialer: Arc<Dialer>) -> Arc<Self> {
        Arc::new(Self { host, dialer, sessions: Arc::new(Semaphore::new(SESSIONS)), state: Mutex::default() })
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    /// The address that was last connected to.
    pub async fn address(&self) -> String {
        self.state.lock().await.address.clone()
    }

    async fn connection(&self) -> Result<(Connection, bool), Error> {
        let mut state = self.state.lock().await;
        match state.open.take() {
            Some(open) if !open.0.is_closed() => return Ok(state.open.insert(open).clone()),
            Some(_) => {
                state.lost = true;
                self.dialer.operator.notice(format!("{}: the SSH connection was lost; reconnecting", self.host.name));
            }
            None => {}
        }
        let (connection, target) = self.dialer.dial(&self.host).await.inspect_err(|error| {
            tracing::debug!(host = self.host.name, %error, "no connection");
        })?;
        tracing::debug!(host = self.host.name, address = target.address, user = target.user, "connected");
        state.address = target.address;
        if std::mem::take(&mut state.lost) {
            self.dialer.operator.notice(format!("{}: connected again", self.host.name));
        }
        Ok(state.open.insert((connection, target.user == "root")).clone())
    }

    /// Starts a script as root.
    pub async fn start(&self, script: &Script) -> Result<Session, Error> {
        let permit = self.sessions.clone().acquire_owned().await.map_err(|_| Error::Lost)?;
        let (connection, root) = self.connection().await?;
        tracing::trace!(host = self.host.name, script = script.name, "starting");
        let channel = connection.channel_open_session().await.map_err(|error| match error {
            russh::Error::ChannelOpenFailure(why) => {
                Error::Connect(format!("{}: sshd refused a session ({why:?})", self.host.name))
            }
            _ => Error::Lost,
        })?;
        Session::start(channel, permit, root, script).await
    }

    /// Opens a TCP connection from the host.
    pub async fn tunnel(&self, address: &str, port: u16) -> Result<Tunnel, Error> {
        let (connection, _) = self.connection().await?;
        match connection.channel_open_direct_tcpip(address, port.into(), "127.0.0.1", 0).await {
            Ok(channel) => Ok(channel.into_stream()),
            Err(russh::Error::ChannelOpenFailure(ChannelOpenFailure::ConnectFailed)) => {
                Err(Error::Connect(format!("{address} port {port}: nothing is listening")))
            }
            Err(russh::Error::ChannelOpenFailure(_)) => {
                Err(Error::Tunnel(format!("{address} port {port}; it needs AllowTcpForwarding local")))
            }
            Err(_) => Err(Error::Lost),
        }
    }
}
