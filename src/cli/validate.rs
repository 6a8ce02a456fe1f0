//! Mistakes that show only when the inventory, the playbook and the flags are seen together.

use std::collections::BTreeMap;

use crate::{
    action::{Completion, built_in_names, specs},
    features::{etcd, probe, rollback, trial, upgrade, upkeep},
    inventory::Inventory,
    model::{Allowance, InputError, REHEARSAL, text},
    plan::{Check, Options},
    playbook::Playbook,
    run::Operation,
};

pub fn validate<O: Operation>(operation: &O, options: &Options) -> Result<(), InputError> {
    if let Some(playbook) = operation.playbook() {
        check_playbook(playbook, &options.inventory)?;
    }
    check_timeouts(&options.inventory, operation.playbook())?;
    let steps = step_names(operation.playbook());
    if let Some(name) = options.timeouts.keys().find(|name| !steps.contains(&name.as_str())) {
        let error = InputError::new(format!("--timeout: there is no step named `{name}`"));
        return Err(error.hint(text::suggest(name, steps)));
    }
    let mut known = known_checks();
    known.extend(described(operation.checks()));
    for given in options.allow.0.iter().filter(|given| given.is_for_kubeadm()) {
        let letters = |name: &str| name.to_lowercase().replace(['-', '_'], "");
        if let Some(own) = known.keys().find(|own| strsim::levenshtein(&letters(own), &letters(&given.check)) <= 1) {
            let error = InputError::new(format!("--allow: `{}` is not one of kubeadm's checks", given.check));
            return Err(error.hint(format!("upkeel's own are in lower case; did you mean `{own}`?")));
        }
        if given.what.is_some() {
            return Err(InputError::new("--allow: kubeadm's checks can only be allowed whole")
                .hint(format!("write --allow {}", given.check)));
        }
    }
    for Allowance { check, .. } in options.allow.0.iter().filter(|given| !given.is_for_kubeadm()) {
        let hint = match known.get(check.as_str()) {
            Some(true) => continue,
            Some(false) => "it guards against breaking the cluster; follow the fix that `upkeel plan` gives".into(),
            None => text::suggest(check, known.iter().filter(|(_, may_allow)| **may_allow).map(|(name, _)| *name)),
        };
        return Err(InputError::new(format!("--allow: `{check}` is not a check that can be overridden")).hint(hint));
    }
    Ok(())
}

pub fn check_playbook(playbook: &Playbook, inventory: &Inventory) -> Result<(), InputError> {
    let steps = playbook.stages.iter().flat_map(|stage| &stage.steps).chain(playbook.closing_steps());
    for hosts in playbook.stages.iter().map(|stage| &stage.hosts).chain(steps.filter_map(|step| step.only.as_ref())) {
        if let Err(why) = hosts.selector.resolve(inventory) {
            let error = InputError { place: hosts.place.clone(), ..InputError::new(why) };
            return Err(error.hint("name hosts as the inventory does"));
        }
    }
    let is_upkeeps = |name: &String| upkeep::STEPS.iter().any(|spec| spec.name == name);
    let upgrades = playbook.steps().any(|step| step.action.is(&specs::KUBELET));
    match playbook.steps().find(|step| upgrades && inventory.has_upkeep() && is_upkeeps(&step.name)) {
        Some(step) => {
            let message =
                format!("the playbook has a step `{}`, and so has the inventory's [os] or [runtime]", step.name);
            Err(InputError::new(message).hint("give the playbook's step another name"))
        }
        None => Ok(()),
    }
}

/// The checks whose names every command takes, so that one set of flags serves an upgrade and its way back.
/// Each says whether it can be allowed.
pub fn known_checks() -> BTreeMap<&'static str, bool> {
    let mut known = described(upgrade::checks::all());
    known.extend(described(trial::checks::all()));
    // These two are steps, whose findings come while the run goes on.
    known.extend([(REHEARSAL, true), (probe::SPEC.name, true), (trial::controllers::CHECK, true)]);
    known.extend(described(rollback::Rollback { restore_etcd: true, to: None }.checks()));
    known.extend(described(etcd::Restore { snapshot: None }.checks()));
    known
}

fn described<F>(checks: Vec<Check<F>>) -> BTreeMap<&'static str, bool> {
    checks.into_iter().map(|check| (check.name, check.may_allow)).collect()
}

pub fn check_timeouts(inventory: &Inventory, playbook: Option<&Playbook>) -> Result<(), InputError> {
    let steps = step_names(playbook);
    match inventory.timeouts.iter().find(|(name, _)| !steps.contains(&name.as_str())) {
        Some((name, (_, line))) => {
            Err(InputError::line(&inventory.path, *line, format!("there is no step named `{name}`"))
                .hint(text::suggest(name, steps)))
        }
        None => Ok(()),
    }
}

fn step_names(playbook: Option<&Playbook>) -> Vec<&str> {
    let own = playbook
        .iter()
        .flat_map(|playbook| playbook.steps().chain(playbook.closing_steps().map(|step| &step.planned)))
        .filter(|step| step.action.spec().completion == Completion::Journal);
    built_in_names().map(|name| -> &str { name }).chain(own.map(|step| step.name.as_str())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_check() {
        for (name, may_allow) in known_checks() {
            let is_its_row = |row: &&str| row.split('|').nth(1).is_some_and(|cell| cell.contains(&format!("`{name}`")));
            let row = include_str!("../../docs/checks.md").lines().find(is_its_row);
            assert_eq!(row.map(|row| row.ends_with("| yes |")), Some(may_allow), "{name}");
        }
    }
}
