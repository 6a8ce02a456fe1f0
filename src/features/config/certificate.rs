//! The names in the API server's certificate.

use std::{collections::BTreeSet, net::IpAddr};

use serde_json::Value;

use crate::{facts::Certificate, model::Json};

/// A certificate that is to be made afresh.
#[derive(Clone, Debug)]
pub struct Reissue {
    pub added: BTreeSet<String>,
    pub removed: BTreeSet<String>,
    /// The ClusterConfiguration from which kubeadm makes it.
    pub configuration: Value,
    /// This kubeadm cannot make it last as long as the present one.
    pub ends_sooner: bool,
}

fn spelled(name: &str) -> String {
    name.parse::<IpAddr>().map_or_else(|_| name.to_lowercase(), |address| address.to_string())
}

fn names_in(configuration: &Value) -> BTreeSet<String> {
    configuration.items("/apiServer/certSANs").iter().filter_map(Value::as_str).map(spelled).collect()
}

/// A name that was put in by hand stays, and so do those `in_use`. `None` if the names are right.
pub fn reissue(
    live: &Certificate,
    now: i64,
    earlier: &[&Value],
    wanted: &Value,
    in_use: &BTreeSet<String>,
) -> Option<Reissue> {
    let has: BTreeSet<String> = live.names.iter().map(|name| spelled(name)).collect();
    let listed = names_in(wanted);
    let added = &listed - &has;
    let mut removed: BTreeSet<String> = earlier.iter().copied().flat_map(names_in).collect();
    removed.retain(|name| has.contains(name) && !listed.contains(name) && !in_use.contains(name));
    if added.is_empty() && removed.is_empty() {
        return None;
    }
    let mut configuration = wanted.clone();
    let mut patch = serde_json::json!({"apiServer": {"certSANs": &(&has - &removed) | &added}});
    let is_long_lived = live.would_be_shortened(now, wanted);
    let has_a_period = wanted.text("/apiVersion") != Some("kubeadm.k8s.io/v1beta3");
    if is_long_lived && has_a_period {
        patch["certificateValidityPeriod"] = format!("{}s", live.not_after.saturating_sub(now)).into();
    }
    json_patch::merge(&mut configuration, &patch);
    Some(Reissue { added, removed, configuration, ends_sooner: is_long_lived && !has_a_period })
}
