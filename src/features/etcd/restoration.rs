//! The stages that return etcd to a snapshot.

use jiff::Timestamp;

use super::{
    removed_nodes::DeleteRemovedNodes,
    steps::{Prepare, Replace, RestartKubelet, Restoration, Stop},
};
use crate::{
    action::Action,
    facts::{RestorePhase, RestorePoint},
    model::{Host, Version},
    plan::{FleetState, Pace, PlanBuilder},
    steps::Perform,
};

/// etcd's advice for a snapshot that is up to a week old.
const LEAST_BUMP: u64 = 1_000_000_000;
/// More writes than an etcd takes in a second. So a second restore of one snapshot goes past the first, too.
const BUMP_A_SECOND: u64 = 50_000;

/// The first control plane whose copy of the snapshot is intact, with its checksum and size.
pub fn source<'a>(state: &FleetState<'a>, point: &'a RestorePoint) -> Option<(&'a Host, &'a (String, u64))> {
    state.control_planes().find_map(|(host, _)| Some((host, point.backup(&host.name)?.snapshot.as_ref()?)))
}

/// The moment that the snapshot holds.
pub fn taken<'a>(state: &FleetState<'a>, point: &'a RestorePoint) -> Option<Timestamp> {
    state.survey.host(&source(state, point)?.0.name)?.backups.get(&point.name).copied()
}

/// Whether some member's data has been replaced with this snapshot's, and all the others are ready to follow.
/// Until then a restore starts over, which loses nothing. One that has no record left has finished.
pub fn is_under_way(state: &FleetState, point: &RestorePoint) -> bool {
    let records: Vec<_> = state.control_planes().filter_map(|(_, facts)| facts.restoring.as_ref()).collect();
    records.iter().any(|record| record.phase >= RestorePhase::Replacing)
        && records.iter().all(|record| {
            record.phase >= RestorePhase::Stopped && record.backup == point.name && record.work == state.work
        })
}

/// `reverts` gives the hop for a control plane that is to start again from its backed-up manifests.
pub fn add_stages(builder: &mut PlanBuilder, point: &RestorePoint, reverts: impl Fn(&Host) -> Option<Version>) {
    let state = builder.state;
    let under_way = is_under_way(state, point);
    let members = || state.control_planes().filter(|_| !under_way);
    let common = common_ground(state, point);
    let prepare = members().filter_map(|(host, facts)| {
        let own = point
            .backup(&host.name)
            .filter(|_| reverts(host).is_some())
            .map_or(&facts.manifests, |backup| &backup.manifests);
        let from = Restoration { image: own.get("etcd")?.image.clone(), ..common.clone()? };
        Some((host, vec![Prepare(from).action()]))
    });
    let unreplaced = state.control_planes().filter(|(_, facts)| {
        !under_way || facts.restoring.as_ref().is_some_and(|record| record.phase < RestorePhase::Done)
    });
    let replace = unreplaced.map(|(host, _)| {
        let credentials = point.credentials(&host.name).into_iter().cloned().collect();
        (host, vec![Replace { backup: point.name.clone(), hop: reverts(host), credentials }.action()])
    });
    // Restarting a kubelet drops its memory of the objects that are gone, and has it post its Node's status.
    let workers = state.selected_nodes().filter(|(host, _)| !host.is_control_plane());
    builder.stage("prepare", Pace::Bounded, prepare);
    builder.stage("stop", Pace::AllMembersDown, members().map(|(host, _)| (host, vec![Stop.action()])));
    builder.stage("restore", Pace::AllMembersUp, replace);
    let back = state.control_planes().map(|(host, _)| (host, vec![Action::Health, Action::Ready]));
    builder.stage("control-planes", Pace::Bounded, back);
    let restarts = workers.map(|(host, _)| (host, vec![RestartKubelet.action(), Action::Ready]));
    builder.stage("kubelets", Pace::Bounded, restarts);
    let deletion = state.control_planes().next().zip(DeleteRemovedNodes::of(state));
    builder.stage("removed-nodes", Pace::Serial, deletion.map(|((host, _), step)| (host, vec![step.action()])));
}

/// What must be the same for every member.
fn common_ground<'a>(state: &FleetState<'a>, point: &'a RestorePoint) -> Option<Restoration> {
    let (holder, (sha256, size)) = source(state, point)?;
    let members = state.control_planes().filter_map(|(_, facts)| facts.member());
    let peers = members.flat_map(|member| member.peer_urls.split(',').map(|url| format!("{}={url}", member.name)));
    let age = point.now.duration_since(taken(state, point)?).as_secs().try_into().unwrap_or(0);
    Some(Restoration {
        backup: point.name.clone(),
        source: holder.name.clone(),
        sha256: sha256.clone(),
        size: *size,
        members: peers.collect::<Vec<_>>().join(","),
        bump: LEAST_BUMP + BUMP_A_SECOND.saturating_mul(age),
        ..Restoration::default()
    })
}
