//! Whether the last hop can be undone, and what that costs.

use super::{Intent, steps, undo::Undo};
use crate::{
    action::Action,
    facts::{COMPONENTS, Emulation, RestorePoint, StaticPod},
    features::etcd,
    model::{Json, Next, Program, Severity, text},
    plan::{Review, checks as shared},
};

const AGAIN: &str = "upgrade to a release that works instead; docs/rollback.md says what a rollback needs";

fn etcd_is_external(review: &Review<Intent>) -> bool {
    review.state.control_planes().all(|(_, facts)| !facts.manifests.contains_key("etcd"))
}

pub fn check(review: &mut Review<Intent>) {
    let state = review.state;
    let Some(undo) = Undo::new(review.state) else {
        if state.control_planes().next().is_some() {
            let message = "no control plane has the backup of an upgrade by upkeel";
            review.then(Next::Unknown).block(None, message, AGAIN);
        }
        return;
    };
    for (host, _) in state.selected_nodes() {
        if let Some(Err(why)) = undo.point.hosts.get(&host.name) {
            review.then(Next::Unknown).block(host, format!("what it kept cannot be read: {why}"), AGAIN);
        }
    }
    programs(review, &undo);
    if undo.is_whole() {
        control_plane(review, &undo);
        skew(review, &undo);
    } else if !review.plan.steps().any(|(_, step)| step.action.is(&steps::KUBELET) || step.action == Action::Uncordon) {
        for host in undo.silent_hosts().filter(|host| host.is_control_plane()) {
            let message =
                "it does not answer, and the control planes go back only together, so nothing would be undone";
            let fix = format!("bring it back; {}", shared::if_gone_for_good(review.state.options, &host.name));
            review.then(Next::Unknown).block(host, message, fix);
        }
    }
}

fn programs(review: &mut Review<Intent>, undo: &Undo) {
    let state = review.state;
    for (host, facts) in state.selected_nodes().filter(|(host, _)| undo.programs_are_due(host)) {
        let Some(kept) = undo.point.kept(&host.name) else { continue };
        for program in Program::ALL
            .into_iter()
            .filter(|program| *program == Program::Kubelet || kept.programs.contains_key(program))
        {
            let name = program.name();
            let packaged = facts.manager(program).is_some();
            match kept.version(program) {
                None => review.then(Next::Unknown).block(
                    host,
                    format!("the {name} that it kept is missing or does not run"),
                    AGAIN,
                ),
                Some(old) if packaged && !kept.packages.contains(&program) && facts.installed(program) != Some(old) => {
                    let message = format!("it has no copy of the {name} {old} package");
                    let fix = "drain it and install that by hand first";
                    review.block(host, message, fix);
                }
                Some(_) => {}
            }
        }
        if let (Err(why), true) = (&state.survey.cluster, undo.kubelet_is_due(host) && state.nodes().count() > 1) {
            let fix = "bring an API server back first; `upkeel etcd restore` does that if etcd's data is why";
            review.block(host, format!("its kubelet must go back, and it cannot be drained: {why}"), fix);
        }
    }
}

fn control_plane(review: &mut Review<Intent>, undo: &Undo) {
    let state = review.state;
    let point = undo.point;
    for (host, facts) in state.control_planes() {
        let backup = point.backup(&host.name);
        let manifests = backup.map_or(&facts.manifests, |backup| &backup.manifests);
        let versions = COMPONENTS.map(|name| manifests.get(name).and_then(|pod| pod.version()));
        let live = COMPONENTS.iter().filter_map(|name| facts.manifests.get(*name)?.version()).max();
        let is_partial = facts.manifests.keys().any(|name| !manifests.contains_key(name));
        if is_partial || versions.iter().any(|version| version.is_none_or(|version| version >= undo.hop)) {
            let message = format!("it has no whole backup of its control plane from before {}", undo.hop);
            review.then(Next::Unknown).block(host, message, AGAIN);
        } else if let Some(live) = live.filter(|live| *live > undo.hop) {
            let message = format!("it has been taken on to {live} since upkeel's last hop, to {}", undo.hop);
            review.then(Next::Unknown).block(host, message, AGAIN);
        } else if backup.is_some_and(|backup| backup.authorities.is_disjoint(&facts.authorities)) {
            let message = format!("its backup {} is of a cluster with another CA", point.name);
            review.then(Next::Unknown).block(host, message, AGAIN);
        }
    }
}

/// For a rollback that keeps etcd's data.
pub fn data_can_be_kept(review: &mut Review<Intent>) {
    let state = review.state;
    let Some(undo) = Undo::new(state).filter(Undo::is_whole) else { return };
    let point = undo.point;
    match undo.needs_restore().filter(|_| !etcd_is_external(review)) {
        Some(why) => {
            let fix = format!("pass --restore-etcd; {}", etcd::checks::loss(state, point));
            let message = format!("etcd's data cannot be kept: {why}");
            review.then(Next::With("--restore-etcd")).block(None, message, fix);
        }
        None if !point.altered.is_empty() && !undo.recorded_objects().is_empty() => {
            let message = format!("{} has been edited since the upgrade began", text::list(&point.altered, 6));
            let fix =
                "the edits are kept, and only the version goes back there; see that the old release understands them";
            review.warn(None, message, fix);
        }
        None => {}
    }
}

