//! Flags and feature gates that the target no longer takes.

use std::collections::BTreeSet;

use super::Review;
use crate::{
    facts::{command, flag_name},
    features::upgrade::{edits::Key, gates, releases::RELEASES},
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
            let rendered = command(next);
            let words: Vec<&str> = rendered.iter().map(String::as_str).chain(carried).collect();
            for flag in words.iter().map(|word| flag_name(word)) {
                if component == "etcd" && version.at_least(3, 6) && is_given_twice(flag, &words) {
                    let message =
                        format!("etcd {version} refuses {flag} beside its replacement, which it would be given too");
                    let fix = "remove it from kubeadm-config, your patches and the manifest";
                    review.about(flag.trim_start_matches('-')).block(host, message, fix);
                }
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
    let settings = gates::settings(inspection);
    for gates::Setting { host, place, gates, .. } in &settings {
        for gate in BTreeSet::from_iter(gates) {
            if let Some(why) = refusals.get(&gates::flag(gate)) {
                let message = format!("{target} refuses a gate in {place}: {why}");
                review.about(flag_name(gate)).block(*host, message, "remove the gate there");
            }
        }
    }
    for ((host, component), set) in gates::sets(&settings) {
        if let Some(why) = refusals.get(&set.key()) {
            let message = format!("{target} refuses the gates of {component} together: {why}");
            review.about(component).block(host, message, "turn both gates on, or both off");
        }
    }
}

/// From 3.6 etcd exits if it is given an experimental flag beside the flag or the gate that has replaced it.
fn is_given_twice(flag: &str, all: &[&str]) -> bool {
    let plain = |name: &str| name.replace('-', "").to_lowercase().trim_start_matches("enable").to_owned();
    let Some(old) = flag.strip_prefix("--experimental-").map(plain) else { return false };
    let gates = all.iter().filter_map(|word| word.strip_prefix("--feature-gates=")).flat_map(|list| list.split(','));
    all.iter().copied().chain(gates).any(|word| plain(flag_name(word)) == old)
}
