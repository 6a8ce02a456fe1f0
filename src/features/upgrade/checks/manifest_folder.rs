//! What in the manifests folder would defeat kubeadm's swap.

use serde_json::Value;

use super::Review;
use crate::{facts::COMPONENTS, model::Json};

const FOLDER: &str = "/etc/kubernetes/manifests";

pub fn files(review: &mut Review) {
    let needs = review.needs();
    for (host, inspection) in
        review.inspected().into_iter().filter(|(host, _)| host.is_control_plane() && needs.kubeadm(host))
    {
        for file in &inspection.manifest_files {
            let name = file.pod.text("/metadata/name").unwrap_or_default();
            if name != "etcd" && !COMPONENTS.contains(&name) {
                continue;
            }
            if file.name != format!("{name}.yaml") {
                let message = format!(
                    "{FOLDER}/{} also defines the pod {name}, and the kubelet may go on running that one",
                    file.name
                );
                review.block(host, message, "move it out of the folder");
            } else if !file.replaceable {
                let message = format!("{FOLDER}/{} is a link, is immutable or is in a read-only folder", file.name);
                review.block(host, message, "make it an ordinary, writable file");
            }
        }
        let watched = inspection
            .kubelet_flag("--pod-manifest-path")
            .or(inspection.kubelet_config.get("staticPodPath").and_then(Value::as_str));
        if let Some(watched) = watched.filter(|path| path.trim_end_matches('/') != FOLDER) {
            let message = format!("its kubelet watches {watched}, and kubeadm writes to {FOLDER}");
            let fix = "set staticPodPath to kubeadm's folder";
            review.block(host, message, fix);
        }
    }
}

pub fn defaults(review: &mut Review) {
    let needs = review.needs();
    for host in needs.survey.inspection.iter().flat_map(|inspection| inspection.hosts.keys()) {
        for file in needs.rewrites(host) {
            let message = format!(
                "{} spells out default values, so kubeadm could wait five minutes for a restart that never comes",
                file.name
            );
            review.handle(host, message, "upkeel removes those fields first, which does not change the pod");
        }
    }
}
