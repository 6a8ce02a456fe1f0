//! Whether a snapshot is whole, is this cluster's and can be restored.

use std::time::Duration;

use super::restoration;
use crate::{
    facts::{Reissued, RestorePoint},
    model::{Next, Severity, clock, text},
    plan::{FleetState, Review, checks},
};

const MOST_NAMES: usize = 30;

/// What a restore gives up.
pub fn loss(state: &FleetState, point: &RestorePoint) -> String {
    let Some(taken) = restoration::taken(state, point) else {
        return "every change since the backup is lost".into();
    };
    let age = point.now.duration_since(taken).try_into().unwrap_or(Duration::ZERO);
    let newer = match point.since.as_ref().map(|since| &since.created) {
        Some(created) if !created.is_empty() => format!(", and with it {}", text::list(created, MOST_NAMES)),
        _ => String::new(),
    };
    format!("the cluster returns to {taken}, {} ago. Every change since is lost{newer}", clock::show(age))
}

/// The rest of it, after the objects that `loss` names.
fn further_losses<F>(review: &mut Review<F>, point: &RestorePoint) {
    let mut warn = |message: String| review.warn(None, message, "save what you need of them first");
    let Some(since) = &point.since else {
        return warn("the API cannot say which objects have been written since the snapshot".into());
    };
    let lists = [
        ("these custom resources are lost", &since.custom_created),
        ("the changes to these custom resources are lost", &since.custom_changed),
        ("the changes to these objects are lost", &since.changed),
        ("objects of these kinds could not be compared with the snapshot", &since.unreadable),
    ];
    for (what, names) in lists.into_iter().filter(|(_, names)| !names.is_empty()) {
        warn(format!("{what}: {}", text::list(names, MOST_NAMES)));
    }
    if since.routine > 0 {
        let objects = text::count(since.routine, "more object");
        let message =
            format!("the restore undoes what was written to the status of {objects}, or by Kubernetes itself");
        review.handle(None, message, "their controllers write most of that again");
    }
}

/// A new kubeadm may renew a certificate for another user or group, and bind that in RBAC which the snapshot lacks.
fn credentials<F>(review: &mut Review<F>, point: &RestorePoint) {
    for (host, backup) in point.backups() {
        for Reissued { files, before, now, ends } in &backup.reissued {
            let files = text::list(files, 2);
            let message =
                format!("the certificate of {files} is for {now}, and the snapshot's RBAC was written for {before}");
            if *ends > point.now {
                review.handle(host, message, format!("upkeel puts back the backup's, which ends at {ends}"));
            } else {
                let fix =
                    "the backup's has expired, so allow this, and renew it with the older kubeadm straight afterwards";
                review.about("certificates").block(host, message, fix);
            }
        }
    }
}

/// Whether the snapshot can be restored. One that is half restored has been judged already.
pub fn restorable<F>(review: &mut Review<F>, point: &RestorePoint) {
    if !restoration::is_under_way(review.state, point) {
        members(review);
        copies(review, point);
    }
}

fn members<F>(review: &mut Review<F>) {
    let state = review.state;
    for host in state.options.inventory.control_planes().filter(|host| !state.is_selected(host)) {
        let message = "a restore replaces every member's data, and it is left out";
        let fix = format!("include it; {}", checks::if_gone_for_good(state.options, &host.name));
        review.then(Next::Unknown).block(host, message, fix);
    }
    for (host, facts) in state.control_planes() {
        if facts.member().is_none() {
            let message = "it has no etcd manifest as kubeadm writes it, with one data folder on the host";
            review.block(host, message, "restore the backup's etcd.db with etcd's own tools");
        } else if facts.running_kubelet.is_none() || facts.images.is_none() {
            let message = "its kubelet or its container runtime is not running";
            let fix = "start it, since it must start etcd again";
            review.block(host, message, fix);
        }
    }
    let strangers =
        state.unclaimed_nodes().into_iter().filter(|(_, node)| node.ready && node.components.contains_key("etcd"));
    for (name, _) in strangers {
        let message = format!("the Node {name} runs an etcd member too, and would go on with the present data");
        review.block(None, message, "add it to control_planes");
    }
}

