//! Asks the system's OpenSSH what its configuration says about a host.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use tokio::process::Command;

use super::Error;
use crate::model::{Host, SshSettings};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strictness {
    Refuse,
    Ask,
    Accept,
}

#[derive(Clone, Debug)]
pub struct Target {
    pub address: String,
    pub port: u16,
    pub user: String,
    pub(super) keys: Vec<PathBuf>,
    pub(super) only_those_keys: bool,
    pub(super) agent: Option<PathBuf>,
    /// The name under which known_hosts files list it.
    pub(super) key_name: String,
    /// The user's files; a new key goes in the first.
    pub(super) known_hosts: Vec<PathBuf>,
    pub(super) global_known_hosts: Vec<PathBuf>,
    pub(super) revoked_keys: Option<PathBuf>,
    pub(super) strictness: Strictness,
    pub(super) jumps: Vec<String>,
    pub(super) proxy_command: Option<String>,
    pub(super) connect_timeout: Duration,
}

/// Runs `ssh -G`, which connects to nothing.
pub async fn resolve(settings: &SshSettings, host: &Host) -> Result<Target, Error> {
    let mut options = Vec::new();
    options.extend(host.address.iter().map(|address| format!("-oHostName={}", address.replace('%', "%%"))));
    options.extend(host.port.iter().map(|port| format!("-p{port}")));
    options.extend(host.user.iter().map(|user| format!("-l{user}")));
    options.extend(settings.jump.iter().map(|jump| format!("-oProxyJump={jump}")));
    ask(settings, &options, &host.name).await
}

/// `hop` is `[user@]host[:port]`, as in ProxyJump.
pub(super) async fn resolve_jump(settings: &SshSettings, hop: &str) -> Result<Target, Error> {
    ask(settings, &[], &format!("ssh://{}", hop.trim_start_matches("ssh://"))).await
}

async fn ask(settings: &SshSettings, options: &[String], destination: &str) -> Result<Target, Error> {
    let mut command = Command::new("ssh");
    command.args(["-G", "-T"]).args(options).stdin(Stdio::null()).kill_on_drop(true);
    if let Some(config) = &settings.config {
        command.arg("-F").arg(config);
    }
    let output = command.arg("--").arg(destination).output().await;
    let output =
        output.map_err(|error| Error::Config(format!("cannot run ssh, which reads the SSH configuration: {error}")))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr).lines().collect::<Vec<_>>().join("; ");
        return Err(Error::Config(format!("ssh rejects the configuration for {destination}: {said}")));
    }
    let mut target = parse(&String::from_utf8_lossy(&output.stdout))
        .ok_or_else(|| Error::Config(format!("`ssh -G {destination}` gave no address, port or user")))?;
    target.keys.splice(0..0, settings.key.clone());
    if let Some(file) = &settings.known_hosts {
        target.known_hosts = vec![file.clone()];
    }
    Ok(target)
}

fn parse(text: &str) -> Option<Target> {
    let all = |key: &'static str| text.lines().filter_map(move |line| line.strip_prefix(key)?.strip_prefix(' '));
    let one = |key| all(key).next().filter(|value| *value != "none");
    let (address, user) = (all("hostname").next()?, all("user").next()?);
    let port: u16 = one("port")?.parse().ok()?;
    let home = std::env::home_dir().unwrap_or_default();
    let expand = |value: &str| {
        let tokens = [
            ('h', address.to_owned()),
            ('n', one("host").unwrap_or(address).to_owned()),
            ('p', port.to_string()),
            ('r', user.to_owned()),
            ('d', home.display().to_string()),
            ('u', std::env::var("USER").unwrap_or_default()),
        ];
        let piece = |piece: &str| {
            tokens.iter().fold(piece.to_owned(), |text, (key, value)| text.replace(&format!("%{key}"), value))
        };
        value.split("%%").map(piece).collect::<Vec<_>>().join("%")
    };
    let path = |value: &str| {
        let value = expand(value);
        value.strip_prefix("~/").map_or_else(|| PathBuf::from(&value), |rest| home.join(rest))
    };
    let agent = match all("identityagent").next() {
        Some("none") => None,
        None | Some("SSH_AUTH_SOCK") => std::env::var_os("SSH_AUTH_SOCK").map(PathBuf::from),
        Some(value) => match value.strip_prefix('$') {
            Some(name) => std::env::var_os(name.trim_matches(['{', '}'])).map(PathBuf::from),
            None => Some(path(value)),
        },
    };
    let files = |key| one(key).map(split_paths).unwrap_or_default().iter().map(|value| path(value)).collect();
    let plain_name = if port == 22 { address.to_owned() } else { format!("[{address}]:{port}") };
    Some(Target {
        address: address.to_owned(),
        port,
        user: user.to_owned(),
        keys: all("identityfile").map(path).collect(),
        only_those_keys: one("identitiesonly") == Some("yes"),
        agent,
        key_name: one("hostkeyalias").map_or(plain_name, str::to_owned).to_lowercase(),
        known_hosts: files("userknownhostsfile"),
        global_known_hosts: files("globalknownhostsfile"),
        revoked_keys: one("revokedhostkeys").map(path),
        strictness: match one("stricthostkeychecking") {
            Some("true" | "yes") => Strictness::Refuse,
            Some("false" | "no" | "off" | "accept-new") => Strictness::Accept,
            _ => Strictness::Ask,
        },
        jumps: one("proxyjump").map(|hops| hops.split(',').map(str::to_owned).collect()).unwrap_or_default(),
        proxy_command: one("proxycommand").map(expand),
        connect_timeout: Duration::from_secs(
            one("connecttimeout").and_then(|s| s.parse().ok()).filter(|&s| s > 0).unwrap_or(15),
        ),
    })
}

/// `ssh -G` joins paths with spaces and quotes none, so a word that starts no path continues the one before.
fn split_paths(value: &str) -> Vec<String> {
    let mut paths: Vec<String> = Vec::new();
    for word in value.split(' ') {
        match paths.last_mut() {
            Some(last) if !word.starts_with(['/', '~']) && !Path::new(word).is_file() => {
                *last = format!("{last} {word}")
            }
            _ => paths.push(word.to_owned()),
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expands_what_ssh_leaves_unexpanded() {
        let target = parse(
            "host n1\nuser ops\nhostname N1.example\nport 2222\nidentityfile /keys/%r@%h%%p\n\
             userknownhostsfile /my files/known /other\nproxycommand nc %h %p\nstricthostkeychecking accept-new\n",
        )
        .unwrap();
        assert_eq!(target.keys, [Path::new("/keys/ops@N1.example%p")]);
        assert_eq!(target.known_hosts, [Path::new("/my files/known"), Path::new("/other")]);
        assert_eq!(target.proxy_command.as_deref(), Some("nc N1.example 2222"));
        assert_eq!((target.key_name.as_str(), target.strictness), ("[n1.example]:2222", Strictness::Accept));
    }
}
