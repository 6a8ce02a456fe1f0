//! Flags and feature gates that the target no longer takes.

use super::Review;
use crate::{
    facts::{command, flag_name},
    features::upgrade::{edits::Key, releases::RELEASES},
    model::{Json, image_version},
};

pub fn check(review: &mut Review) {
    let needs = review.needs();
    let (Some(inspection), Some(target)) = (needs.survey.inspection.as_ref(), needs.hop.target) else { return };
    for host in inspection.renderings.keys() {
        let edits = needs.edits(host);
        for (component, _, next) in needs.replaced_manifests(host) {
            let carried =
                edits.get(component).into_iter().flat_map(|edits| &edits.carried).filter(|edit| edit.value.is_some());
            let carried =
                carried.filter_map(|edit| if let Key::Flag(name) = &edit.key { Some(name.as_str()) } else { None });
            let Some(version) = next.text("/spec/containers/0/image").and_then(image_version) else {
                continue;
            };
            for flag in command(next).iter().map(|word| flag_name(word)).chain(carried) {
                if RELEASES.removed_flag.iter().any(|removed| removed.covers(component, flag, version)) {
                    let fix = "remove it from kubeadm-config, your patches and the manifest";
                    let message = format!("{component} {version} no longer has the flag {flag}");
                    review.about(flag.trim_start_matches('-')).block(host, message, fix);
                }
                if RELEASES.added_flag.iter().any(|added| added.names(component, flag) && version < added.since) {
                    let message =
                        format!("{component} {version} does not have the flag {flag}, which it would be given");
                    let fix =
                        "if kubeadm-config or a patch pins its image, remove the pin; otherwise remove the flag there";
                    review.about(flag.trim_start_matches('-')).block(host, message, fix);
                }
            }
        }
    }
    let proxy_mode = inspection.settings.as_ref().ok().and_then(|settings| settings.proxy.text("/mode"));
    if proxy_mode == Some("ipvs") && target >= RELEASES.ipvs_deprecated {
        let message = format!("kube-proxy runs in ipvs mode, which is deprecated from {}", RELEASES.ipvs_deprecated);
        review.warn(None, message, "it still works; plan a move to mode: nftables");
    }
    let refusals = match &inspection.refusals {
        Ok(refusals) => refusals,
        Err(why) => {
            return review
                .about("unknown")
                .unknown(None, format!("the new kubelet could not be asked about its flags: {why}"));
        }
    };
    for (host, inspection) in review.inspected().into_iter().filter(|(host, _)| needs.kubelet(host)) {
        for (name, file) in inspection.kubelet_flags.iter().map(|(flag, file)| (flag_name(flag), file)) {
            let stripped = file.ends_with("kubeadm-flags.env")
                && RELEASES.stripped_flag.iter().any(|flag| flag.covers("kubelet", name, target));
            if refusals.contains_key(&format!("{name}=")) && !stripped {
                let message = format!("the kubelet of {target} no longer has {name}, which {file} gives it");
                let fix = "remove the flag from that file";
                review.about(name.trim_start_matches('-')).block(host, message, fix);
            }
        }
    }
    for (gate, host, place) in inspection.feature_gates() {
        if let Some(why) = refusals.get(&gate) {
            let name = gate.split('=').nth(1).unwrap_or_default();
            let message = format!("{target} refuses a gate in {place}: {why}");
            review.about(name).block(host, message, "remove the gate there");
        }
    }
}
