//! The inventory as it is written, and the checks on it.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;
use toml::Spanned;

use super::{
    Inventory, KubeadmSettings, MaxUnavailable,
    hosts::{self, Entry, port, word},
    maintenance::{self, Drain, Notify, Os, Runtime},
};
use crate::model::{InputError, Sources, SshSettings, source::Source, text};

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

pub type Text = Option<Spanned<String>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    format: Option<Spanned<u32>>,
    name: Text,
    pub control_planes: Option<Spanned<Vec<Spanned<Entry>>>>,
    pub workers: Vec<Spanned<Entry>>,
    pub etcd: Vec<Spanned<Entry>>,
    pub ssh: Ssh,
    artifacts: Artifacts,
    rollout: Rollout,
    drain: Drain,
    os: Os,
    runtime: Runtime,
    notify: Notify,
    kubeadm: Kubeadm,
    backup: Backup,
    timeouts: BTreeMap<String, Spanned<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ssh {
    config: Text,
    pub user: Text,
    pub port: Option<Spanned<i64>>,
    key: Text,
    known_hosts: Text,
    jump: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Artifacts {
    binaries: Text,
    registry: Text,
    ca_file: Text,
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
    canary: Option<Spanned<toml::Value>>,
    soak: Text,
    drain_every_hop: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Kubeadm {
    skip_phases: Vec<Spanned<String>>,
    patches: Text,
    ignore_preflight_errors: Vec<String>,
    renew_certificates: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Backup {
    recipient: Text,
}

pub fn parse(source: &Source) -> Result<Inventory, InputError> {
    let file: File = source.toml("docs/inventory.md")?;
    source.check_format(file.format.as_ref())?;
    let name = match &file.name {
        Some(name) if name.get_ref().trim().is_empty() || name.get_ref().len() > 63 => {
            return Err(source.mistake(name.span(), "the name must have 1 to 63 bytes", "try name = \"prod\""));
        }
        Some(name) => name.get_ref().trim().to_owned(),
        None => source.path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
    };
    let timeout = |(step, value): (&String, &Spanned<String>)| {
        Ok((step.clone(), (source.duration(value)?, source.line(&value.span()))))
    };
    let mut inventory = Inventory {
        name,
        path: source.path.clone(),
        folder: source.folder(),
        hosts: hosts::parse(source, &file)?,
        ssh: SshSettings {
            config: existing(source, &file.ssh.config)?,
            key: existing(source, &file.ssh.key)?,
            known_hosts: file.ssh.known_hosts.map(|path| source.resolve(path.get_ref())),
            jump: word(source, &file.ssh.jump, "jump host")?,
        },
        sources: Sources {
            binaries: mirror(source, &file.artifacts.binaries, true)?,
            registry: mirror(source, &file.artifacts.registry, false)?,
            ca_file: existing(source, &file.artifacts.ca_file)?,
            pull: file.artifacts.pull,
        },
        rollout: rollout(source, &file.rollout)?,
        max_unavailable: max_unavailable(source, file.rollout.max_unavailable)?,
        gate: file.rollout.gate.filter(|gate| !gate.trim().is_empty()),
        drain: file.drain.parse(source)?,
        os: file.os.parse(),
        containerd: file.runtime.parse(source)?,
        notify: file.notify.parse(source)?,
        kubeadm: KubeadmSettings {
            skip_phases: file.kubeadm.skip_phases.iter().map(|p| phase(source, p)).collect::<Result<_, _>>()?,
            patches: existing(source, &file.kubeadm.patches)?,
            ignore_preflight_errors: file.kubeadm.ignore_preflight_errors,
            renew_certificates: file.kubeadm.renew_certificates,
        },
        recipient: file.backup.recipient.map(|value| recipient(source, &value)).transpose()?,
        timeouts: file.timeouts.iter().map(timeout).collect::<Result<_, InputError>>()?,
    };
    if let Some(written) = &file.rollout.canary {
        inventory.rollout.canaries = maintenance::canaries(source, written, &inventory)?;
    }
    Ok(inventory)
}

fn existing(source: &Source, value: &Text) -> Result<Option<PathBuf>, InputError> {
    let Some(value) = value else { return Ok(None) };
    let path = source.resolve(value.get_ref());
    match path.metadata() {
        Ok(_) => Ok(Some(path)),
        Err(error) => Err(source.mistake(
            value.span(),
            format!("cannot read {}: {error}", path.display()),
            "paths are relative to the inventory's folder",
        )),
    }
}

fn mirror(source: &Source, value: &Text, needs_scheme: bool) -> Result<Option<String>, InputError> {
    let check = |value: &Spanned<String>| {
        Sources::mirror(value.get_ref(), needs_scheme)
            .map_err(|why| source.mistake(value.span(), why, "see docs/bundles.md"))
    };
    value.as_ref().map(check).transpose()
}

fn rollout(source: &Source, written: &Rollout) -> Result<super::Rollout, InputError> {
    if let (Some(label), None) = (&written.zone_label, written.max_per_zone) {
        return Err(source.mistake(label.span(), "zone_label means nothing without a limit", "set max_per_zone too"));
    }
    let zone_label = written.zone_label.as_ref().map_or("topology.kubernetes.io/zone", |label| label.get_ref().trim());
    let relay_port = port(source, &written.relay_port)?.unwrap_or(7422);
    Ok(super::Rollout {
        zone_label: zone_label.into(),
        max_per_zone: written.max_per_zone.map(Into::into),
        steer: written.steer.unwrap_or(true),
        relay: written.relay.then_some(relay_port),
        canaries: Default::default(),
        soak: written.soak.as_ref().map(|time| source.duration(time)).transpose()?,
        drain_every_hop: written.drain_every_hop,
    })
}

fn max_unavailable(source: &Source, value: Option<Spanned<toml::Value>>) -> Result<MaxUnavailable, InputError> {
    let Some(value) = value else { return Ok(MaxUnavailable::Hosts(1)) };
    let text = value.get_ref().as_str().map_or_else(|| value.get_ref().to_string(), str::to_owned);
    text.parse().map_err(|why: String| source.mistake(value.span(), why, "write it like 3 or \"10%\""))
}

pub fn is_phase(name: &str) -> bool {
    PHASES.contains(&name) || matches!(name, "upload-config/kubeadm" | "upload-config/kubelet")
}

fn phase(source: &Source, value: &Spanned<String>) -> Result<String, InputError> {
    let name = value.get_ref().trim();
    if is_phase(name) {
        return Ok(name.to_owned());
    }
    let message = format!("`{name}` is not a phase of kubeadm upgrade");
    Err(source.mistake(value.span(), message, text::suggest(name, PHASES)))
}

fn recipient(source: &Source, value: &Spanned<String>) -> Result<String, InputError> {
    let text = value.get_ref().trim();
    // The value is not repeated: it may be a private key, pasted by mistake.
    let error = || source.mistake(value.span(), "this is not an age recipient", "use the age1... line from age-keygen");
    crate::model::recipient(text).map(|_| text.to_owned()).ok_or_else(error)
}
