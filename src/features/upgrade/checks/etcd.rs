//! Whether etcd can lose a member for a while, and can take the step to its next version.

use super::Review;
use crate::{
    facts::{Hazard, command},
    features::upgrade::{releases::RELEASES, steps::PATCH_ETCD},
    model::{Host, Role, Severity, Version, image_version, split_image},
};

const DEFAULT_QUOTA: u64 = 2 << 30;

pub fn check(review: &mut Review) {
    let needs = review.needs();
    let Some(inspection) = needs.survey.inspection.as_ref().filter(|i| {
        i.hosts.keys().any(|host| i.etcd.0.contains_key(host)) || (i.etcd.is_external() && !i.renderings.is_empty())
    }) else {
        return;
    };
    // A member may be restarting under an interrupted run. The gate asks again before each control plane.
    let severity = if needs.is_resumed() { Severity::Warning } else { Severity::Blocker };
    for Hazard { subject, message, fix, costs_quorum } in inspection.etcd.hazards(None) {
        let is_its_host = |host: &String| needs.survey.node_of(host).is_some_and(|(node, _)| *node == subject);
        // That host's own blocker says all that there is to say.
        if review.plan.involved.iter().any(|host| needs.survey.is_lost(host) && is_its_host(host)) {
            continue;
        }
        let mut fix = fix.to_owned();
        if costs_quorum && !needs.options.allow.names("etcd", &subject) {
            fix.push_str(&format!(
                "; without it a restart loses the quorum, so the gate waits for it unless you --allow etcd={subject}"
            ));
        }
        review.about(&subject).report(severity, None, message, fix);
    }
    if inspection.etcd.0.values().flatten().any(|member| member.members.len() == 2) && !inspection.etcd.is_external() {
        let message = "etcd has two members, so it loses its quorum while either restarts";
        review.warn(None, message, "expect the API to pause, or add a third control plane");
    }
    let listed = needs.survey.images().iter();
    let next = listed.filter(|image| split_image(image).0 == "etcd").find_map(|image| image_version(image));
    for (host, member) in inspection.etcd.0.iter().filter_map(|(host, member)| Some((host, member.as_ref().ok()?))) {
        let flags = needs
            .inspected(host)
            .and_then(|host| host.manifest("etcd"))
            .into_iter()
            .flat_map(|file| command(&file.pod));
        let quota = flags
            .filter_map(|word| word.strip_prefix("--quota-backend-bytes=")?.parse().ok())
            .find(|&quota| quota > 0)
            .unwrap_or(DEFAULT_QUOTA);
        // The quota of an external member is not known.
        if member.size / 9 >= quota / 10 && !inspection.etcd.is_external() {
            let message = format!("etcd's database is {} MiB of its quota of {} MiB", member.size >> 20, quota >> 20);
            review.about("quota").block(host, message, "compact and defragment it, or raise --quota-backend-bytes");
        }
    }
    for (host, _) in needs.selected_nodes() {
        if needs.kubeadm(host) && needs.keeps_etcd(&host.name) {
            let message = "its etcd is newer than kubeadm's own, so kubeadm leaves etcd and its manifest as they are";
            review.handle(host, message, "upkeel renews etcd's certificates, which needs no restart");
        }
        if host.role == Role::Worker && needs.is_quorum_member(host) && needs.kubelet(host) {
            review.handle(host, "this worker runs etcd too", "it goes alone, and only while etcd can spare it");
        }
    }
    if let Some(next) = next.filter(|_| !inspection.renderings.is_empty() && !inspection.etcd.is_external()) {
        for (host, _) in needs.control_planes() {
            let running = inspection.etcd.0.get(&host.name).and_then(|member| member.as_ref().ok()?.version);
            if let Some(running) = running {
                step(review, host, running, next);
            }
        }
    }
}

/// The floor holds for every member, even one that this run leaves out.
fn step(review: &mut Review, host: &Host, running: Version, next: Version) {
    let needs = review.needs();
    let is_planned = review.hosts_with(|action| action.is(&PATCH_ETCD)).iter().any(|(own, _)| own.name == host.name);
    let patch = needs.etcd_patch_of(host).filter(|_| is_planned);
    if let Some(image) = &patch {
        let message = format!("etcd is at {running}, from which the step to {next} is not safe");
        let fix = format!("upkeel first brings each member in turn to {image}, and leaves no pin behind");
        review.handle(host, message, fix);
    }
    let from = patch.as_deref().and_then(image_version).unwrap_or(running);
    let (severity, verdict, fix) = match (next.minors_ahead_of(from), RELEASES.floor_for(next)) {
        (2.., _) => {
            (Severity::Blocker, "is not safe", "bring every member to the minor release before it first".into())
        }
        (1, Some(floor)) if from < floor.floor && !needs.is_selected(host) => {
            (Severity::Blocker, "is not safe", "include every control plane, and upkeel patches etcd first".into())
        }
        (1, Some(floor)) if from < floor.floor => {
            let fix = format!(
                "add etcd:{}, or any later patch release of it, to the bundle's images/, and upkeel brings every member \
                 there first. `upkeel bundle create` includes it",
                floor.tag
            );
            (Severity::Blocker, "is not safe", fix)
        }
        (1, Some(floor)) if from < floor.advised => {
            let fix = match patch {
                Some(_) => format!(
                    "etcd advises {} or later; add that to the bundle's images/, and upkeel takes it",
                    floor.advised
                ),
                None => format!("etcd advises {} or later first", floor.advised),
            };
            (Severity::Warning, "has had faults", fix)
        }
        _ => return,
    };
    let is = if from == running { "is" } else { "will be" };
    let message = format!("etcd {is} at {from}, from which the step to {next} {verdict}");
    review.about("floor").report(severity, host, message, fix);
}
