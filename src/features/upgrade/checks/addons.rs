//! Addons that kubeadm would bring back, or could not upgrade.

use super::Review;
use crate::{
    action::Goal,
    model::{Version, split_image},
};

fn runs_kubeadm_on_a_control_plane(review: &Review) -> bool {
    review.hosts_with(|action| action.goal() == Some(Goal::Kubeadm)).iter().any(|(host, _)| host.is_control_plane())
}

pub fn removed(review: &mut Review) {
    let needs = review.needs();
    let skipped = &needs.kubeadm_options().skip_phases;
    if !runs_kubeadm_on_a_control_plane(review) {
        return;
    }
    let can_skip = needs.hop.target.is_some_and(|target| target.at_least(1, 32));
    if can_skip || needs.objects.holds_addons {
        for name in needs.removed_addons() {
            let fix = format!(
                "upkeel skips it on every control plane. To make that last, add \"addon/{name}\" to kubeadm.skip_phases"
            );
            review.handle(None, format!("{name} is not in the cluster, and kubeadm would install it"), fix);
        }
    }
    if can_skip {
        return;
    }
    // Before 1.32 `upgrade apply` has no phases, but it leaves alone an addon whose ConfigMap is gone.
    let Some(settings) = review.settings() else { return };
    for phase in skipped {
        let left_alone = match phase.strip_prefix("addon") {
            Some(_) if needs.objects.holds_addons => true,
            Some(name) => !settings.addon_configmaps.iter().any(|present| name.is_empty() || name.ends_with(present)),
            None => false,
        };
        if !left_alone {
            let fix = "for an addon, delete its ConfigMap in kube-system too";
            review.about(phase).block(None, format!("before 1.32, `kubeadm upgrade apply` cannot skip {phase}"), fix);
        }
    }
}

pub fn coredns(review: &mut Review) {
    let needs = review.needs();
    let Some(cluster) = needs.cluster().filter(|_| runs_kubeadm_on_a_control_plane(review)) else { return };
    let managed = needs.manages_addon("coredns");
    preflight(review, managed);
    let Some((_, tag)) = cluster.addons.get("coredns").filter(|_| managed).map(|image| split_image(image)) else {
        return;
    };
    let listed = needs.survey.images().iter().map(|image| split_image(image));
    let next = listed.filter(|(name, _)| *name == "coredns").find_map(|(_, tag)| Version::find(tag));
    let why = match tag.parse::<Version>() {
        Err(_) => "is not a version that kubeadm can migrate a Corefile from".to_owned(),
        Ok(running) => match next.filter(|next| *next < running) {
            Some(next) => format!("is newer than the {next} that kubeadm would install"),
            None => return,
        },
    };
    let fix = "add \"addon/coredns\" to kubeadm.skip_phases, and upgrade CoreDNS yourself";
    review.about("tag").block(None, format!("CoreDNS's tag {tag:?} {why}"), fix);
}

/// kubeadm runs its CoreDNS checks even when it is to leave CoreDNS alone.
fn preflight(review: &mut Review, managed: bool) {
    let needs = review.needs();
    let inventory = &needs.options.inventory.kubeadm;
    let allowed = needs.options.allow.0.iter().map(|given| &given.check);
    let ignored: Vec<&String> = inventory.ignore_preflight_errors.iter().chain(allowed).collect();
    for (check, said) in needs.survey.inspection.iter().flat_map(|inspection| &inspection.coredns_refusals) {
        if ignored.iter().any(|name| name.eq_ignore_ascii_case(check) || name.eq_ignore_ascii_case("all")) {
            continue;
        }
        let message = format!("kubeadm's check {check} fails: {said}");
        if managed {
            let fix =
                "make sure that the new CoreDNS takes your Corefile, or add \"addon/coredns\" to kubeadm.skip_phases";
            review.about("preflight").block(None, message, fix);
        } else {
            review.handle(None, message, "the upgrade leaves CoreDNS alone, so upkeel has it ignored");
        }
    }
}
