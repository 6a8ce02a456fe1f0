//! Asks the system's OpenSSH what its configuration says about a host.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use russh::MethodKind;
use tokio::sync::OnceCell;

use super::{
    Error,
    algorithms::Algorithms,
    alike::{Answers, Naming},
};
use crate::model::{Host, SshSettings, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strictness {
    Refuse,
    Ask,
    Accept,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Any,
    V4,
    V6,
}

/// Unless the configuration has a `ConnectTimeout`.
const CONNECT_TIME: Duration = Duration::from_secs(15);

#[derive(Clone, Debug)]
pub struct Target {
    pub address: String,
    pub port: u16,
    pub user: String,
    pub(super) keys: Vec<PathBuf>,
    pub(super) certificates: Vec<PathBuf>,
    pub(super) only_those_keys: bool,
    pub(super) pkcs11: bool,
    pub(super) algorithms: Algorithms,
    /// The ways of logging in that are allowed, in order. Some are left to the system's ssh.
    pub(super) methods: Vec<MethodKind>,
    /// Nobody may be asked anything.
    pub(super) batch: bool,
    pub(super) is_jump: bool,
    pub(super) agent: Option<PathBuf>,
    /// The name under which known_hosts files list it.
    pub(super) key_name: String,
    /// On another port than 22, a key that is listed under the bare name counts too.
    pub(super) name_without_port: Option<String>,
    /// The system's ssh has other ways to trust a key that no file lists.
    pub(super) ssh_may_know_its_key: bool,
    /// The user's files; a new key goes in the first.
    pub(super) known_hosts: Vec<PathBuf>,
    pub(super) global_known_hosts: Vec<PathBuf>,
    pub(super) known_hosts_command: Option<String>,
    pub(super) hash_known_hosts: bool,
    pub(super) revoked_keys: Option<PathBuf>,
    pub(super) strictness: Strictness,
    pub(super) jumps: Vec<String>,
    pub(super) proxy_command: Option<String>,
    pub(super) family: Family,
    pub(super) bind_address: Option<String>,
    pub(super) control_path: Option<PathBuf>,
    /// A setting that only the system's ssh can follow.
    pub(super) foreign_setting: Option<String>,
    /// The arguments that name it to the system's ssh.
    pub(super) naming: Vec<OsString>,
    pub(super) connect_timeout: Duration,
}

impl Target {
    /// What this has and `other` lacks: a key, jump hosts, and a ProxyCommand.
    pub fn beyond(&self, other: &Self) -> (Option<&PathBuf>, Option<String>, bool) {
        let key = self.keys.iter().find(|key| key.exists() && !other.keys.contains(key));
        let jump = (other.jumps.is_empty() && !self.jumps.is_empty()).then(|| self.jumps.join(","));
        (key, jump, self.proxy_command.is_some() && other.proxy_command.is_none())
    }

    /// The name that its host certificate must have.
    pub(super) fn principal(&self) -> &str {
        let bracketed = self.key_name.strip_prefix('[').and_then(|rest| rest.rsplit_once("]:"));
        bracketed.map_or(&self.key_name, |(name, _)| name)
    }
}

/// Runs `ssh -G`, which connects to nothing.
pub struct Resolver {
    settings: SshSettings,
    answers: Answers,
    /// What it prints with no configuration.
    defaults: OnceCell<String>,
}

impl Resolver {
    pub fn new(settings: SshSettings) -> Self {
        Self { settings, answers: Answers::default(), defaults: OnceCell::new() }
    }

    pub async fn resolve(&self, host: &Host) -> Result<Target, Error> {
        let mut options = self.file();
        options.extend(host.port.iter().map(|port| format!("-p{port}").into()));
        options.extend(host.user.iter().map(|user| format!("-l{user}").into()));
        options.extend(self.settings.jump.iter().map(|jump| format!("-oProxyJump={jump}").into()));
        let naming = Naming { name: host.name.clone(), address: host.address.clone() };
        let text = self.answers.printed(&options, &naming).await?;
        self.target(&text, naming.options(&options), &host.name).await
    }

    /// `hop` is `[user@]host[:port]` or a URI, as in ProxyJump. The user's name may hold an `@`.
    pub(super) async fn resolve_jump(&self, hop: &str) -> Result<Target, Error> {
        let mut options = self.file();
        let destination = match hop.rsplit_once('@') {
            _ if hop.starts_with("ssh://") => hop.to_owned(),
            Some((user, place)) => {
                options.push(format!("-l{user}").into());
                format!("ssh://{place}")
            }
            None => format!("ssh://{hop}"),
        };
        let (text, _) = run_ssh(&options, &destination).await?;
        Ok(Target { is_jump: true, ..self.target(&text, options, &destination).await? })
    }

    fn file(&self) -> Vec<OsString> {
        self.settings.config.iter().flat_map(|file| ["-F".into(), file.into()]).collect()
    }

    async fn target(&self, text: &str, mut options: Vec<OsString>, destination: &str) -> Result<Target, Error> {
        let settings = &self.settings;
        let mut target = parse(text)
            .ok_or_else(|| Error::Config(format!("`ssh -G {destination}` gave no address, port or user")))?;
        let foreign = super::settings::foreign(text);
        if !foreign.is_empty() {
            // A newer OpenSSH prints settings that upkeel has never heard of. They do no harm at their defaults.
            let ask = || async { Ok::<_, Error>(run_ssh(&["-F".into(), "/dev/null".into()], destination).await?.0) };
            let defaults = self.defaults.get_or_try_init(ask).await?;
            let changed = foreign.into_iter().find(|line| defaults.lines().all(|usual| usual != *line));
            target.foreign_setting = changed.and_then(|line| line.split(' ').next()).map(Into::into);
        }
        let quoted = |path: &PathBuf| format!("{:?}", path.display().to_string().replace('%', "%%"));
        if let Some(key) = &settings.key {
            target.keys.insert(0, key.clone());
            options.push(format!("-oIdentityFile={}", quoted(key)).into());
        }
        if let Some(file) = &settings.known_hosts {
            target.known_hosts = vec![file.clone()];
            options.push(format!("-oUserKnownHostsFile={}", quoted(file)).into());
        }
        if target.strictness == Strictness::Accept {
            // With `no`, ssh would go on with a key that has changed.
            options.push("-oStrictHostKeyChecking=accept-new".into());
        }
        target.naming = [options, vec!["--".into(), destination.into()]].concat();
        Ok(target)
    }
}

/// Its standard output and its standard error.
pub(super) async fn run_ssh(options: &[OsString], destination: &str) -> Result<(String, String), Error> {
    let mut command = super::command("ssh");
    command.args(["-G", "-T"]).args(options).args(["--", destination]).stdin(Stdio::null()).kill_on_drop(true);
    let output = command.output().await;
    let output =
        output.map_err(|error| Error::Config(format!("cannot run ssh, which reads the SSH configuration: {error}")))?;
    let log = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() {
        let said =
            text::list(log.lines().filter(|line| !line.starts_with("debug") && !line.starts_with("OpenSSH_")), 10);
        return Err(Error::Config(format!("ssh rejects the configuration for {destination}: {said}")));
    }
    Ok((String::from_utf8_lossy(&output.stdout).into(), log.into()))
}

fn parse(text: &str) -> Option<Target> {
    let all = |key: &'static str| text.lines().filter_map(move |line| line.strip_prefix(key)?.strip_prefix(' '));
    let one = |key| all(key).next().filter(|value| *value != "none");
    let address = all("hostname").next()?;
    let user = all("user").next()?;
    let port: u16 = one("port")?.parse().ok()?;
    let home = std::env::home_dir().unwrap_or_default();
    let plain_name = if port == 22 { address.to_owned() } else { format!("[{address}]:{port}") };
    let key_name = one("hostkeyalias").map_or(plain_name, str::to_owned).to_lowercase();
    let expand = |value: &str| {
        let tokens = [
            ('H', key_name.clone()),
            ('k', one("hostkeyalias").or(one("host")).unwrap_or(address).to_owned()),
            ('i', rustix::process::getuid().as_raw().to_string()),
            // KnownHostsCommand is asked once, before the key is known, as ssh does to order the algorithms.
            ('I', "ORDER".into()),
            ('f', "NONE".into()),
            ('K', "NONE".into()),
            ('t', "NONE".into()),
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
        let value = variables(&expand(value));
        value.strip_prefix("~/").map_or_else(|| PathBuf::from(&value), |rest| home.join(rest))
    };
    let agent = match all("identityagent").next() {
        Some("none") => None,
        None | Some("SSH_AUTH_SOCK") => std::env::var_os("SSH_AUTH_SOCK").map(PathBuf::from),
        Some(value) => match value.strip_prefix('$').filter(|name| !name.starts_with('{')) {
            Some(name) => std::env::var_os(name).map(PathBuf::from),
            None => Some(path(value)),
        },
    };
    let files = |key| one(key).map(split_paths).unwrap_or_default().iter().map(|value| path(value)).collect();
    let allowed = |name: &str| match name {
        "publickey" => Some((MethodKind::PublicKey, "pubkeyauthentication")),
        "keyboard-interactive" => Some((MethodKind::KeyboardInteractive, "kbdinteractiveauthentication")),
        "password" => Some((MethodKind::Password, "passwordauthentication")),
        "gssapi-with-mic" => Some((MethodKind::GssapiWithMic, "gssapiauthentication")),
        "hostbased" => Some((MethodKind::HostBased, "hostbasedauthentication")),
        _ => None,
    };
    // A key that upkeel can use itself goes before the methods that need the system's ssh.
    let usual = "publickey,gssapi-with-mic,hostbased,keyboard-interactive,password";
    let is_on = |switch| !matches!(one(switch), None | Some("no" | "false"));
    let methods = one("preferredauthentications").unwrap_or(usual).split(',');
    let methods = methods.filter_map(allowed).filter(|(_, switch)| is_on(switch));
    let list = |key| one(key).into_iter().flat_map(|names| names.split(',')).map(str::to_owned).collect::<Vec<_>>();
    let algorithms = Algorithms {
        exchanges: list("kexalgorithms"),
        ciphers: list("ciphers"),
        macs: list("macs"),
        host_keys: list("hostkeyalgorithms"),
        user_keys: [list("pubkeyacceptedalgorithms"), list("pubkeyacceptedkeytypes")].concat(),
        authorities: list("casignaturealgorithms"),
        least_rsa_bits: one("requiredrsasize").and_then(|bits| bits.parse().ok()).unwrap_or(1024),
    };
    Some(Target {
        address: address.to_owned(),
        port,
        user: user.to_owned(),
        keys: all("identityfile").map(path).collect(),
        only_those_keys: one("identitiesonly") == Some("yes"),
        agent,
        certificates: all("certificatefile").map(path).collect(),
        pkcs11: one("pkcs11provider").is_some(),
        methods: methods.map(|(method, _)| method).collect(),
        batch: one("batchmode") == Some("yes"),
        is_jump: false,
        key_name: key_name.clone(),
        known_hosts_command: one("knownhostscommand").map(expand),
        hash_known_hosts: one("hashknownhosts") == Some("yes"),
        name_without_port: (port != 22 && one("hostkeyalias").is_none()).then(|| address.to_lowercase()),
        ssh_may_know_its_key: is_on("verifyhostkeydns") || is_on("nohostauthenticationforlocalhost"),
        algorithms,
        family: match one("addressfamily") {
            Some("inet") => Family::V4,
            Some("inet6") => Family::V6,
            _ => Family::Any,
        },
        bind_address: one("bindaddress").map(Into::into),
        control_path: one("controlpath").map(Into::into),
        foreign_setting: None,
        naming: vec![],
        known_hosts: files("userknownhostsfile"),
        global_known_hosts: files("globalknownhostsfile"),
        revoked_keys: one("revokedhostkeys").map(path),
        strictness: match one("stricthostkeychecking") {
            Some("true" | "yes") => Strictness::Refuse,
            Some("false" | "no" | "off" | "accept-new") => Strictness::Accept,
            _ => Strictness::Ask,
        },
        jumps: list("proxyjump").iter().map(|hop| expand(hop)).collect(),
        proxy_command: one("proxycommand").map(expand),
        connect_timeout: one("connecttimeout")
            .and_then(|s| s.parse().ok())
            .filter(|&s| s > 0)
            .map_or(CONNECT_TIME, Duration::from_secs),
    })
}

/// Replaces each `${NAME}`.
fn variables(text: &str) -> String {
    match text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?))) {
        Some((before, (name, after))) => {
            format!("{before}{}{}", std::env::var(name).unwrap_or_default(), variables(after))
        }
        None => text.to_owned(),
    }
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
