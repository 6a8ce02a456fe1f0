//! The Helm releases and add-ons of a cluster, and whether each fits a version of Kubernetes.

use std::collections::BTreeSet;

use jiff::civil::Date;
use serde::Serialize;

use super::FleetState;
use crate::model::{Range, Version, image_version, split_image};

pub const HELM_RELEASE: &str = "Helm release";

#[derive(Clone, Debug, Serialize)]
pub struct AddOn {
    /// A Helm release's is `namespace/name`.
    pub name: String,
    pub kind: String,
    pub version: String,
    /// The versions of Kubernetes that it is for, if that is known.
    pub kubernetes: Option<String>,
    /// Whether the version in question is among them, if that is known.
    pub fits: Option<bool>,
    pub end_of_life: Option<Date>,
}

/// The add-ons, and then the Helm releases.
pub fn add_ons(state: &FleetState, kubernetes: Version) -> Vec<AddOn> {
    let inspection = state.survey.inspection.as_ref();
    let Some(Ok(software)) = inspection.and_then(|inspection| inspection.software.as_ref()) else { return vec![] };
    let mut rows = Vec::new();
    let mut listed = BTreeSet::new();
    for image in &software.images {
        let Some((name, known)) = state.options.inventory.support.add_on_of(image) else { continue };
        let tag = split_image(image).1;
        let range = image_version(image).and_then(|own| known.kubernetes.get(&Version { patch: 0, ..own }));
        if listed.insert((name, tag)) {
            rows.push(AddOn {
                name: name.clone(),
                kind: known.kind.clone().unwrap_or("add-on".into()),
                version: if tag.is_empty() { "unknown".into() } else { tag.into() },
                kubernetes: range.map(|range| range.text.clone()),
                fits: range.map(|range| range.contains(kubernetes)),
                end_of_life: known.end_of_life,
            });
        }
    }
    rows.sort_by_key(|row| row.name.to_lowercase());
    for (name, chart) in &software.charts {
        let chart = chart.as_ref().ok();
        let range = chart.map(|chart| &chart.kube_version).filter(|range| !range.is_empty());
        rows.push(AddOn {
            name: name.clone(),
            kind: HELM_RELEASE.into(),
            version: chart.map_or("unknown".into(), |chart| format!("{}-{}", chart.name, chart.version)),
            kubernetes: range.cloned(),
            fits: range.and_then(|range| range.parse::<Range>().ok()).map(|range| range.contains(kubernetes)),
            end_of_life: None,
        });
    }
    rows
}
