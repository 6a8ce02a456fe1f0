//! Disruption budgets.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Budget {
    pub name: String,
    /// It allows no eviction even with all its pods healthy.
    pub never_allows: bool,
    pub allowed: i32,
    /// It allows an eviction once it has one more healthy pod than it expects.
    #[serde(default)]
    pub allows_with_a_spare: bool,
    /// The running pods that it covers and that a drain would evict, with their Nodes.
    pub pods: Vec<(String, String)>,
    #[serde(default)]
    pub manager: Option<BudgetManager>,
}

/// The operator that writes a budget, and changes it as a drain proceeds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BudgetManager {
    pub operator: String,
    /// When or how it lifts the budget.
    pub lifted: String,
    /// What the admin can do, if the budget is a single instance's and so is never lifted.
    pub single_instance: Option<String>,
}
