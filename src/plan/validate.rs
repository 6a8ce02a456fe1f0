//! Mistakes that show only when the inventory, the playbook and the flags are seen together.

use super::{Request, checks};
use crate::{
    inventory::Inventory,
    model::{Action, InputError, text},
    playbook::Playbook,
};

/// kubeadm's checks are capitalised, and ours are not.
pub(super) fn is_kubeadms(check: &str) -> bool {
    check.starts_with(|c: char| c.is_ascii_uppercase())
}

pub fn validate(request: &Request) -> Result<(), InputError> {
    for stage in &request.playbook.stages {
        for hosts in stage.steps.iter().filter_map(|step| step.only.as_ref()).chain([&stage.hosts]) {
            let error = |why| {
                InputError { place: hosts.place.clone(), ..InputError::new(why) }
                    .hint("name hosts as the inventory does")
            };
            hosts.selector.resolve(&request.inventory).map_err(error)?;
        }
    }
    check_timeouts(&request.inventory, Some(&request.playbook))?;
    let steps = step_names(Some(&request.playbook));
    if let Some(name) = request.timeouts.keys().find(|name| !steps.contains(&name.as_str())) {
        return Err(
            InputError::new(format!("--timeout: there is no step named `{name}`")).hint(text::suggest(name, steps))
        );
    }
    for name in request.allow.iter().filter(|name| !is_kubeadms(name)) {
        let hint = match checks::ALL.iter().find(|check| check.name == name) {
            Some(check) if check.may_allow => continue,
            Some(_) => "it guards against breaking the cluster; follow the fix that `upkeel plan` gives".into(),
            None => text::suggest(name, checks::ALL.iter().filter(|check| check.may_allow).map(|check| check.name)),
        };
        return Err(InputError::new(format!("--allow: `{name}` is not a check that can be overridden")).hint(hint));
    }
    Ok(())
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
    let own = playbook.iter().flat_map(|playbook| playbook.steps()).filter(|step| step.action.is_custom());
    Action::built_in_names().map(|name| -> &str { name }).chain(own.map(|step| step.name.as_str())).collect()
}
