//! Opens a verified, logged-in connection, directly or through jump hosts.

use std::{
    collections::{HashMap, VecDeque},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use russh::{
    ChannelOpenFailure,
    client::{self, Handle},
};
use tokio::sync::Semaphore;

use super::{
    Error, Link, Prompter, Tunnel,
    auth::{self, Ending},
    config::{self, Target},
    connection::{Connection, Unopened},
    helper::Helper,
    host_key::{Accepted, KeyCheck, Refusal},
    known_hosts::Standing,
    secrets::Secrets,
    socket,
    system::{Leave, Master},
};
use crate::model::{
    Host, SshSettings,
    clock::{self, Patience},
};

const KEEPALIVE: Duration = Duration::from_secs(5);
const LONGEST_CHAIN: usize = 8;
/// sshd's MaxStartups drops connections at random, before it has said anything.
const TRIES: usize = 7;
/// Beyond this many, the connection that has been open longest is closed if it is idle.
const OPEN_HOSTS: usize = 512;
/// russh stops reading a connection while any channel of it has a full backlog of messages. On a jump host's, one host
/// that waits to be read would so hold up all the others. That host's own SSH windows keep its backlog far below this.
const JUMP_BACKLOG: usize = 1 << 16;

/// For a person to answer another program's questions.
const TYPING_TIME: Duration = Duration::from_mins(2);
const TOO_QUICK_TO_ANSWER: Duration = Duration::from_secs(1);

type Slot = Arc<tokio::sync::Mutex<Option<Connection>>>;

/// Why a handshake did not come about.
enum Setback {
    /// No server was reached.
    Unreached(Error),
    Refused(Refusal),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Unreached(error)
    }
}

impl Setback {
    fn is_a_drop(&self) -> bool {
        matches!(self, Self::Refused(Refusal::Other(_)))
    }
}

pub struct Dialer {
    resolver: config::Resolver,
    pub(super) prompter: Arc<dyn Prompter>,
    pub(super) secrets: Secrets,
    pub(super) unlocked: auth::Unlocked,
    handshakes: Semaphore,
    /// Each ProxyCommand may log in to the same bastion.
    proxied_handshakes: Semaphore,
    /// One shared connection per chain of jump hosts.
    jumps: Mutex<HashMap<Vec<String>, Slot>>,
    accepted: Accepted,
    /// The last ProxyCommand or ssh that had the terminal made no use of it.
    asks_nothing: AtomicBool,
    open: Mutex<VecDeque<Weak<Link>>>,
}

impl Dialer {
    pub fn new(settings: SshSettings, prompter: Arc<dyn Prompter>) -> Arc<Self> {
        Arc::new(Self {
            resolver: config::Resolver::new(settings),
            secrets: Secrets::new(prompter.clone()),
            prompter,
            unlocked: Default::default(),
            handshakes: Semaphore::new(32),
            proxied_handshakes: Semaphore::new(6),
            jumps: Mutex::default(),
            accepted: Accepted::default(),
            asks_nothing: AtomicBool::new(false),
            open: Mutex::default(),
        })
    }

    pub(super) async fn dial(&self, host: &Host) -> Result<(Connection, Target), Error> {
        let _turn = self.handshakes.acquire().await;
        let target = self.resolver.resolve(host).await?;
        let _turn = match target.proxy_command {
            Some(_) => self.proxied_handshakes.acquire().await.ok(),
            None => None,
        };
        Ok((self.connect(&target, &target.jumps, 0).await?, target))
    }

    /// Counts a link as open, and closes an idle one if that makes too many.
    pub(super) fn opened(&self, link: Weak<Link>) {
        let mut open = self.open.lock();
        open.push_back(link);
        if open.len() > OPEN_HOSTS
            && let Some(closed) = open.iter().position(|link| link.upgrade().is_none_or(|link| link.close_if_idle()))
        {
            open.remove(closed);
        }
    }

