//! What pods request and what Nodes have, as the scheduler counts it.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Container, Node, Pod},
    apimachinery::pkg::api::resource::Quantity,
};

use crate::model::Resources;

fn number(Quantity(text): &Quantity) -> f64 {
    const UNITS: [&str; 6] = ["k", "M", "G", "T", "P", "E"];
    let (digits, suffix) = text.split_at(text.trim_end_matches(|c: char| c.is_ascii_alphabetic()).len());
    let power =
        |unit: &str| UNITS.iter().position(|known| known.eq_ignore_ascii_case(unit)).map_or(0, |at| at as i32 + 1);
    let scale = match suffix {
        "m" => 1e-3,
        "u" => 1e-6,
        "n" => 1e-9,
        _ => suffix.strip_suffix('i').map_or(1000f64.powi(power(suffix)), |unit| 1024f64.powi(power(unit))),
    };
    digits.parse::<f64>().unwrap_or(0.0) * scale
}

fn resources(amounts: Option<&BTreeMap<String, Quantity>>) -> Resources {
    let amount = |name: &str, scale: f64| {
        amounts.and_then(|all| all.get(name)).map_or(0, |own| (number(own) * scale).round() as i64)
    };
    Resources { millicores: amount("cpu", 1000.0), bytes: amount("memory", 1.0), pods: amount("pods", 1.0) }
}

pub fn allocatable(node: &Node) -> Resources {
    resources(node.status.as_ref().and_then(|status| status.allocatable.as_ref()))
}

/// Containers and sidecars add up. An init container runs alone, so only the largest can matter.
pub fn requested(pod: &Pod) -> Resources {
    let Some(spec) = &pod.spec else { return Resources::default() };
    let own = |container: &Container| resources(container.resources.as_ref().and_then(|all| all.requests.as_ref()));
    let (sidecars, first): (Vec<_>, Vec<_>) =
        spec.init_containers.iter().flatten().partition(|one| one.restart_policy.is_some());
    let running = spec.containers.iter().chain(sidecars).map(own).fold(Resources::default(), |sum, one| sum + one);
    let most = first.into_iter().map(own).fold(running, |most, one| most.each(one, i64::max));
    Resources { pods: 1, ..most + resources(spec.overhead.as_ref()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_in_every_notation() {
        for (text, expected) in [
            ("250m", 0.25),
            ("2", 2.0),
            ("1.5Gi", 1610612736.0),
            ("3Ki", 3072.0),
            ("5M", 5e6),
            ("12e3", 12e3),
            ("x", 0.0),
        ] {
            assert_eq!(number(&Quantity(text.into())), expected, "{text}");
        }
    }
}
