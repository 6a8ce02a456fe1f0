//! The facts in `operators.toml`, and which objects they are about.

use std::{collections::BTreeMap, sync::LazyLock};

use k8s_openapi::{api::policy::v1::PodDisruptionBudget, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::Value;
use wildmatch::WildMatch;

use crate::cluster::{pods, raw::api_path, trimmed::Pod};

type Labels = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    operator: Vec<Operator>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Operator {
    pub name: String,
    #[serde(default)]
    data_pods: Vec<DataPods>,
    #[serde(default)]
    budget: Vec<BudgetRule>,
    workload: Option<Workload>,
    pub health: Option<Health>,
}

/// Pods that serve the data on their Node, and so do not move.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DataPods {
    labels: Labels,
    #[serde(default)]
    pub returns_to_its_node: bool,
}

/// Budgets that the operator holds at zero, and lifts when that is safe.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BudgetRule {
    name: String,
    owner: Option<Owner>,
    #[serde(default)]
    selects: Labels,
    /// Ends the sentence "OPERATOR lifts it ...".
    pub lifted: String,
    /// The advice for a workload of one replica, whose budget is then never lifted.
    pub if_single: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Owner {
    api_version: String,
    kind: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resource {
    api_version: String,
    kind: String,
    plural: String,
}

/// A kind of object that controls pods itself, as a StatefulSet does.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workload {
    pub resource: Resource,
    /// Where it says how many pods it wants.
    pub replicas: String,
    /// Its pods' emptyDir volumes that hold no data.
    pub scratch_volumes: Vec<String>,
}

/// The objects that say whether the operator's storage is healthy.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Health {
    pub noun: String,
    pub resource: Resource,
    #[serde(default)]
    pub states: Vec<State>,
    pub report: Option<Report>,
    #[serde(default)]
    pub hindrance: Vec<Hindrance>,
}

/// Values by path, all of which an object must have.
#[derive(Deserialize)]
pub struct Condition(BTreeMap<String, Value>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct State {
    pub when: Condition,
    pub says: String,
    #[serde(default)]
    pub at_risk: bool,
}

/// A verdict with named checks behind it, which the operator writes from time to time.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Report {
    pub verdict: String,
    pub healthy: String,
    /// A map from each failing check's name to an object with its `message`.
    pub checks: String,
    pub time: String,
    pub at_risk: Patterns,
    pub ignored: Patterns,
}

/// A healthy object for whose sake the operator may keep a budget for ever.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hindrance {
    pub when: Condition,
    pub says: String,
    pub fix: String,
}

#[derive(Deserialize)]
pub struct Patterns(Vec<String>);

#[expect(clippy::expect_used, reason = "the file is part of the program, and every test of a survey reads it")]
pub static OPERATORS: LazyLock<Vec<Operator>> =
    LazyLock::new(|| toml::from_str::<File>(include_str!("operators.toml")).expect("operators.toml is valid").operator);

impl Condition {
    pub fn fits(&self, object: &Value) -> bool {
        self.0.iter().all(|(path, value)| object.pointer(path) == Some(value))
    }
}

impl Patterns {
    pub fn include(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| WildMatch::new(pattern).matches(name))
    }
}

impl Resource {
    pub fn path(&self, namespace: Option<&str>) -> String {
        let within = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
        format!("{}{within}/{}", api_path(&self.api_version), self.plural)
    }
}

fn has_all(labels: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(key, value)| labels.get(key) == Some(value))
}

impl BudgetRule {
    fn fits(&self, budget: &PodDisruptionBudget) -> bool {
        let selected = budget.spec.as_ref().and_then(|spec| spec.selector.as_ref()?.match_labels.as_ref());
        let is_owned_by = |wanted: &Owner| {
            let mut owners = budget.owner_references().iter();
            owners.any(|owner| owner.api_version == wanted.api_version && owner.kind == wanted.kind)
        };
        WildMatch::new(&self.name).matches(&budget.name_any())
            && has_all(selected.unwrap_or(&Labels::new()), &self.selects)
            && self.owner.as_ref().is_none_or(is_owned_by)
    }
}

/// The operator that manages this budget.
pub fn of_budget(budget: &PodDisruptionBudget) -> Option<(&'static Operator, &'static BudgetRule)> {
    OPERATORS.iter().find_map(|operator| Some((operator, operator.budget.iter().find(|rule| rule.fits(budget))?)))
}

/// The operator whose data this pod serves.
pub fn of_data_pod(pod: &Pod) -> Option<(&'static Operator, &'static DataPods)> {
    let fits = |kind: &&DataPods| has_all(pod.labels(), &kind.labels);
    OPERATORS.iter().find_map(|operator| Some((operator, operator.data_pods.iter().find(fits)?)))
}

pub fn workload(owner: &OwnerReference) -> Option<&'static Workload> {
    let mut known = OPERATORS.iter().filter_map(|operator| operator.workload.as_ref());
    known.find(|known| known.resource.api_version == owner.api_version && known.resource.kind == owner.kind)
}

/// Whether the pod's operator keeps nothing of worth in this emptyDir.
pub fn is_scratch(pod: &Pod, volume: &str) -> bool {
    pods::controller(pod)
        .and_then(workload)
        .is_some_and(|known| known.scratch_volumes.iter().any(|name| name == volume))
}
