//! Pods that a disruption budget will not let go.

use std::collections::{BTreeMap, BTreeSet};

use super::Review;
use crate::{action::Action, facts::Budget, model::text};

pub fn check(review: &mut Review) {
    let needs = review.needs();
    let drained = review.hosts_with(|action| *action == Action::Drain);
    let (Some(inspection), Some(cluster)) = (&needs.survey.inspection, needs.cluster()) else { return };
    if drained.is_empty() {
        return;
    }
    let budgets = match &inspection.budgets {
        Ok(budgets) => budgets,
        Err(why) => return review.unsure(format!("the disruption budgets could not be read: {why}")),
    };
    let mut by_node: BTreeMap<&String, BTreeMap<usize, Vec<&String>>> = BTreeMap::new();
    for (index, budget) in budgets.iter().enumerate() {
        budget.pods.iter().for_each(|(pod, node)| by_node.entry(node).or_default().entry(index).or_default().push(pod));
    }
    let open =
        cluster.nodes.iter().filter(|(_, node)| node.taints.is_empty() && (!node.cordoned || node.drained_by_us));
    let open: Vec<&String> = open.map(|(name, _)| name).collect();
    let surging = |node: &String| cluster.nodes.get(node).map_or(&[][..], |node| &node.surging);
    let mut managed: BTreeMap<(&String, &String), BTreeSet<&String>> = BTreeMap::new();
    for (host, node) in drained.iter().filter_map(|(host, facts)| Some((host, facts.node_name.as_ref()?))) {
        let mut covered = BTreeMap::new();
        for (budget, pods) in
            by_node.get(node).into_iter().flatten().filter_map(|(index, pods)| Some((budgets.get(*index)?, pods)))
        {
            let name = &budget.name;
            let listed = text::list(pods, 3);
            // An operator's own budgets overlap only while it exchanges them.
            let clashes = |other: &&Budget| other.manager.is_none() || budget.manager.is_none();
            let twice = pods.iter().find_map(|pod| Some((pod, &covered.insert(*pod, budget).filter(clashes)?.name)));
            if let Some((pod, other)) = twice {
                let message = format!("{pod} is under two budgets, {other} and {name}, so it cannot be evicted");
                review.about(name).block(host, message, "narrow one of them");
            } else if let Some(manager) = &budget.manager {
                let operator = &manager.operator;
                if let Some(fix) = &manager.single_instance {
                    let message = format!("{listed} is a single instance, so {operator} never lifts its budget {name}");
                    review.about(name).block(host, message, fix);
                } else if budget.allowed == 0 {
                    managed.entry((operator, &manager.lifted)).or_default().insert(name);
                }
            } else if budget.allows_with_a_spare && pods.iter().all(|pod| surging(node).contains(pod)) && open != [node]
            {
                // The replacement that is started first makes room in the budget.
            } else if budget.never_allows {
                let message = format!("the budget {name} never allows {listed} to be evicted");
                let fix = "add a replica, or loosen the budget";
                review.about(name).block(host, message, fix);
            } else if open == [node] && i32::try_from(pods.len()).is_ok_and(|count| count > budget.allowed) {
                let message = format!(
                    "the budget {name} lets {listed} go only once replacements are ready, and every other Node is tainted or cordoned"
                );
                let fix = "unless those pods tolerate the taints, open another Node or the drain will time out";
                review.warn(host, message, fix);
            } else if budget.allowed == 0 && !needs.is_resumed() {
                let message = format!("the budget {name} does not allow {listed} to be evicted at present");
                review.warn(host, message, "get its other pods ready, or the drain will time out");
            }
        }
    }
    for ((operator, lifted), names) in managed {
        let message = format!("{operator} holds the budget {} at zero", text::list(names, 3));
        review.handle(None, message, format!("the drain waits for {operator} to lift it, {lifted}"));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{
        features::upgrade::tests::Request,
        inventory::Inventory,
        model::{Severity, source::Source},
        plan::Options,
    };

    fn budget(name: &str, manager: Value) -> Value {
        json!({"name": name, "never_allows": true, "allowed": 0, "pods": [["a/p", "worker1"]], "manager": manager})
    }

    fn managed(name: &str, single_instance: Option<&str>) -> Value {
        budget(name, json!({"operator": "Op", "lifted": "soon", "single_instance": single_instance}))
    }

    /// What the recorded lab's plan says of these budgets.
    fn findings(budgets: &[Value]) -> Vec<(Severity, String)> {
        let mut survey: Value = serde_json::from_str(include_str!("lab-survey.json")).unwrap();
        survey["inspection"]["budgets"]["Ok"] = json!(budgets);
        let hosts = "control_planes = ['master[0:2]']\nworkers = ['worker[0:2]']";
        let request = Request::new(Options::new(Inventory::parse(&Source::new("lab.toml", hosts)).unwrap()));
        let all = request.plan(&serde_json::from_value(survey).unwrap()).findings.into_iter();
        let own = all.filter(|found| found.check == "budgets");
        own.map(|found| (found.severity, format!("{}: {}", found.message, found.fix))).collect()
    }

    #[test]
    fn an_operators_budgets_are_handled_even_while_two_overlap() {
        let said = "Op holds the budget a/new, a/old at zero: the drain waits for Op to lift it, soon";
        assert_eq!(findings(&[managed("a/old", None), managed("a/new", None)]), [(Severity::Handled, said.into())]);
    }

    #[test]
    fn a_single_instance_or_an_admins_second_budget_still_blocks() {
        let said = "a/p is a single instance, so Op never lifts its budget a/db: add one";
        assert_eq!(findings(&[managed("a/db", Some("add one"))]), [(Severity::Blocker, said.into())]);
        let (severity, said) = findings(&[budget("a/mine", Value::Null), managed("a/db", None)]).remove(1);
        assert!(severity == Severity::Blocker && said.contains("two budgets"), "{said}");
    }
}
