//! What the new containerd and the hosts' package managers have said.

use super::{UpkeepDue, facts::RuntimeSwap};
use crate::{
    inventory::Reboot,
    model::{Answer, Severity, text},
    plan::Review,
};

/// The names of the three checks here.
pub const NAMES: [&str; 3] = ["containerd", "containerd-settings", "os"];

fn swaps<'a>(due: &UpkeepDue<'a>) -> impl Iterator<Item = (&'a String, &'a Answer<RuntimeSwap>)> + use<'a> {
    due.facts.into_iter().flat_map(|upkeep| &upkeep.runtime)
}

pub fn supply<F>(review: &mut Review<F>, due: &UpkeepDue) {
    let state = review.state;
    let Some(wanted) = state.options.inventory.containerd.map(|version| version.number()) else { return };
    for (host, _) in state.selected_nodes().filter(|(_, facts)| facts.runs_crio()) {
        review.warn(host, "it runs CRI-O, so [runtime] does nothing here", "upgrade CRI-O in a hook");
    }
    for (host, swap) in swaps(due) {
        let swap = match swap {
            Ok(swap) => swap,
            Err(why) => {
                let fix = "see docs/upkeep.md for what a bundle's runtime/ folder takes";
                review.block(host, format!("containerd {wanted} cannot be installed: {why}"), fix);
                continue;
            }
        };
        let present = state.survey.host(host).and_then(|facts| facts.containerd).map_or("?".into(), |own| own.number());
        let source = if swap.supply.is_from_the_repository() { "its repository" } else { "the bundle" };
        let runc = swap.runc.map(|runc| format!(", with runc {}", runc.number())).unwrap_or_default();
        let mut fix = String::from("upkeel puts the old one back if the Node does not return");
        if swap.setup.manager.is_some() && !swap.supply.by_packages {
            fix.push_str(". The package stays, unused: the new programs go in /usr/local, with a drop-in for the unit");
        }
        review.handle(host, format!("containerd goes from {present} to {wanted}, from {source}{runc}"), fix);
    }
}

pub fn settings<F>(review: &mut Review<F>, due: &UpkeepDue) {
    for (host, swap) in swaps(due) {
        let Ok(swap) = swap else { continue };
        let file = &swap.setup.file;
        for (name, fault) in &swap.faults {
            let fix = format!("change {file} so that both versions read it alike, and restart containerd");
            review.about(name).block(host, format!("the new containerd was tried, and {fault}"), fix);
        }
        if let Some((_, settings)) = &swap.rewritten {
            let message = format!("the new containerd has other defaults than {}", text::list(settings, 5));
            review.handle(host, message, format!("upkeel writes that into {file}"));
        }
        if swap.is_untried {
            let message = "containerd cannot be started in a sandbox here, so only its settings have been compared";
            review.warn(host, message, "the first host will show whether it starts");
        }
    }
}

pub fn os<F>(review: &mut Review<F>, due: &UpkeepDue) {
    let state = review.state;
    for (host, _) in state.selected_nodes() {
        let updates = match due.os_updates(host) {
            None => continue,
            Some(Ok(updates)) => updates,
            Some(Err(why)) => {
                review.block(host, format!("its updates are not known: {why}"), "mend the host's package sources");
                continue;
            }
        };
        if due.os_packages(host) && !updates.packages.is_empty() {
            let count = text::count(updates.packages.len(), "package");
            let message = format!("its OS has updates for {count}: {}", text::list(&updates.packages, 12));
            let fix = "upkeel installs them in its drain, and holds Kubernetes' packages and containerd";
            review.handle(host, message, fix);
        }
        if let Some(why) = &updates.reboot {
            let (severity, fix) = match state.options.inventory.os.reboot {
                Reboot::Never => (Severity::Warning, "set reboot = \"if-needed\" under [os], or reboot it yourself"),
                Reboot::IfNeeded | Reboot::Always => (Severity::Handled, "upkeel reboots it in its drain"),
            };
            review.report(severity, host, format!("it needs a reboot, as {why}"), fix);
        }
    }
}
