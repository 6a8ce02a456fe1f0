//! Helm releases and add-ons that are not made for the target.

use super::Review;
use crate::{
    model::Range,
    plan::{HELM_RELEASE, add_ons},
};

pub fn charts(review: &mut Review) {
    let state = review.state;
    let software = state.survey.inspection.as_ref().and_then(|inspection| inspection.software.as_ref());
    let software = match software {
        Some(Ok(software)) => software,
        Some(Err(why)) => return review.unknown(None, format!("Helm's releases could not be read: {why}")),
        None => return,
    };
    let Some(target) = review.facts.target else { return };
    // A trial leaves this as it is, while the API servers give the new version.
    let present = state.cluster().and_then(|cluster| cluster.configured);
    for (release, chart) in &software.charts {
        let range = match chart {
            Ok(chart) if chart.kube_version.is_empty() => continue,
            Ok(chart) => chart.kube_version.parse::<Range>(),
            Err(why) => Err(why.clone()),
        };
        match range {
            Ok(range) if range.contains(target) => {}
            Ok(range) if present.is_some_and(|present| !range.contains(present)) => {
                let message =
                    format!("the Helm release {release} needs Kubernetes {}, which this cluster is not", range.text);
                review.warn(None, message, "Helm refuses this chart already; upgrade the release to a newer chart");
            }
            Ok(range) => {
                let message = format!(
                    "the Helm release {release} needs Kubernetes {}, so at {target} Helm would refuse to deploy its chart again",
                    range.text
                );
                review.about(release).block(
                    None,
                    message,
                    "first upgrade the release to a chart that takes both versions",
                );
            }
            Err(why) => {
                let message = format!("the kubeVersion of the Helm release {release} is not known: {why}");
                review.about(release).block(
                    None,
                    message,
                    "see for yourself that the chart takes the target, and allow this",
                );
            }
        }
    }
}

pub fn supported(review: &mut Review) {
    let Some(target) = review.facts.target else { return };
    for row in add_ons(review.state, target).iter().filter(|row| row.kind != HELM_RELEASE) {
        if let (Some(range), Some(false)) = (&row.kubernetes, row.fits) {
            let message =
                format!("{} {} supports Kubernetes {range}, and not {}", row.name, row.version, target.minor_release());
            review.warn(None, message, "upgrade it first, to a release that supports both versions");
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{
        features::upgrade::tests::Request,
        inventory::Inventory,
        model::source::Source,
        plan::{Options, Plan},
    };

    /// The recorded lab's plan, from 1.32.3 to 1.33.4.
    fn plan(software: Value) -> Plan {
        let mut survey: Value = serde_json::from_str(include_str!("lab-survey.json")).unwrap();
        survey["inspection"]["software"] = software;
        let hosts = "control_planes = ['master[0:2]']\nworkers = ['worker[0:2]']";
        let request = Request::new(Options::new(Inventory::parse(&Source::new("lab.toml", hosts)).unwrap()));
        request.plan(&serde_json::from_value(survey).unwrap())
    }

    /// Whether each finding of the check blocks.
    fn blocks(plan: &Plan, check: &str) -> Vec<bool> {
        plan.findings.iter().filter(|found| found.check == check).map(|found| found.blocks).collect()
    }

    #[test]
    fn a_chart_blocks_if_the_upgrade_takes_the_cluster_out_of_its_range_or_that_is_not_known() {
        let of = |chart: Value| blocks(&plan(json!({"Ok": {"charts": [["a/b", chart]], "images": []}})), "charts");
        let needing = |range: &str| of(json!({"Ok": {"kubeVersion": range}}));
        assert_eq!([needing(""), needing(">=1.20.0-0")], [[false; 0]; 2]);
        assert_eq!([needing("<1.33.0-0"), needing("<1.30"), needing("soon")], [[true], [false], [true]]);
        assert_eq!(of(json!({"Err": "damaged"})), [true]);
        assert_eq!(blocks(&plan(json!({"Err": "no answer"})), "charts"), [true]);
    }

    #[test]
    fn add_ons_are_listed_and_one_that_does_not_support_the_target_is_a_warning() {
        let images =
            ["r.example/istio/pilot:1.22.3-distroless", "quay.io/cilium/cilium:v1.18.2", "calico/node@sha256:0"];
        let plan = plan(json!({"Ok": {"charts": [], "images": images}}));
        assert_eq!(blocks(&plan, "support"), [false]);
        let rows = Vec::from_iter(plan.brief.iter().flat_map(|brief| &brief.add_ons).map(|row| (&*row.name, row.fits)));
        assert_eq!(rows, [("Calico", None), ("Cilium", Some(true)), ("Istio", Some(false))]);
        assert!(crate::report::markdown::render("", "", &plan).contains("| Calico | network | unknown | unknown |"));
    }
}
