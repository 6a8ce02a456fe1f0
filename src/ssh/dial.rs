//! Opens a verified, logged-in connection, directly or through jump hosts.

use std::{
    collections::HashMap,
    process::Stdio,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use futures::future::BoxFuture;
use russh::{
    cipher,
    client::{self, Handle},
    keys::{HashAlg, PublicKey, PublicKeyOrCertificate},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    process::Command,
    sync::Semaphore,
};

use super::{
    Error, Operator, auth,
    config::{self, Strictness, Target},
    known_hosts::{self, KnownKeys, Standing},
};
use crate::model::{Host, SshSettings, clock};

const KEEPALIVE: Duration = Duration::from_secs(5);
const LONGEST_CHAIN: usize = 8;
/// Long enough to touch a hardware key or answer an agent's question.
const LOGIN_TIME: Duration = Duration::from_secs(60);

pub type Connection = Arc<Handle<KeyCheck>>;

type Slot = Arc<tokio::sync::Mutex<Option<Connection>>>;

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub struct Dialer {
    settings: SshSettings,
    pub(super) operator: Arc<dyn Operator>,
    handshakes: Semaphore,
    /// One shared connection per chain of jump hosts.
    jumps: Mutex<HashMap<Vec<String>, Slot>>,
    /// Keys accepted during this run, by host: known_hosts may be `/dev/null`.
    accepted: tokio::sync::Mutex<HashMap<String, PublicKey>>,
}

/// Accepts a known key. Any other ends the handshake, and is left for the dialer to deal with.
pub struct KeyCheck {
    known: KnownKeys,
    accepted: Option<PublicKey>,
}

pub enum Refusal {
    Key(Box<PublicKey>, Standing),
    Other(String),
}

impl From<russh::Error> for Refusal {
    fn from(error: russh::Error) -> Self {
        Self::Other(error.to_string())
    }
}

impl std::fmt::Debug for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Key(_, standing) => standing.fmt(f),
            Self::Other(why) => f.write_str(why),
        }
    }
}

impl client::Handler for KeyCheck {
    type Error = Refusal;

    async fn check_server_key(&mut self, offered: &PublicKeyOrCertificate) -> Result<bool, Refusal> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = offered else { return Ok(false) };
        let standing = match (self.known.judge(key), &self.accepted) {
            (Standing::Unknown, Some(accepted)) if accepted.key_data() == key.key_data() => Standing::Known,
            (Standing::Unknown, Some(_)) => Standing::Changed("the key accepted earlier in this run".into()),
            (standing, _) => standing,
        };
        if standing == Standing::Known { Ok(true) } else { Err(Refusal::Key(Box::new(key.clone()), standing)) }
    }
}

impl Dialer {
    pub fn new(settings: SshSettings, operator: Arc<dyn Operator>) -> Arc<Self> {
        Arc::new(Self {
            settings,
            operator,
            handshakes: Semaphore::new(32),
            jumps: Mutex::default(),
            accepted: Default::default(),
        })
    }

    pub(super) async fn dial(&self, host: &Host) -> Result<(Connection, Target), Error> {
        let _turn = self.handshakes.acquire().await;
        let target = config::resolve(&self.settings, host).await?;
        Ok((self.connect(&target, &target.jumps, 0).await?, target))
    }

    async fn connect(&self, target: &Target, jumps: &[String], depth: usize) -> Result<Connection, Error> {
        let place = format!("{} port {}", target.address, target.port);
        let failed = |why: String| Error::Connect(format!("{place}: {why}"));
        let silent = |time| failed(format!("no answer in {}", clock::show(time)));
        loop {
            let bastion = if jumps.is_empty() { None } else { Some(self.jump(jumps, depth).await?) };
            let check = KeyCheck {
                known: known_keys(target)?,
                accepted: self.accepted.lock().await.get(&target.key_name).cloned(),
            };
            let handshake = async {
                let stream = stream(target, bastion).await.map_err(Refusal::Other)?;
                client::connect_stream(Arc::new(client_config(&check.known)), stream, check).await
            };
            match clock::within(target.connect_timeout, handshake)
                .await
                .ok_or_else(|| silent(target.connect_timeout))?
            {
                Ok(mut handle) => {
                    clock::within(LOGIN_TIME, auth::log_in(&mut handle, target))
                        .await
                        .ok_or_else(|| silent(LOGIN_TIME))??;
                    return Ok(Arc::new(handle));
                }
                // The question may take a person longer than sshd waits, so connect anew after it.
                Err(Refusal::Key(key, standing)) => self.settle(target, *key, standing).await?,
                Err(Refusal::Other(why)) => return Err(failed(why)),
            }
        }
    }