    /// Logs in by russh where it can, and otherwise by the system's ssh.
    async fn connect(&self, target: &Target, jumps: &[String], depth: usize) -> Result<Connection, Error> {
        if let Some(master) = Master::running(target).await {
            return Ok(Connection::System(master.into()));
        }
        if let Some(setting) = &target.foreign_setting {
            tracing::debug!(address = target.address, setting, "left to ssh");
            return self.by_ssh(target, jumps, true).await;
        }
        let mut failure_of_ssh = None;
        loop {
            let handshake = || self.handshake(target, jumps, depth);
            let mut handle = match clock::retry(Patience::Tries(TRIES), Setback::is_a_drop, handshake).await {
                Ok(handle) => handle,
                Err(Setback::Refused(Refusal::NoCommonAlgorithm(why))) => {
                    tracing::debug!(address = target.address, why, "left to ssh");
                    return self.by_ssh(target, jumps, true).await;
                }
                Err(Setback::Refused(Refusal::Key(key, standing))) => {
                    if standing == Standing::Unknown
                        && target.ssh_may_know_its_key
                        && let Ok(connection) = self.by_ssh(target, jumps, false).await
                    {
                        return Ok(connection);
                    }
                    // The question may take a person longer than sshd waits, so connect anew after it.
                    self.accepted.settle(target, *key, standing, &*self.prompter).await?;
                    continue;
                }
                Err(Setback::Refused(Refusal::Weak(why) | Refusal::Other(why))) => {
                    return Err(cannot_connect(target, why));
                }
                Err(Setback::Unreached(error)) => return Err(error),
            };
            let or_password = match auth::log_in(&mut handle, target, self, failure_of_ssh.as_ref()).await? {
                Ending::LoggedIn => return Ok(Connection::Own(handle.into())),
                Ending::NeedsSsh { or_password } => or_password,
            };
            drop(handle);
            // Where a password will do, upkeel asks for it itself, once for the whole fleet.
            match self.by_ssh(target, jumps, !or_password).await {
                Err(error) if or_password => failure_of_ssh = Some(error),
                result => return result,
            }
        }
    }

    async fn by_ssh(&self, target: &Target, jumps: &[String], passwords: bool) -> Result<Connection, Error> {
        let log_in = async |terminal| {
            let patience = if terminal { TYPING_TIME } else { target.connect_timeout + auth::ANSWER_TIME };
            Master::log_in(target, jumps, Leave { terminal, passwords }, patience).await
        };
        Ok(Connection::System(self.with_terminal(target, log_in).await?.into()))
    }

    /// Runs a program that may ask something, and tells it whether it has the terminal.
    ///
    /// Such programs go one at a time, until one has done its work faster than a person could answer.
    async fn with_terminal<T, E>(&self, target: &Target, work: impl AsyncFnOnce(bool) -> Result<T, E>) -> Result<T, E> {
        let may_ask = || !target.batch && !self.asks_nothing.load(Ordering::Relaxed);
        let terminal = if may_ask() { self.prompter.lend_terminal().await } else { None };
        let terminal = terminal.filter(|_| may_ask());
        let started = Instant::now();
        let result = work(terminal.is_some()).await;
        if terminal.is_some() || result.is_err() {
            self.asks_nothing.store(result.is_ok() && started.elapsed() < TOO_QUICK_TO_ANSWER, Ordering::Relaxed);
        }
        result
    }

