//! DaemonSets, static pods and addons that are not ready before a host's turn has come.

use crate::{
    action::{Action, Mark},
    plan::Review,
};

pub fn check<F>(review: &mut Review<F>) {
    let state = review.state;
    for (host, _) in review.hosts_with(|action| *action == Action::Ready) {
        let excused = review.plan.excused(&host.name);
        let now = state.unready_now(host);
        for name in &now.daemons {
            let message = format!("the DaemonSet {name} is not ready here");
            report(review, Some(&host.name), name, excused.daemons.contains(name), message);
        }
        for name in &now.static_pods {
            let message = format!("the static pod {name} is not ready");
            report(review, Some(&host.name), name, excused.static_pods.contains(name), message);
        }
        let (Some(note), Some(node)) = (review.plan.notes.get(&host.name), state.survey.node(&host.name)) else {
            continue;
        };
        for name in note.expected.static_pods.iter().filter(|name| !node.static_pods.contains_key(*name)) {
            report(review, Some(&host.name), name, false, format!("the static pod {name} is gone"));
        }
    }
    let judges = review.hosts_with(|action| action.has(Mark::AwaitsAddons));
    // The addons are waited for from the first control plane only.
    if let Some((host, _)) = judges.first().filter(|(host, _)| state.options.inventory.is_master0(host)) {
        let excused = &review.plan.excused(&host.name).addons;
        for name in state.unready_now(host).addons {
            report(review, None, &name, excused.contains(&name), format!("the addon {name} is not ready"));
        }
    }
}

fn report<F>(review: &mut Review<F>, host: Option<&str>, name: &str, excused: bool, message: String) {
    let (message, fix) = if excused {
        (format!("{message} already"), "repair it when you can; upkeel does not wait for it".into())
    } else {
        let fix = format!("repair it, or upkeel will wait for it; --allow daemons={name} goes on without it");
        (format!("{message}, and this work may be why"), fix)
    };
    review.warn(host, message, fix);
}
