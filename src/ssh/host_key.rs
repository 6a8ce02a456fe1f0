//! Decides whether a host is who it should be, and records a new key with consent.

use std::{
    collections::HashMap,
    io::Write,
    path::Path,
    process::{Command, Stdio},
};

use russh::{
    Preferred, client,
    keys::{HashAlg, PublicKey, PublicKeyOrCertificate},
};

use super::{
    Error, Prompter,
    config::{Strictness, Target},
    known_hosts::{self, KnownKeys, Standing},
};

/// Keys accepted during this run, by host: known_hosts may be `/dev/null`.
#[derive(Default)]
pub struct Accepted(tokio::sync::Mutex<HashMap<String, PublicKey>>);

/// Accepts a known key. Any other ends the handshake, and is left for `Accepted::settle`.
pub struct KeyCheck {
    known: KnownKeys,
    known_without_port: KnownKeys,
    target: Target,
    accepted: Option<PublicKey>,
}

#[derive(Debug)]
pub enum Refusal {
    Key(Box<PublicKey>, Standing),
    NoCommonAlgorithm(String),
    /// The configuration does not allow its key, for this reason.
    Weak(String),
    Other(String),
}

impl From<russh::Error> for Refusal {
    fn from(error: russh::Error) -> Self {
        match error {
            russh::Error::NoCommonAlgo { .. } => Self::NoCommonAlgorithm(error.to_string()),
            _ => Self::Other(error.to_string()),
        }
    }
}

impl KeyCheck {
    pub fn preferred(&self) -> Preferred {
        self.target.algorithms.preferred(&[&self.known, &self.known_without_port])
    }

    fn judge(&self, by: impl Fn(&KnownKeys) -> Standing) -> Standing {
        match (by(&self.known), by(&self.known_without_port)) {
            (Standing::Unknown, bare @ (Standing::Known | Standing::Revoked(_))) => bare,
            (standing, _) => standing,
        }
    }
}

impl client::Handler for KeyCheck {
    type Error = Refusal;

    async fn check_server_key(&mut self, offered: &PublicKeyOrCertificate) -> Result<bool, Refusal> {
        let (key, standing, text) = match offered {
            PublicKeyOrCertificate::PublicKey { key, .. } => {
                (key.clone(), self.judge(|known| known.judge(key)), key.to_openssh())
            }
            PublicKeyOrCertificate::Certificate(certificate) => {
                let Target { algorithms, .. } = &self.target;
                let judge = |known: &KnownKeys| {
                    known.judge_certificate(certificate, self.target.principal(), &algorithms.authorities)
                };
                (certificate.public_key().clone().into(), self.judge(judge), certificate.to_openssh())
            }
        };
        if !self.target.algorithms.is_long_enough(&key) {
            return Err(Refusal::Weak("its RSA key is shorter than RequiredRSASize".into()));
        }
        let revoked = self.target.revoked_keys.as_ref().filter(|file| revokes(file, &text.unwrap_or_default()));
        let standing = match (revoked, standing, &self.accepted) {
            (Some(file), ..) => Standing::Revoked(file.display().to_string()),
            (_, Standing::Unknown, Some(accepted)) if accepted.key_data() == key.key_data() => Standing::Known,
            (_, Standing::Unknown, Some(_)) => Standing::Changed("the key accepted earlier in this run".into()),
            (_, standing, _) => standing,
        };
        if standing == Standing::Known { Ok(true) } else { Err(Refusal::Key(Box::new(key), standing)) }
    }
}

/// Asks ssh-keygen about a revocation list. Any doubt counts as revoked, as it does for ssh.
fn revokes(list: &Path, key: &str) -> bool {
    let ask = || {
        let mut keygen = Command::new("ssh-keygen");
        keygen.args(["-Q", "-f"]).arg(list).arg("/dev/stdin");
        let mut keygen = keygen.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()?;
        let asked = keygen.stdin.take().is_some_and(|mut input| writeln!(input, "{key}").is_ok());
        Some(keygen.wait().ok()?.success() && asked)
    };
    ask() != Some(true)
}

impl Accepted {
    pub async fn check_for(&self, target: &Target) -> Result<KeyCheck, Error> {
        let unreadable = |file: &Path, error| Error::Config(format!("cannot read {}: {error}", file.display()));
        let mut known = KnownKeys::default();
        let mut known_without_port = KnownKeys::default();
        let mut target = target.clone();
        for file in target.known_hosts.iter().chain(&target.global_known_hosts) {
            known.read(file, &target.key_name).map_err(|error| unreadable(file, error))?;
            if let Some(name) = &target.name_without_port {
                known_without_port.read(file, name).map_err(|error| unreadable(file, error))?;
            }
        }
        if let Some(file) = target.revoked_keys.clone() {
            let list = std::fs::read(&file).map_err(|error| unreadable(&file, error))?;
            if !list.starts_with(b"SSHKRL") {
                known.revoke(&String::from_utf8_lossy(&list), &file);
                target.revoked_keys = None;
            }
        }
        if let Some(command) = &target.known_hosts_command {
            let output = super::command("sh").args(["-c", command]).stdin(Stdio::null()).output().await;
            let output = output.ok().filter(|output| output.status.success());
            let output = output.ok_or_else(|| Error::Config(format!("KnownHostsCommand failed: {command}")))?;
            known.add(&String::from_utf8_lossy(&output.stdout), Path::new("KnownHostsCommand"), &target.key_name);
        }
        Ok(KeyCheck { known, known_without_port, accepted: self.0.lock().await.get(&target.key_name).cloned(), target })
    }

    /// Gets consent for an unknown key and records it, or says why the key is refused.
    pub async fn settle(
        &self,
        target: &Target,
        key: PublicKey,
        standing: Standing,
        prompter: &dyn Prompter,
    ) -> Result<(), Error> {
        let name = &target.key_name;
        let print = format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256));
        let refuse = |problem: String, fix: &str| Err(Error::HostKey { problem, fix: fix.into() });
        match standing {
            Standing::Revoked(place) => {
                return refuse(format!("the host key of {name} is revoked by {place}"), "give the host a new key");
            }
            Standing::Changed(place) => {
                let fix = "find out why; if the host was reinstalled, remove its old key with ssh-keygen -R";
                return refuse(format!("the host key of {name} has changed: {print} is not {place}"), fix);
            }
            Standing::BadCertificate(why) => {
                return refuse(format!("the host certificate of {name} {why}"), "have the host's key signed again");
            }
            Standing::Known | Standing::Unknown => {}
        }
        let mut accepted = self.0.lock().await;
        if accepted.contains_key(name) {
            return Ok(());
        }
        let consent = match target.strictness {
            Strictness::Accept => true,
            Strictness::Ask if !target.batch => {
                prompter.confirm(&format!("{name} has the unknown host key {print}. Trust it?")).await == Some(true)
            }
            _ => false,
        };
        if !consent {
            let fix = "check the fingerprint and connect once with ssh, or set StrictHostKeyChecking accept-new";
            return refuse(format!("the host key of {name} is not known: {print}"), fix);
        }
        let listed = if target.hash_known_hosts { known_hosts::hashed(name) } else { name.clone() };
        if let (Some(file), Ok(line)) = (target.known_hosts.first(), key.to_openssh())
            && let Err(error) = known_hosts::record(file, &listed, &line)
        {
            prompter.notice(format!("cannot record the host key of {name} in {}: {error}", file.display()));
        }
        accepted.insert(name.clone(), key);
        Ok(())
    }
}