    fn jump<'a>(&'a self, chain: &'a [String], depth: usize) -> BoxFuture<'a, Result<Connection, Error>> {
        Box::pin(async move {
            let looped = || Error::Config(format!("the jump hosts {} form a loop", chain.join(",")));
            let (hop, before) = chain.split_last().filter(|_| depth < LONGEST_CHAIN).ok_or_else(looped)?;
            let key = [chain, &[depth.to_string()]].concat();
            let slot = self.jumps.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone();
            let mut slot = slot.lock().await;
            if let Some(open) = slot.as_ref().filter(|connection| !connection.is_closed()) {
                return Ok(open.clone());
            }
            let target = config::resolve_jump(&self.settings, hop).await?;
            let connection =
                self.connect(&target, if before.is_empty() { &target.jumps } else { before }, depth + 1).await?;
            Ok(slot.insert(connection).clone())
        })
    }

    /// Gets consent for an unknown key and records it, or says why the key is refused.
    async fn settle(&self, target: &Target, key: PublicKey, standing: Standing) -> Result<(), Error> {
        let (name, print) = (&target.key_name, format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256)));
        let refuse = |problem: String, fix: &str| Err(Error::HostKey { problem, fix: fix.into() });
        match standing {
            Standing::Revoked(place) => {
                return refuse(format!("the host key of {name} is revoked by {place}"), "give the host a new key");
            }
            Standing::Changed(place) => {
                let fix = "find out why; if the host was reinstalled, remove its old key with ssh-keygen -R";
                return refuse(format!("the host key of {name} has changed: {print} is not {place}"), fix);
            }
            Standing::Known | Standing::Unknown => {}
        }
        let mut accepted = self.accepted.lock().await;
        if accepted.contains_key(name) {
            return Ok(());
        }
        let consent = match target.strictness {
            Strictness::Accept => true,
            Strictness::Refuse => false,
            Strictness::Ask => {
                self.operator.confirm(&format!("{name} has the unknown host key {print}. Trust it?")).await
                    == Some(true)
            }
        };
        if !consent {
            let fix = "check the fingerprint and connect once with ssh, or set StrictHostKeyChecking accept-new";
            return refuse(format!("the host key of {name} is not known: {print}"), fix);
        }
        if let (Some(file), Ok(line)) = (target.known_hosts.first(), key.to_openssh())
            && let Err(error) = known_hosts::record(file, name, &line)
        {
            self.operator.notice(format!("cannot record the host key of {name} in {}: {error}", file.display()));
        }
        accepted.insert(name.clone(), key);
        Ok(())
    }
}

fn known_keys(target: &Target) -> Result<KnownKeys, Error> {
    if let Some(file) = &target.revoked_keys {
        return Err(Error::Config(format!(
            "RevokedHostKeys ({}) is not supported; use @revoked lines in known_hosts",
            file.display()
        )));
    }
    let mut known = KnownKeys::default();
    for file in target.known_hosts.iter().chain(&target.global_known_hosts) {
        known
            .read(file, &target.key_name)
            .map_err(|error| Error::Config(format!("cannot read {}: {error}", file.display())))?;
    }
    Ok(known)
}

fn client_config(known: &KnownKeys) -> client::Config {
    let mut config =
        client::Config { keepalive_interval: Some(KEEPALIVE), keepalive_max: 3, nodelay: true, ..Default::default() };
    config.preferred.key.to_mut().sort_by_key(|algorithm| !known.has_kind(algorithm));
    config.preferred.cipher.to_mut().sort_by_key(|name| ![cipher::AES_256_GCM, cipher::AES_128_GCM].contains(name));
    config
}

async fn stream(target: &Target, bastion: Option<Connection>) -> Result<Box<dyn Stream>, String> {
    if let Some(bastion) = bastion {
        let channel = bastion.channel_open_direct_tcpip(&target.address, target.port.into(), "127.0.0.1", 0).await;
        return Ok(Box::new(channel.map_err(|error| format!("the jump host cannot reach it: {error}"))?.into_stream()));
    }
    if let Some(command) = &target.proxy_command {
        // In its own process group, so that Ctrl-C leaves the connection for an orderly stop.
        let mut proxy = Command::new("sh");
        proxy
            .arg("-c")
            .arg(format!("exec {command}"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut proxy = proxy.process_group(0).spawn().map_err(|error| format!("cannot run ProxyCommand: {error}"))?;
        let (output, input) = proxy.stdout.take().zip(proxy.stdin.take()).ok_or("ProxyCommand has no pipes")?;
        return Ok(Box::new(tokio::io::join(output, input)));
    }
    let socket = TcpStream::connect((target.address.as_str(), target.port)).await.map_err(|error| error.to_string())?;
    socket.set_nodelay(true).map_err(|error| error.to_string())?;
    Ok(Box::new(socket))
}
