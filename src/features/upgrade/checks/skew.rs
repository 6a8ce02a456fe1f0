//! Kubernetes' version skew policy. Hosts that a limit leaves out count too.

use super::Review;
use crate::{
    features::upgrade::needs::KUBELET_LAG,
    model::{Version, image_version, text},
};

const OLDEST_TARGET: (u16, u16) = (1, 29);

pub fn check(review: &mut Review) {
    let (Some(target), Some(cluster)) = (review.needs().hop.target, review.needs().cluster()) else { return };
    let mut block = |message: String, fix: String| review.block(None, message, fix);
    let mirrors =
        cluster.nodes.values().filter_map(|node| image_version(&node.components.get("kube-apiserver")?.image));
    let servers: Vec<Version> =
        cluster.api_servers.values().flatten().map(|server| server.version).chain(mirrors).collect();
    let kubelets = || cluster.nodes.iter().filter_map(|(name, node)| Some((name, node.kubelet?)));
    if !target.at_least(OLDEST_TARGET.0, OLDEST_TARGET.1) {
        block(format!("{target} is older than upkeel supports"), "upgrade to 1.28 by hand first".into());
    }
    if let Some(newest) = servers.iter().max().filter(|newest| **newest > target) {
        block(
            format!("an API server is at {newest}, so {target} would be a downgrade"),
            format!("choose {newest} or later"),
        );
    } else if let Some((name, version)) = kubelets().find(|(_, version)| *version > target) {
        block(
            format!("the kubelet of {name} is at {version}, ahead of {target}"),
            format!("choose {version} or later"),
        );
    }
    if let Some(oldest) = servers.iter().min().filter(|oldest| target.minors_ahead_of(**oldest) > 1) {
        let next = format!("{}.{}", oldest.major, u32::from(oldest.minor) + 1);
        block(
            format!("an API server is at {oldest}, and {target} would skip a minor release"),
            format!("give a --bundle for {next} too, or upgrade to that first"),
        );
    }
    let behind: Vec<String> = kubelets()
        .filter(|(_, version)| target.minors_ahead_of(*version) > KUBELET_LAG)
        .map(|(name, v)| format!("{name} ({v})"))
        .collect();
    if !behind.is_empty() {
        let message = format!(
            "the kubelet of {} would be over {KUBELET_LAG} minor releases behind {target}",
            text::list(behind, 10)
        );
        block(message, "bring it up to the control plane's present version first".into());
    }
}
