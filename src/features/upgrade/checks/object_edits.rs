//! Edits to the objects that kubeadm writes in the API.

use super::Review;
use crate::{
    action::Goal,
    features::upgrade::releases::RELEASES,
    model::{Severity, text},
};

pub fn check(review: &mut Review) {
    let needs = review.needs();
    let writers =
        review.hosts_with(|action| matches!(action.goal(), Some(Goal::Kubeadm | Goal::Objects | Goal::Addons)));
    if !writers.iter().any(|(host, _)| host.is_control_plane()) {
        return;
    }
    // An earlier hop may pass over a patch that is meant for the last.
    for known in RELEASES.patch_target.iter().filter(|_| needs.hop.next.is_none()) {
        if needs.hop.bundle.patches.have_target(&known.name) && needs.hop.target < Some(known.since) {
            let message = format!("kubeadm ignores a patch for {} before {}", known.name, known.since.minor_release());
            review.about(&known.name).block(
                None,
                message,
                "take the patch out, and edit the object itself, which upkeel keeps",
            );
        }
    }
    if let Some(Err(why)) = needs.survey.inspection.as_ref().and_then(|inspection| inspection.objects.as_ref()) {
        let message = format!("kubeadm's objects could not be compared with the cluster's: {why}");
        let fix = "try again; allowing this lets kubeadm reset any edit to CoreDNS, kube-proxy and its RBAC objects";
        return review.about("unknown").report(Severity::Unknown, None, message, fix);
    }
    for merge in &needs.objects.all {
        let name = merge.name();
        if let (Some((running, next)), Some(addon)) = (merge.other_image, merge.object.phase.addon()) {
            let message = format!("{name} runs {running}, and the upgrade would give it {next}");
            let fix = format!(
                "set the image's repository in kubeadm-config, or add \"addon/{addon}\" to kubeadm.skip_phases and \
                 upgrade it yourself; allowing this takes kubeadm's image"
            );
            review.about(addon).block(None, message, fix);
        }
        if merge.edits.is_empty() {
            continue;
        }
        let message = match merge.is_removed() {
            true => format!("kubeadm would bring back {name}, which has been removed"),
            false => format!("kubeadm would undo edits to {name}: {}", text::list(&merge.edits, 30)),
        };
        let fix = match (needs.objects.is_withheld(merge), merge.is_removed()) {
            (true, true) => "upkeel keeps kubeadm from that, and it stays away",
            (true, false) => "upkeel keeps kubeadm from it, and makes only the new release's changes in it",
            (false, _) => {
                "kubeadm cannot be kept from it, so upkeel undoes that straight after `kubeadm upgrade apply`"
            }
        };
        review.handle(None, message, fix);
        if !merge.conflicts.is_empty() {
            let message =
                format!("the new release changes what was edited in {name}: {}", text::list(&merge.conflicts, 30));
            review.warn(None, message, "your values stay; compare them with the new release's");
        }
    }
}
