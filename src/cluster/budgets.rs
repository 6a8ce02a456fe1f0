//! Reads the disruption budgets, and the pods that each covers.

use std::collections::BTreeSet;

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};
use serde_json::{Value, json};

use super::{
    Cluster, Error,
    pods::{self, Fate},
    storage::operators,
};
use crate::facts::{Budget, BudgetManager};

impl Cluster {
    /// The pods are the ones that the survey saw.
    pub async fn budgets(&self) -> Result<Vec<Budget>, Error> {
        let view = &self.view;
        let (all, pods, daemon_sets) =
            tokio::try_join!(view.budgets.current(self), view.pods.known(self), view.daemon_sets.known(self))?;
        let exemptions = self.exemptions_among(&daemon_sets);
        let mut budgets = Vec::new();
        for namespace in all.all().filter_map(ResourceExt::namespace).collect::<BTreeSet<_>>() {
            let mut running: Vec<_> = pods.in_namespace(&namespace).collect();
            running.retain(|pod| pods::is_running(pod) && pods::fate(pod, &exemptions) != Fate::Stays);
            for budget in all.in_namespace(&namespace) {
                let selector = budget.spec.as_ref().and_then(|spec| Selector::try_from(spec.selector.clone()?).ok());
                let covered = running
                    .iter()
                    .filter(|pod| selector.as_ref().is_some_and(|selector| selector.matches(pod.labels())));
                // Through JSON, because which of these counts are optional varies with the API's version.
                let status = json!(budget.status);
                let count = |key: &str| status.get(key).and_then(Value::as_i64).unwrap_or(0);
                budgets.push(Budget {
                    name: pods::full_name(budget),
                    never_allows: count("disruptionsAllowed") == 0
                        && count("desiredHealthy") >= count("expectedPods").max(1),
                    allows_with_a_spare: count("desiredHealthy") <= count("expectedPods"),
                    allowed: count("disruptionsAllowed").try_into().unwrap_or(i32::MAX),
                    pods: covered.map(|pod| (pods::full_name(*pod), pods::node_name(pod).to_owned())).collect(),
                    manager: self.budget_manager(budget, &namespace).await?,
                });
            }
        }
        Ok(budgets)
    }

    async fn budget_manager(
        &self,
        budget: &PodDisruptionBudget,
        namespace: &str,
    ) -> Result<Option<BudgetManager>, Error> {
        let Some((operator, rule)) = operators::of_budget(budget) else { return Ok(None) };
        let mut single_instance = None;
        for owner in budget.owner_references() {
            // Its pods would not tell, since one that was evicted may be missing for a while.
            if self.operators_replicas(namespace, owner).await? == Some(1) {
                single_instance.clone_from(&rule.if_single);
            }
        }
        Ok(Some(BudgetManager { operator: operator.name.clone(), lifted: rule.lifted.clone(), single_instance }))
    }
}
