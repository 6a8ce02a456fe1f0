//! The inventory as it is written, and the checks on it.

use std::{collections::BTreeMap, path::PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Inventory, KubeadmSettings, MaxUnavailable, Support,
    hosts::{self, Entry, port, word},
    maintenance::{self, Drain, Notify, Os, Runtime},
};
use crate::model::{
    InputError, Sources, SshSettings,
    source::{MAX_BYTES, Source},
    text,
    written::{Spanned, Text, Texts},
};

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

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "upkeel inventory")]
pub struct File {
    /// The version of this file's format.
    #[schemars(example = 1)]
    format: Option<Spanned<u32>>,
    /// The cluster's name. By default it is the file's.
    #[schemars(example = &"prod")]
    name: Text,
    /// The first is upgraded first.
    #[schemars(example = ["master0", "master1"])]
    pub control_planes: Option<Spanned<Vec<Spanned<Entry>>>>,
    /// Names, addresses, ranges, or tables with `host`.
    #[schemars(example = ["w[01:20]", "gpu1"])]
    pub workers: Vec<Spanned<Entry>>,
    /// The hosts of an external etcd that are no Nodes.
    #[schemars(example = ["etcd[0:2]"])]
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
    checks: Checks,
    /// Each step's timeout, by its name.
    #[schemars(with = "BTreeMap<String, Time>")]
    timeouts: BTreeMap<String, Spanned<String>>,
}

/// A duration with its unit.
#[derive(JsonSchema)]
#[schemars(with = "String", example = &"15m")]
struct Time;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ssh {
    /// An OpenSSH configuration file, as with `ssh -F`.
    #[schemars(example = &"ssh_config")]
    config: Text,
    /// For every host that names none.
    #[schemars(example = &"ops")]
    pub user: Text,
    /// For every host that names none.
    #[schemars(example = 22)]
    pub port: Option<Spanned<i64>>,
    /// A private key that is tried first.
    #[schemars(example = &"~/.ssh/id_ed25519")]
    key: Text,
    /// Takes the place of your own file.
    #[schemars(example = &"known_hosts")]
    known_hosts: Text,
    /// A jump host, as with `ssh -J`.
    #[schemars(example = &"ops@bastion")]
    jump: Text,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Artifacts {
    /// A mirror of the releases' programs.
    #[schemars(example = &"https://mirror.example/release")]
    binaries: Text,
    /// A mirror of registry.k8s.io.
    #[schemars(example = &"mirror.example:5000/k8s")]
    registry: Text,
    /// Authorities that downloads trust, besides the system's.
    #[schemars(example = &"ca.pem")]
    ca_file: Text,
    /// The hosts pull the images themselves.
    #[schemars(example = true)]
    pull: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Rollout {
    /// How many workers may be out of service at once.
    #[schemars(example = 3, example = &"10%")]
    max_unavailable: Option<Spanned<Amount>>,
    /// The Node label that names a zone.
    #[schemars(example = &"topology.kubernetes.io/zone")]
    zone_label: Text,
    /// How many workers of one zone may be out of service at once.
    #[schemars(example = 1)]
    max_per_zone: Option<std::num::NonZeroUsize>,
    /// Keep evicted pods off the Nodes that have yet to be drained.
    #[schemars(example = false)]
    steer: Option<bool>,
    /// The hosts pass files to each other.
    #[schemars(example = true)]
    relay: bool,
    /// The port on which they do.
    #[schemars(example = 7422)]
    relay_port: Option<Spanned<i64>>,
    /// A command on this machine that must succeed before each host.
    #[schemars(example = &"./alerts-are-quiet")]
    gate: Option<String>,
    /// The workers that go first.
    #[schemars(example = ["w01"])]
    canary: Option<Spanned<Texts>>,
    /// How long the canaries are watched.
    #[schemars(example = &"30m")]
    soak: Text,
    /// Upgrade the workers at every hop, rather than once.
    #[schemars(example = true)]
    drain_every_hop: bool,
    /// How many workers may fail to come back before the run stops.
    #[schemars(example = 2)]
    tolerate_lost: usize,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Kubeadm {
    /// Phases of `kubeadm upgrade` to leave out.
    #[schemars(example = ["addon/kube-proxy"])]
    skip_phases: Option<Spanned<Texts>>,
    /// A folder of kubeadm's patches.
    #[schemars(example = &"patches")]
    patches: Text,
    /// kubeadm's checks to ignore.
    #[schemars(example = ["SystemVerification"])]
    ignore_preflight_errors: Option<Texts>,
    /// By default a certificate is renewed unless that would shorten it.
    #[schemars(example = true)]
    renew_certificates: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Backup {
    /// Keep a copy of each backup on this machine, encrypted for this age key.
    #[schemars(example = &"age1...")]
    recipient: Text,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Checks {
    /// A file with your own ends of life, and the releases that your add-ons support.
    #[schemars(example = &"support.toml")]
    support: Text,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Amount {
    Number(i64),
    Text(String),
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
        removed: Default::default(),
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
            skip_phases: phases(source, &file.kubeadm.skip_phases)?,
            patches: existing(source, &file.kubeadm.patches)?,
            ignore_preflight_errors: file
                .kubeadm
                .ignore_preflight_errors
                .iter()
                .flat_map(Texts::all)
                .cloned()
                .collect(),
            renew_certificates: file.kubeadm.renew_certificates,
        },
        recipient: file.backup.recipient.map(|value| recipient(source, &value)).transpose()?,
        support: match existing(source, &file.checks.support)? {
            Some(path) => Support::built_in()?.with(&Source::read(&path, MAX_BYTES)?)?,
            None => Support::built_in()?,
        },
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
        tolerate_lost: written.tolerate_lost,
    })
}

fn max_unavailable(source: &Source, value: Option<Spanned<Amount>>) -> Result<MaxUnavailable, InputError> {
    let Some(value) = value else { return Ok(MaxUnavailable::Hosts(1)) };
    let text = match value.get_ref() {
        Amount::Number(number) => number.to_string(),
        Amount::Text(text) => text.clone(),
    };
    text.parse().map_err(|why: String| source.mistake(value.span(), why, "write it like 3 or \"10%\""))
}

pub fn is_phase(name: &str) -> bool {
    PHASES.contains(&name) || matches!(name, "upload-config/kubeadm" | "upload-config/kubelet")
}

fn phases(source: &Source, written: &Option<Spanned<Texts>>) -> Result<Vec<String>, InputError> {
    let Some(written) = written else { return Ok(vec![]) };
    let names = written.get_ref().all().iter().map(|name| name.trim());
    if let Some(name) = names.clone().find(|name| !is_phase(name)) {
        let message = format!("`{name}` is not a phase of kubeadm upgrade");
        return Err(source.mistake(written.span(), message, text::suggest(name, PHASES)));
    }
    Ok(names.map(String::from).collect())
}

fn recipient(source: &Source, value: &Spanned<String>) -> Result<String, InputError> {
    let text = value.get_ref().trim();
    // The value is not repeated: it may be a private key, pasted by mistake.
    let error = || source.mistake(value.span(), "this is not an age recipient", "use the age1... line from age-keygen");
    crate::model::recipient(text).map(|_| text.to_owned()).ok_or_else(error)
}