    async fn handshake(&self, target: &Target, jumps: &[String], depth: usize) -> Result<Handle<KeyCheck>, Setback> {
        let bastion = if jumps.is_empty() { None } else { Some(self.jump(jumps, depth).await?) };
        let check = self.accepted.check_for(target).await?;
        let Some(line) = target.proxy_command.as_ref().filter(|_| bastion.is_none()) else {
            return exchange_keys(target, check, stream(target, bastion), target.connect_timeout).await;
        };
        let through_proxy = async |terminal| {
            let started = Helper::of_line(line, terminal);
            let (proxy, stream) =
                started.map_err(|error| cannot_connect(target, format!("cannot run ProxyCommand: {error}")))?;
            let patience = if terminal { TYPING_TIME } else { target.connect_timeout };
            let result = exchange_keys(target, check, async { Ok(stream) }, patience).await;

            let is_its_doing = matches!(result, Err(Setback::Refused(Refusal::Other(_)) | Setback::Unreached(_)));
            let said = if is_its_doing { proxy.last_words().await } else { None };
            proxy.hush();
            let Some(said) = said else { return result };
            let why = format!("its ProxyCommand said: {said}");
            // Only a handshake that sshd dropped is tried again. A refused password must not be.
            match said.contains("_exchange_identification") {
                true => Err(Setback::Refused(Refusal::Other(why))),
                false => Err(cannot_connect(target, why).into()),
            }
        };
        self.with_terminal(target, through_proxy).await
    }

    fn jump<'a>(&'a self, chain: &'a [String], depth: usize) -> BoxFuture<'a, Result<Connection, Error>> {
        Box::pin(async move {
            let looped = || Error::Config(format!("the jump hosts {} form a loop", chain.join(",")));
            let (hop, before) = chain.split_last().filter(|_| depth < LONGEST_CHAIN).ok_or_else(looped)?;
            let key = [chain, &[depth.to_string()]].concat();
            let slot = self.jumps.lock().entry(key).or_default().clone();
            let mut slot = slot.lock().await;
            if let Some(open) = slot.as_ref().filter(|connection| !connection.is_closed()) {
                return Ok(open.clone());
            }
            let target = self.resolver.resolve_jump(hop).await?;
            let connection =
                self.connect(&target, if before.is_empty() { &target.jumps } else { before }, depth + 1).await?;
            Ok(slot.insert(connection).clone())
        })
    }
}

fn cannot_connect(target: &Target, why: String) -> Error {
    Error::Connect(format!("{} port {}: {why}", target.address, target.port))
}

async fn exchange_keys(
    target: &Target,
    check: KeyCheck,
    stream: impl Future<Output = Result<Tunnel, String>>,
    patience: Duration,
) -> Result<Handle<KeyCheck>, Setback> {
    let mut config = client::Config {
        keepalive_interval: Some(KEEPALIVE),
        keepalive_max: 3,
        preferred: check.preferred(),
        ..Default::default()
    };
    if target.is_jump {
        config.channel_buffer_size = JUMP_BACKLOG;
    }
    let exchange = async {
        let stream = stream.await.map_err(|why| cannot_connect(target, why))?;
        client::connect_stream(config.into(), stream, check).await.map_err(Setback::Refused)
    };
    match clock::within(patience, exchange).await {
        Some(result) => result,
        None => {
            let (address, port, waited) = (&target.address, target.port, clock::show(patience));
            Err(Error::Silent(format!("{address} port {port}: no answer in {waited}")).into())
        }
    }
}

async fn stream(target: &Target, bastion: Option<Connection>) -> Result<Tunnel, String> {
    let Some(bastion) = bastion else {
        return Ok(Box::new(socket::connect(target).await.map_err(|error| error.to_string())?));
    };
    bastion.forward(&target.address, target.port).await.map_err(|why| match why {
        Unopened::Refused(Some(ChannelOpenFailure::AdministrativelyProhibited)) => {
            "the jump host forbids forwarding to it; see its AllowTcpForwarding and PermitOpen".to_owned()
        }
        Unopened::Refused(Some(why)) => format!("the jump host cannot reach it ({why:?})"),
        Unopened::Refused(None) => "the jump host cannot reach it, or forbids forwarding to it".to_owned(),
        Unopened::Failed(error) => format!("the jump host cannot reach it: {error}"),
    })
}
