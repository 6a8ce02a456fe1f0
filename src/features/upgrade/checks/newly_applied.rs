//! Settings that only kubeadm's ConfigMaps have, and that take effect with this upgrade.

use super::Review;
use crate::{
    features::upgrade::object_edits::is_blank,
    model::{merge::differences, text},
};

pub fn check(review: &mut Review) {
    let needs = review.needs();
    let Some(settings) = needs.survey.settings() else { return };
    for (host, _) in needs.nodes().filter(|(host, _)| needs.is_selected(host) && needs.kubeadm(host)) {
        for (component, edits) in
            needs.edits(&host.name).into_iter().filter(|(_, edits)| !edits.newly_applied.is_empty())
        {
            let message = format!(
                "kubeadm-config has settings that {component} does not run with yet: {}",
                text::list(edits.newly_applied.iter().map(ToString::to_string), 30)
            );
            let fix = "this upgrade applies them; if that is not meant, remove them from the kubeadm-config ConfigMap";
            review.warn(host, message, fix);
        }
        let Some(inspection) = needs.inspected(&host.name).filter(|host| host.reads_kubeadms_file()) else { continue };
        let mut new = Vec::new();
        for found in differences(&inspection.kubelet_config, &settings.kubelet) {
            let name = found.path.split(['.', '[']).next().unwrap_or_default();
            // A list that the node has is its own, and is kept whole.
            let is_kept = found.path.contains('[') || needs.hop.patched_kubelet_settings.contains(name);
            if let Some(value) = found.after.filter(|value| !is_blank(value) && !is_kept)
                && found.before.is_none_or(|own| own.is_null())
            {
                new.push(format!("{}: {value}", found.path));
            }
        }
        if !new.is_empty() {
            let message =
                format!("kubelet-config has settings that its kubelet does not run with yet: {}", text::list(new, 30));
            let fix = "this upgrade applies them; if that is not meant, remove them from the kubelet-config ConfigMap";
            review.warn(host, message, fix);
        }
    }
}
