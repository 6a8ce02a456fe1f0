//! The tables that shape a maintenance, as they are written, and the checks on them.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{DrainSettings, Inventory, OsSettings, Reboot, Selector};
use crate::model::{
    InputError, Role, Version,
    consent::Consent,
    labels::{self, PodRules, Selectors},
    source::Source,
    written::{Spanned, Text, Texts},
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Drain {
    /// The workloads whose emptyDir data a drain may delete.
    #[schemars(example = ["shop/cache"], example = true)]
    delete_emptydir_data: Option<Spanned<Workloads>>,
    /// The pods with no controller that a drain may evict.
    #[schemars(example = ["default/debug"], example = true)]
    evict_unmanaged: Option<Spanned<Workloads>>,
    /// Label selectors of the pods that a drain leaves alone.
    #[schemars(example = &"app=node-agent")]
    leave: Option<Spanned<Texts>>,
    /// Label selectors of the pods that a drain waits for, and never evicts.
    #[schemars(example = &"app=nightly")]
    wait_for: Option<Spanned<Texts>>,
    /// How long pods are given to finish.
    #[schemars(example = &"2h")]
    patience: Text,
    /// Start a lone replica's replacement before evicting it.
    #[schemars(example = false)]
    surge: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Os {
    /// Install the OS's updates in each host's drain.
    #[schemars(example = true)]
    update: bool,
    /// When a host is rebooted in its drain.
    #[schemars(example = &"if-needed", example = &"always", example = &"never")]
    reboot: Option<Reboot>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Runtime {
    /// The version that the Nodes are to run.
    #[schemars(example = &"2.1.9")]
    containerd: Text,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Notify {
    /// Is given each event of a run, on this machine.
    #[schemars(example = &"./tell-the-team")]
    command: Text,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Workloads {
    AllOrNone(bool),
    Named(Texts),
}

impl Drain {
    pub fn parse(&self, source: &Source) -> Result<DrainSettings, InputError> {
        Ok(DrainSettings {
            delete_emptydir_data: consent(source, &self.delete_emptydir_data)?,
            evict_unmanaged: consent(source, &self.evict_unmanaged)?,
            pods: PodRules {
                leave: selectors(source, &self.leave)?,
                wait_for: selectors(source, &self.wait_for)?,
                no_surge: self.surge == Some(false),
            },
            patience: self.patience.as_ref().map(|time| source.duration(time)).transpose()?,
        })
    }
}

impl Os {
    pub fn parse(&self) -> OsSettings {
        let usual = if self.update { Reboot::IfNeeded } else { Reboot::Never };
        OsSettings { update: self.update, reboot: self.reboot.unwrap_or(usual) }
    }
}

impl Runtime {
    pub fn parse(&self, source: &Source) -> Result<Option<Version>, InputError> {
        let Some(written) = &self.containerd else { return Ok(None) };
        let parsed = written.get_ref().parse().map_err(|_: String| {
            let message = format!("{:?} is not a version of containerd", written.get_ref());
            source.mistake(written.span(), message, "give all three numbers, as in \"2.1.9\"")
        });
        parsed.map(Some)
    }
}

impl Notify {
    pub fn parse(&self, source: &Source) -> Result<Option<String>, InputError> {
        self.command.as_ref().map(|command| source.command(command, "write it like \"./tell-the-team\"")).transpose()
    }
}

fn consent(source: &Source, written: &Option<Spanned<Workloads>>) -> Result<Consent, InputError> {
    let Some(written) = written else { return Ok(Consent::default()) };
    let names = match written.get_ref() {
        Workloads::AllOrNone(true) => return Ok(Consent::All),
        Workloads::AllOrNone(false) => &[],
        Workloads::Named(names) => names.all(),
    };
    let hint = "list workloads as NAMESPACE/NAME, like [\"shop/cache\"], or write true for all of them";

    let is_name = |part: &str| {
        !part.is_empty() && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
    };
    let is_workload = |name: &str| name.split_once('/').is_some_and(|(space, name)| is_name(space) && is_name(name));
    match names.iter().find(|name| !is_workload(name.trim())) {
        Some(name) => Err(source.mistake(written.span(), format!("{name:?} does not name a workload"), hint)),
        None => Ok(Consent::Workloads(names.iter().map(|name| name.trim().to_owned()).collect())),
    }
}

fn selectors(source: &Source, written: &Option<Spanned<Texts>>) -> Result<Selectors, InputError> {
    let Some(written) = written else { return Ok(Selectors::default()) };
    let parsed: Result<Vec<_>, String> = written.get_ref().all().iter().map(|text| labels::parse(text)).collect();
    let hint = "write it as for kubectl's -l, like \"app=nightly\" or \"tier in (a, b)\"; a list gives several";
    parsed.map(Selectors).map_err(|why| source.mistake(written.span(), why, hint))
}

pub fn canaries(
    source: &Source,
    written: &Spanned<Texts>,
    inventory: &Inventory,
) -> Result<BTreeSet<String>, InputError> {
    let error = |why: String| source.mistake(written.span(), why, "name workers, as for --limit");
    let selector: Selector = written.get_ref().all().join(",").parse().map_err(error)?;
    let chosen = selector.resolve_choice(inventory).map_err(error)?;
    match inventory.hosts.iter().find(|host| host.role != Role::Worker && chosen.contains(&host.name)) {
        Some(host) => Err(error(format!("{} is not a worker, so it cannot be a canary", host.name))),
        None => Ok(chosen),
    }
}
