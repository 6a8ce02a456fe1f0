//! What a drain would lose, and the inventory's settings that are meant to protect pods from it.

use std::collections::BTreeMap;

use crate::{
    action::{Action, Mark},
    model::{Severity, consent::lasting_name, text},
    plan::Review,
};

pub fn check<F>(review: &mut Review<F>) {
    let settings = &review.state.options.inventory.drain;
    for (host, _) in review.hosts_with(|action| *action == Action::Drain) {
        let Some(node) = review.state.survey.node(&host.name) else { continue };
        let kinds = [
            (
                &node.with_emptydir,
                &settings.delete_emptydir_data,
                "would lose its emptyDir data",
                "delete_emptydir_data",
            ),
            (&node.unmanaged, &settings.evict_unmanaged, "has no controller to replace it", "evict_unmanaged"),
        ];
        for (pods, consent, loss, setting) in kinds {
            let mut by_workload = BTreeMap::<&String, Vec<&String>>::new();
            for pod in pods {
                by_workload.entry(node.workload_of.get(pod).unwrap_or(pod)).or_default().push(pod);
            }
            for (workload, pods) in by_workload {
                let message = format!("{} {loss}", text::list(pods, 20));
                if consent.covers(workload) {
                    let fix = format!("it is evicted, as drain.{setting} consents");
                    review.warn(host, message, fix);
                } else {
                    let name = lasting_name(workload);
                    let fix = format!("move or delete the pod, or consent with {setting} = [\"{name}\"] under [drain]");
                    review.about(name).block(host, message, fix);
                }
            }
        }
    }
}

pub fn selectors<F>(review: &mut Review<F>) {
    let Some(cluster) = review.state.cluster() else { return };
    if review.hosts_with(|action| *action == Action::Drain || action.has(Mark::Reboots)).is_empty() {
        return;
    }
    for idle in &cluster.idle_selectors {
        let message = format!("drain.{} has \"{}\", which matches no pod", idle.setting, idle.text);
        let (severity, fix) = if idle.is_a_name {
            (Severity::Blocker, "it is read as a label's key, not as a name; select by labels, like \"app=nightly\"")
        } else {
            (Severity::Warning, "correct it, unless its pods have yet to start")
        };
        review.about(&idle.text).report(severity, None, message, fix);
    }
}
