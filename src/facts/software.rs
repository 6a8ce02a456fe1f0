//! What runs on the cluster.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::model::Answer;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Software {
    /// The deployed Helm releases, each with its `namespace/name`.
    pub charts: Vec<(String, Answer<Chart>)>,
    /// The images in use that belong to known add-ons.
    pub images: BTreeSet<String>,
}

/// The part of a chart's `Chart.yaml` that upkeel reads.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Chart {
    pub name: String,
    pub version: String,
    pub kube_version: String,
}
