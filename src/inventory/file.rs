//! The inventory as it is written, and the checks on it.

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    ops::Range,
    path::PathBuf,
};

use serde::{Deserialize, de};
use toml::Spanned;

use super::{Inventory, KubeadmSettings, MAX_HOSTS, MaxUnavailable, range::Pattern};
use crate::model::{Host, InputError, Role, Sources, SshSettings, source::Source, text};

const PHASES: [&str; 9] = [
    "preflight",
    "control-plane",
    "upload-config",
    "kubelet-config",
    "bootstrap-token",
    "addon",
    "addon/coredns",
    "addon/kube-proxy",
    "post-upgrade",
];

type Text = Option<Spanned<String>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    format: Option<Spanned<u32>>,
    name: Text,
    control_planes: Option<Spanned<Vec<Spanned<Entry>>>>,
    workers: Vec<Spanned<Entry>>,
    etcd: Vec<Spanned<Entry>>,
    ssh: Ssh,
    artifacts: Artifacts,
    rollout: Rollout,
    drain: Drain,
    kubeadm: Kubeadm,
    backup: Backup,
    timeouts: BTreeMap<String, Spanned<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Ssh {
    config: Text,
    user: Text,
    port: Option<Spanned<i64>>,
    key: Text,
    known_hosts: Text,
    jump: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Artifacts {
    binaries: Text,
    registry: Text,
    pull: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Rollout {
    max_unavailable: Option<Spanned<toml::Value>>,
    zone_label: Text,
    max_per_zone: Option<std::num::NonZeroUsize>,
    steer: Option<bool>,
    relay: bool,
    relay_port: Option<Spanned<i64>>,
    gate: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Drain {
    delete_emptydir_data: bool,
    evict_unmanaged: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Kubeadm {
    skip_phases: Vec<Spanned<String>>,
    patches: Text,
    ignore_preflight_errors: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Backup {
    recipient: Text,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    host: String,
    address: Option<String>,
    port: Option<Spanned<i64>>,
    user: Text,
}

/// A bare name or a table. Written out, because `untagged` would hide which key is wrong.
struct Entry(Table);

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Table;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a host name in quotes, or a table like { host = \"n1\", address = \"10.0.0.1\" }")
            }

            fn visit_str<E>(self, host: &str) -> Result<Table, E> {
                Ok(Table { host: host.to_owned(), ..Table::default() })
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Table, A::Error> {
                Table::deserialize(de::value::MapAccessDeserializer::new(map))
            }
        }
        deserializer.deserialize_any(Visitor).map(Self)
    }
}

pub fn parse(source: &Source) -> Result<Inventory, InputError> {
    let file: File = source.toml("docs/inventory.md")?;
    source.check_format(file.format.as_ref())?;
    let name = match &file.name {
        Some(name) if name.get_ref().trim().is_empty() || name.get_ref().len() > 63 => {
            return Err(source.error(name.span(), "the name must have 1 to 63 bytes").hint("try name = \"prod\""));
        }
        Some(name) => name.get_ref().trim().to_owned(),
        None => source.path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
    };
    let timeout = |(step, value): (&String, &Spanned<String>)| {
        Ok((step.clone(), (source.duration(value)?, source.line(&value.span()))))
    };
    Ok(Inventory {
        name,
        path: source.path.clone(),
        folder: source.folder(),
        hosts: hosts(source, &file)?,
        ssh: SshSettings {
            config: existing(source, &file.ssh.config)?,
            key: existing(source, &file.ssh.key)?,
            known_hosts: file.ssh.known_hosts.map(|path| source.resolve(path.get_ref())),
            jump: word(source, &file.ssh.jump, "jump host")?,
        },
        sources: Sources {
            binaries: mirror(source, &file.artifacts.binaries, true)?,
            registry: mirror(source, &file.artifacts.registry, false)?,
            pull: file.artifacts.pull,
        },
        rollout: rollout(source, &file.rollout)?,
        max_unavailable: max_unavailable(source, file.rollout.max_unavailable)?,
        gate: file.rollout.gate.filter(|gate| !gate.trim().is_empty()),
        delete_emptydir_data: file.drain.delete_emptydir_data,
        evict_unmanaged: file.drain.evict_unmanaged,
        kubeadm: KubeadmSettings {
            skip_phases: file.kubeadm.skip_phases.iter().map(|p| phase(source, p)).collect::<Result<_, _>>()?,
            patches: existing(source, &file.kubeadm.patches)?,
            ignore_preflight_errors: file.kubeadm.ignore_preflight_errors,
        },
        recipient: file.backup.recipient.map(|value| recipient(source, &value)).transpose()?,
        timeouts: file.timeouts.iter().map(timeout).collect::<Result<_, InputError>>()?,
    })
}

fn hosts(source: &Source, file: &File) -> Result<Vec<Host>, InputError> {
    let control_planes = match &file.control_planes {
        Some(list) if !list.get_ref().is_empty() => list.get_ref(),
        none => {
            let span = none.as_ref().map_or(0..0, Spanned::span);
            let hint = "list them like control_planes = [\"master0\"], above the first [section]";
            return Err(source.error(span, "there is no control plane").hint(hint));
        }
    };
    let (default_user, default_port) = (word(source, &file.ssh.user, "user")?, port(source, &file.ssh.port)?);
    let mut hosts = Vec::new();
    let mut seen: HashMap<String, Range<usize>> = HashMap::new();
    for (role, entries) in
        [(Role::ControlPlane, control_planes), (Role::Worker, &file.workers), (Role::Etcd, &file.etcd)]
    {
        for entry in entries {
            let table = &entry.get_ref().0;
            let names = names(source, entry, MAX_HOSTS - hosts.len())?;
            let address = table.address.as_deref().map(|text| machine(source, entry.span(), text)).transpose()?;
            let user = word(source, &table.user, "user")?.or_else(|| default_user.clone());
            let port = port(source, &table.port)?.or(default_port);
            for name in names {
                let place = format!("{} port {}", address.as_ref().unwrap_or(&name), port.unwrap_or(22));
                for what in [format!("host {name}"), format!("address {place}")] {
                    if let Some(first) = seen.insert(what.to_lowercase(), entry.span()) {
                        let hint = format!(
                            "it is also on line {}; list each machine once, under one role",
                            source.line(&first)
                        );
                        return Err(source.error(entry.span(), format!("{what} is listed twice")).hint(hint));
                    }
                }
                hosts.push(Host { name, role, address: address.clone(), port, user: user.clone() });
            }
        }
    }
    Ok(hosts)
}

fn names(source: &Source, entry: &Spanned<Entry>, room: usize) -> Result<Vec<String>, InputError> {
    let text = entry.get_ref().0.host.trim();
    let text = if ip(text).is_some() { text.trim_matches(['[', ']']) } else { text };
    if text.len() > 253 {
        return Err(source
            .error(entry.span(), "this host name is longer than 253 characters")
            .hint("use a shorter alias"));
    }
    let hint = "a range looks like n[01:40]; a port goes in a table, like { host = \"n1\", port = 2222 }";
    let pattern = Pattern::parse(text).map_err(|why| source.error(entry.span(), why).hint(hint))?;
    if pattern.count() > room {
        let message = format!("`{text}` takes the inventory past its limit of {MAX_HOSTS} hosts");
        return Err(source.error(entry.span(), message).hint("check the ends of the range"));
    }
    pattern.expand().iter().map(|name| machine(source, entry.span(), name)).collect()
}

/// An IP address, with or without brackets and a zone.
fn ip(text: &str) -> Option<IpAddr> {
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    let (address, zone) = bare.split_once('%').unwrap_or((bare, ""));
    address.parse().ok().filter(|_| zone.chars().all(is_name_char))
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_')
}

fn machine(source: &Source, span: Range<usize>, text: &str) -> Result<String, InputError> {
    let text = text.trim();
    if ip(text).is_some() {
        return Ok(text.trim_matches(['[', ']']).to_owned());
    }
    if !text.is_empty() && !text.starts_with(['-', '.']) && text.chars().all(is_name_char) {
        return Ok(text.to_owned());
    }
    let hint = "use letters, digits, `.`, `-` and `_`; a user or port goes in a table, \
                like { host = \"n1\", user = \"ops\", port = 2222 }";
    Err(source.error(span, format!("{text:?} is not a host name or an IP address")).hint(hint))
}

/// A value that is handed to `ssh`, which may put it in a ProxyCommand.
fn word(source: &Source, value: &Text, what: &str) -> Result<Option<String>, InputError> {
    let Some(value) = value else { return Ok(None) };
    let text = value.get_ref().trim();
    if text.is_empty()
        || text.starts_with('-')
        || !text.chars().all(|c| c.is_alphanumeric() || "._-@:,[]\\".contains(c))
    {
        let hint = "write it as you would for ssh, without spaces or options";
        return Err(source.error(value.span(), format!("{text:?} is not a {what}")).hint(hint));
    }
    Ok(Some(text.to_owned()))
}

fn port(source: &Source, value: &Option<Spanned<i64>>) -> Result<Option<u16>, InputError> {
    let check = |value: &Spanned<i64>| {
        let error = || source.error(value.span(), format!("{} is not a port", value.get_ref())).hint("use 1 to 65535");
        u16::try_from(*value.get_ref()).ok().filter(|&port| port > 0).ok_or_else(error)
    };
    value.as_ref().map(check).transpose()
}

fn existing(source: &Source, value: &Text) -> Result<Option<PathBuf>, InputError> {
    let Some(value) = value else { return Ok(None) };
    let path = source.resolve(value.get_ref());
    match path.metadata() {
        Ok(_) => Ok(Some(path)),
        Err(error) => Err(source
            .error(value.span(), format!("cannot read {}: {error}", path.display()))
            .hint("paths are relative to the inventory's folder")),
    }
}

fn mirror(source: &Source, value: &Text, needs_scheme: bool) -> Result<Option<String>, InputError> {
    let check = |value: &Spanned<String>| {
        Sources::mirror(value.get_ref(), needs_scheme)
            .map_err(|why| source.error(value.span(), why).hint("see docs/bundles.md"))
    };
    value.as_ref().map(check).transpose()
}

fn rollout(source: &Source, written: &Rollout) -> Result<super::Rollout, InputError> {
    if let (Some(label), None) = (&written.zone_label, written.max_per_zone) {
        return Err(source
            .error(label.span(), "zone_label means nothing without a limit")
            .hint("set max_per_zone too"));
    }
    let relay_port = port(source, &written.relay_port)?.unwrap_or(7422);
    Ok(super::Rollout {
        zone_label: written
            .zone_label
            .as_ref()
            .map_or("topology.kubernetes.io/zone", |label| label.get_ref().trim())
            .into(),
        max_per_zone: written.max_per_zone.map(Into::into),
        steer: written.steer.unwrap_or(true),
        relay: written.relay.then_some(relay_port),
    })
}

fn max_unavailable(source: &Source, value: Option<Spanned<toml::Value>>) -> Result<MaxUnavailable, InputError> {
    let Some(value) = value else { return Ok(MaxUnavailable::Hosts(1)) };
    let text = value.get_ref().as_str().map_or_else(|| value.get_ref().to_string(), str::to_owned);
    text.parse().map_err(|why: String| source.error(value.span(), why).hint("write it like 3 or \"10%\""))
}

fn phase(source: &Source, value: &Spanned<String>) -> Result<String, InputError> {
    let name = value.get_ref().trim();
    if PHASES.contains(&name) || matches!(name, "upload-config/kubeadm" | "upload-config/kubelet") {
        return Ok(name.to_owned());
    }
    Err(source
        .error(value.span(), format!("`{name}` is not a phase of kubeadm upgrade"))
        .hint(text::suggest(name, PHASES)))
}

fn recipient(source: &Source, value: &Spanned<String>) -> Result<String, InputError> {
    let text = value.get_ref().trim();
    // The value is not repeated: it may be a private key, pasted by mistake.
    let error =
        || source.error(value.span(), "this is not an age recipient").hint("use the age1... line from age-keygen");
    crate::model::recipient(text).map(|_| text.to_owned()).ok_or_else(error)
}