fn copies<F>(review: &mut Review<F>, point: &RestorePoint) {
    let state = review.state;
    let names =
        text::list(state.survey.backups().into_iter().rev().map(|(name, taken)| format!("{name} ({taken})")), 8);
    let another = format!("`upkeel etcd restore --snapshot NAME` chooses among {names}");
    let source = restoration::source(state, point);
    let severity = if source.is_some() { Severity::Warning } else { Severity::Blocker };
    let fix = source.map_or(another.clone(), |(host, _)| format!("the copy on {} is intact, and is used", host.name));
    for (host, _) in state.control_planes() {
        match point.hosts.get(&host.name) {
            Some(Err(why)) => review.report(severity, host, format!("{} cannot be read: {why}", point.name), &fix),
            _ if point.backup(&host.name).is_some_and(|backup| backup.damaged) => {
                let message = format!("the snapshot in {} is damaged: it does not match its checksum", point.name);
                review.report(severity, host, message, &fix);
            }
            _ => {}
        }
    }
    let Some((backup, facts)) =
        source.and_then(|(host, _)| Some((point.backup(&host.name)?, state.survey.host(&host.name)?)))
    else {
        let message = format!("no control plane has an intact snapshot in {}", point.name);
        return review.then(Next::Unknown).block(None, message, another);
    };
    let oldest = state.control_planes().filter_map(|(_, facts)| facts.manifests.get("kube-apiserver")?.acts_as()).min();
    if backup.authorities.is_disjoint(&facts.authorities) {
        review.then(Next::Unknown).block(None, format!("{} is of a cluster with another CA", point.name), another);
    } else if let (Some(then), Some(now)) = (point.version(), oldest)
        && then.minors_ahead_of(now) > 0
    {
        let message = format!("{} was written by {then}, and {now} may be unable to read it", point.name);
        review.then(Next::Unknown).block(None, message, another);
    } else {
        let fix = "go on only if that is what you want; the data that is replaced is kept on each control plane";
        review.warn(None, loss(state, point), fix);
        further_losses(review, point);
    }
}

/// `own_manifests` says that the control planes start again as they are now, and not as the backup has them.
pub fn fit<F>(review: &mut Review<F>, point: &RestorePoint, own_manifests: bool) {
    let state = review.state;
    if restoration::is_under_way(state, point) {
        return;
    }
    let Some((host, backup)) =
        restoration::source(state, point).and_then(|(host, _)| Some((host, point.backup(&host.name)?)))
    else {
        return;
    };
    let live = state.survey.host(&host.name).and_then(|facts| facts.manifests.get("kube-apiserver"));
    if let Some(keys) = backup.manifests.get("kube-apiserver").and_then(|pod| pod.encryption.as_ref())
        && (backup.changed.contains(keys)
            || (own_manifests && live.is_some_and(|pod| pod.encryption.as_ref() != Some(keys))))
    {
        let fix = format!("give every API server the keys in {}/files{keys} too, and allow this", point.name);
        let message =
            format!("the snapshot's Secrets are encrypted with keys from {keys}, which has changed or is not in use");
        review.about("keys").block(host, message, fix);
    }
    if let (Some(then), Some(now)) = (point.version(), live.and_then(|pod| pod.acts_as()))
        && own_manifests
        && now.minors_ahead_of(then) > 0
    {
        let fix = format!("use `upkeel rollback --restore-etcd`; or allow this, and then upgrade to {now} again");
        let inventory = state.options.inventory.path.display().to_string();
        let rollback = Next::Instead(vec!["rollback".into(), "--restore-etcd".into(), "-i".into(), inventory]);
        let message = format!("{} is of {then}, and the control plane is at {now}", point.name);
        review.about("version").then(rollback).block(None, message, fix);
    }
    credentials(review, point);
    if backup.objects.is_empty() {
        let message = format!("{} was taken while the API was down, so it may hold the fault too", point.name);
        review.warn(None, message, "--snapshot NAME chooses another; `upkeel status` lists them");
    }
}
