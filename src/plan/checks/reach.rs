//! Hosts that cannot be worked on: out of reach, without a program that jobs need, or not what they are listed as.

use super::absent;
use crate::{
    model::{Role, Severity},
    plan::Review,
};

pub fn check<F>(review: &mut Review<F>) {
    let state = review.state;
    for host in &state.options.inventory.hosts {
        let Some(Err(why)) = state.survey.hosts.get(&host.name) else { continue };
        if why.check != review.check.name {
            continue;
        }
        let matters = review.plan.involved.contains(&host.name);
        if state.set_aside.out.contains(&host.name) && !matters {
            continue;
        }
        if state.survey.is_lost(&host.name) {
            absent::lost(review, host, why);
            continue;
        }
        let fix = if why.check != "ssh" {
            why.fix.clone()
        } else if host.is_control_plane() && review.plan.undoes.is_some() {
            format!("bring it back; {}", absent::if_gone_for_good(state.options, &host.name))
        } else if matters && state.options.subject.is_some() {
            why.fix.clone()
        } else if matters {
            format!("{}, or leave the host out with --exclude", why.fix)
        } else {
            format!("{}; this run goes on without it", why.fix)
        };
        review.report(if matters { Severity::Blocker } else { Severity::Warning }, host, &why.message, fix);
    }
}

pub fn tools<F>(review: &mut Review<F>) {
    for (host, facts) in review.hosts_with(|_| true) {
        for tool in ["systemctl", "systemd-run", "journalctl", "flock"] {
            if !facts.has_tool(tool) {
                review.block(host, format!("it has no {tool}"), format!("install {tool}"));
            }
        }
    }
}

pub fn identity<F>(review: &mut Review<F>) {
    let state = review.state;
    let Some((first, reference)) = state.nodes().find(|(_, facts)| !facts.authorities.is_empty()) else { return };
    for (host, facts) in state.nodes() {
        if !facts.authorities.is_empty() && facts.authorities.is_disjoint(&reference.authorities) {
            let message = format!("it belongs to another cluster than {}: they trust different CAs", first.name);
            review.block(host, message, "correct its address, or remove it from the inventory");
        }
        if host.role == Role::Worker && facts.manifests.contains_key("kube-apiserver") {
            review.block(host, "it is listed as a worker, but runs an API server", "move it to control_planes");
        }
    }
}
