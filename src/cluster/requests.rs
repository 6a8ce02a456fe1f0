//! What pods request and what Nodes have, as the scheduler counts it.

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1::Node, apimachinery::pkg::api::resource::Quantity};
use kube_quantity::ParsedQuantity;

use super::trimmed::{Container, Pod};
use crate::model::{Answer, Parts, Resources};

fn number(quantity: &Quantity) -> Option<f64> {
    ParsedQuantity::try_from(quantity).ok()?.to_bytes_f64()
}

fn resources(amounts: Option<&BTreeMap<String, Quantity>>) -> Answer<Resources> {
    let amount = |name: &str, scale: f64| -> Answer<i64> {
        let Some(quantity) = amounts.and_then(|all| all.get(name)) else { return Ok(0) };
        let number = number(quantity).ok_or_else(|| format!("{name} {:?}", quantity.0))?;
        Ok((number * scale).round() as i64)
    };
    Ok(Resources { millicores: amount("cpu", 1000.0)?, bytes: amount("memory", 1.0)?, pods: amount("pods", 1.0)? })
}

/// The error is the amount that cannot be read, such as `cpu "lots"`.
pub fn allocatable(node: &Node) -> Answer<Resources> {
    resources(node.status.as_ref().and_then(|status| status.allocatable.as_ref()))
}

/// A Node's devices, huge pages and CSI drivers. Resources under `kubernetes.io` are not devices, and may change by the minute.
pub fn parts(node: &Node) -> Parts {
    let is_a_part =
        |name: &str| name.starts_with("hugepages-") || (name.contains('/') && !name.contains("kubernetes.io/"));
    let offered = node.status.iter().flat_map(|status| status.allocatable.iter().flatten());
    let amounts = offered.filter_map(|(name, amount)| Some((name.clone(), number(amount)? as u64)));
    let drivers = node.metadata.annotations.as_ref().and_then(|all| all.get("csi.volume.kubernetes.io/nodeid"));
    let drivers: Option<BTreeMap<String, String>> = drivers.and_then(|text| serde_json::from_str(text).ok());
    Parts {
        resources: amounts.filter(|(name, amount)| is_a_part(name) && *amount > 0).collect(),
        csi_drivers: drivers.unwrap_or_default().into_keys().collect(),
        ..Parts::default()
    }
}

/// Containers and sidecars add up. An init container runs alone, so only the largest can matter. What the
/// pod requests as a whole takes the place of all that.
///
/// The error is as for `allocatable`.
pub fn requested(pod: &Pod) -> Answer<Resources> {
    let Some(spec) = &pod.spec else { return Ok(Resources::default()) };
    let own = |container: &Container| resources(container.resources.as_ref().and_then(|all| all.requests.as_ref()));
    let mut running = Resources::default();
    let mut starting = Resources::default();
    for container in &spec.containers {
        running = running + own(container)?;
    }
    for container in spec.init_containers.iter().flatten() {
        if container.restart_policy.as_deref() == Some("Always") {
            running = running + own(container)?;
        } else {
            starting = starting.each(own(container)?, i64::max);
        }
    }
    let whole = resources(spec.resources.as_ref().and_then(|all| all.requests.as_ref()))?;
    let requested = running.each(starting, i64::max).each(whole, |parts, whole| if whole > 0 { whole } else { parts });
    Ok(Resources { pods: 1, ..requested + resources(spec.overhead.as_ref())? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_in_every_notation() {
        let cases = [("250m", 0.25), ("2", 2.0), ("1.5Gi", 1610612736.0), ("3Ki", 3072.0), ("5M", 5e6), ("12e3", 12e3)];
        for (text, expected) in cases {
            assert_eq!(number(&Quantity(text.into())), Some(expected), "{text}");
        }
    }

    #[test]
    fn a_pods_own_request_wins_and_only_what_always_restarts_is_a_sidecar() {
        let asking = |cpu, restart| serde_json::json!({"restartPolicy": restart, "resources": {"requests": {"cpu": cpu, "memory": "1"}}});
        let mut pod = serde_json::json!({"spec": {"containers": [asking("2", "Never")],
"initContainers": [asking("1", "Always"), asking("1", "OnFailure")]}});
        let counted = |pod: &serde_json::Value| requested(&serde_json::from_value(pod.clone()).unwrap()).unwrap();
        assert_eq!(counted(&pod), Resources { millicores: 3000, bytes: 2, pods: 1 });
        pod["spec"]["resources"] = serde_json::json!({"requests": {"cpu": "8"}});
        assert_eq!(counted(&pod), Resources { millicores: 8000, bytes: 2, pods: 1 });
    }

    #[test]
    fn nonsense_is_not_zero() {
        for text in ["", "x", "1.2.3", "5 Gi", "5GB", "NaN", "1e999"] {
            assert_eq!(number(&Quantity(text.into())), None, "{text}");
        }
    }
}