/// For a rollback that can keep etcd's data only because the hop is on trial.
pub fn emulation(review: &mut Review<Intent>) {
    let undo = Undo::new(review.state).filter(|undo| undo.is_whole() && undo.needs_restore().is_none());
    match undo.and_then(|undo| undo.emulation()) {
        Some(Emulation::Unbroken) => {
            let message = "no API server has run without the emulation";
            review.handle(None, message, "upkeel ends the trial, and keeps etcd's data");
        }
        Some(Emulation::Doubtful(why)) => {
            let fix = "pass --restore-etcd; allow this only if you know that every start had --emulated-version";
            let message = format!("etcd's data may not be fit to keep: {why}");
            review.then(Next::With("--restore-etcd")).block(None, message, fix);
        }
        Some(Emulation::Ended(_)) | None => {}
    }
}

/// No kubelet may be left a minor release ahead of the API servers.
fn skew(review: &mut Review<Intent>, undo: &Undo) {
    let state = review.state;
    let Some(old) = undo.point.version() else { return };
    let hosts = state.nodes().filter_map(|(host, facts)| {
        let kept = undo.point.kept(&host.name).filter(|_| state.is_selected(host));
        Some((&host.name, kept.map_or(facts.installed(Program::Kubelet), |kept| kept.version(Program::Kubelet))?))
    });
    let others = state.unclaimed_nodes().into_iter().filter_map(|(name, node)| Some((name, node.kubelet?)));
    let ahead: Vec<&String> =
        hosts.chain(others).filter(|(_, version)| version.minors_ahead_of(old) > 0).map(|(name, _)| name).collect();
    if !ahead.is_empty() {
        let message = format!("the kubelet of {} would stay a minor release ahead of {old}", text::list(ahead, 10));
        let fix = "include it if upkeel upgraded it; otherwise downgrade it by hand, or remove its Node";
        review.block(None, message, fix);
    }
}

pub fn edits(review: &mut Review<Intent>) {
    let Some(undo) = Undo::new(review.state) else { return };
    for (host, _) in review.state.selected_nodes() {
        let reverted = |path: &&String| match path.starts_with("/etc/kubernetes/manifests/") {
            true => {
                undo.is_whole()
                    && undo.control_plane_is_due(host)
                    && (undo.reverts_etcd(host) || !path.ends_with("/etcd.yaml"))
            }
            false => true,
        };
        let edited: Vec<&String> =
            undo.point.records(&host.name).iter().flat_map(|records| &records.edited).filter(reverted).collect();
        if !edited.is_empty() {
            let fix =
                format!("make the same edit to its copy under /var/lib/upkeel/*/{}, and allow this", undo.point.name);
            let message =
                format!("{} has been edited since kubeadm wrote it, and the edit would be lost", text::list(edited, 5));
            review.block(host, message, fix);
        }
    }
}

pub fn images(review: &mut Review<Intent>) {
    let Some(undo) = Undo::new(review.state).filter(Undo::is_whole) else { return };
    let addons =
        undo.recorded_objects().iter().filter_map(|object| object.text("/spec/template/spec/containers/0/image"));
    for (host, facts) in review.state.nodes().filter(|(_, facts)| facts.images.is_some()) {
        let lacks = |image: &&str| !facts.has_image_named(image) && !facts.image_service_may_find(image);
        // The rollback gives an image that the backup recorded its name back.
        let is_recorded = |pod: &StaticPod| pod.image_id.as_ref().is_some_and(|id| facts.has_image_named(id));
        let backup = undo.point.backup(&host.name).filter(|_| undo.control_plane_is_due(host));
        let pods = backup.iter().flat_map(|backup| backup.manifests.values());
        let own: Vec<&str> = pods.filter(|pod| !is_recorded(pod)).map(|pod| &*pod.image).filter(lacks).collect();
        let shared: Vec<&str> = addons.clone().filter(lacks).collect();
        let fix = "import it, unless the host can pull it";
        for (severity, images) in [(Severity::Blocker, own), (Severity::Warning, shared)] {
            if !images.is_empty() {
                review.report(severity, host, format!("it does not have {}", text::list(images, 4)), fix);
            }
        }
    }
}

pub fn external_etcd(review: &mut Review<Intent>) {
    let due = review.plan.steps().any(|(_, step)| step.action.is(&steps::CONTROL_PLANE));
    if let Some(why) =
        Undo::new(review.state).filter(|_| due && etcd_is_external(review)).and_then(|undo| undo.needs_restore())
    {
        let fix = "allow this, and restore the backup's etcd.db with etcd's own tools straight afterwards";
        review.about("restore").block(None, format!("etcd is external, so upkeel cannot restore it, and {why}"), fix);
    }
}

/// The backup whose snapshot the plan restores.
fn restored<'a>(review: &Review<'a, Intent>) -> Option<&'a RestorePoint> {
    let restores = review.plan.steps().any(|(_, step)| step.action.is(&etcd::steps::STOP));
    review.state.survey.restore_point.as_ref().filter(|_| restores)
}

pub fn snapshot(review: &mut Review<Intent>) {
    if let Some(point) = restored(review) {
        etcd::checks::restorable(review, point);
    }
}

pub fn snapshot_fit(review: &mut Review<Intent>) {
    if let Some(point) = restored(review) {
        etcd::checks::fit(review, point, false);
    }
}
