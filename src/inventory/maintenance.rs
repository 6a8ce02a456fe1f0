//! The tables that shape a maintenance, as they are written, and the checks on them.

use std::collections::BTreeSet;

use serde::Deserialize;
use toml::{Spanned, Value};

use super::{DrainSettings, Inventory, OsSettings, Reboot, Selector, file::Text};
use crate::model::{
    InputError, Role, Version,
    consent::Consent,
    labels::{self, PodRules, Selectors},
    source::Source,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Drain {
    delete_emptydir_data: Option<Spanned<Value>>,
    evict_unmanaged: Option<Spanned<Value>>,
    leave: Option<Spanned<Value>>,
    wait_for: Option<Spanned<Value>>,
    patience: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Os {
    update: bool,
    reboot: Option<Reboot>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Runtime {
    containerd: Option<Spanned<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Notify {
    command: Text,
}

impl Drain {
    pub fn parse(&self, source: &Source) -> Result<DrainSettings, InputError> {
        Ok(DrainSettings {
            delete_emptydir_data: consent(source, &self.delete_emptydir_data)?,
            evict_unmanaged: consent(source, &self.evict_unmanaged)?,
            pods: PodRules { leave: selectors(source, &self.leave)?, wait_for: selectors(source, &self.wait_for)? },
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
        match written.get_ref().as_str().map(str::parse) {
            Some(Ok(version)) => Ok(Some(version)),
            _ => Err(source.mistake(
                written.span(),
                format!("{} is not a version of containerd", written.get_ref()),
                "give all three numbers, in quotes, as in \"2.1.9\"",
            )),
        }
    }
}

impl Notify {
    pub fn parse(&self, source: &Source) -> Result<Option<String>, InputError> {
        self.command.as_ref().map(|command| source.command(command, "write it like \"./tell-the-team\"")).transpose()
    }
}

/// One text, or a list of them.
fn texts<'a>(source: &Source, written: &'a Spanned<Value>) -> Result<Vec<&'a str>, InputError> {
    let values = written.get_ref().as_array().map_or(std::slice::from_ref(written.get_ref()), Vec::as_slice);
    let texts: Option<Vec<&str>> = values.iter().map(Value::as_str).collect();
    texts.ok_or_else(|| source.mistake(written.span(), "this is neither text nor a list of texts", "put it in quotes"))
}

fn consent(source: &Source, written: &Option<Spanned<Value>>) -> Result<Consent, InputError> {
    let Some(written) = written else { return Ok(Consent::default()) };
    if let Some(all) = written.get_ref().as_bool() {
        return Ok(if all { Consent::All } else { Consent::default() });
    }
    let hint = "list workloads as NAMESPACE/NAME, like [\"shop/cache\"], or write true for all of them";
    let names = texts(source, written).map_err(|error| error.hint(hint))?;
    let is_name = |part: &str| {
        !part.is_empty() && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
    };
    let is_workload = |name: &str| name.split_once('/').is_some_and(|(space, name)| is_name(space) && is_name(name));
    match names.iter().find(|name| !is_workload(name.trim())) {
        Some(name) => Err(source.mistake(written.span(), format!("{name:?} does not name a workload"), hint)),
        None => Ok(Consent::Workloads(names.into_iter().map(|name| name.trim().to_owned()).collect())),
    }
}

fn selectors(source: &Source, written: &Option<Spanned<Value>>) -> Result<Selectors, InputError> {
    let Some(written) = written else { return Ok(Selectors::default()) };
    let parsed: Result<Vec<_>, String> = texts(source, written)?.into_iter().map(labels::parse).collect();
    let hint = "write it as for kubectl's -l, like \"app=nightly\" or \"tier in (a, b)\"; a list gives several";
    parsed.map(Selectors).map_err(|why| source.mistake(written.span(), why, hint))
}

pub fn canaries(
    source: &Source,
    written: &Spanned<Value>,
    inventory: &Inventory,
) -> Result<BTreeSet<String>, InputError> {
    let error = |why: String| source.mistake(written.span(), why, "name workers, as for --limit");
    let selector: Selector = texts(source, written)?.join(",").parse().map_err(error)?;
    let chosen = selector.resolve_choice(inventory).map_err(error)?;
    match inventory.hosts.iter().find(|host| host.role != Role::Worker && chosen.contains(&host.name)) {
        Some(host) => Err(error(format!("{} is not a worker, so it cannot be a canary", host.name))),
        None => Ok(chosen),
    }
}
