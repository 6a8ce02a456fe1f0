//! Drains the copy's Nodes in the plan's order, and says what becomes of their pods.

use std::{collections::BTreeSet, time::Duration};

use indexmap::IndexSet;
use tokio::time::Instant;

use super::{
    copy::{CopiedCluster, Placed, RehearsedDrain, Stuck},
    course::Course,
    observation::{Halt, Observation},
};
use crate::{
    action::Action,
    cluster::Webhook,
    host::bounded,
    model::{stored_image, text},
    plan::Plan,
};

/// Each is a request to a registry.
const MOST_IMAGES: usize = 30;
const REGISTRY_TIME: Duration = Duration::from_secs(30);

/// The hosts that the plan drains, in any hop, in order.
pub fn hosts(plan: &Plan) -> Vec<&String> {
    let hosts: IndexSet<&String> = plan.hosts_with(|action| *action == Action::Drain).collect();
    hosts.into_iter().collect()
}

pub async fn rehearse(course: &Course<'_>, copy: &CopiedCluster, left_out: &[Webhook]) -> Result<(), Halt> {
    let context = course.here.context;
    let deadline = Instant::now() + context.remaining() * 3 / 4;
    // Such a webhook may be what gives a pod its tolerations or its requests.
    let pods_are_real = !left_out.iter().any(Webhook::changes_pods);
    let mut reported = BTreeSet::new();
    let mut untried = BTreeSet::new();
    let mut placed = Vec::new();
    let mut hosts = hosts(course.here.plan).into_iter();
    while Instant::now() < deadline
        && let Some(host) = hosts.next()
    {
        let Some(node) = course.here.survey.node_name(host) else {
            continue;
        };
        context.activity(format!("draining {node} in the copy"));
        let mut drain = copy.try_drain(node, !course.here.options.allow.covers("replicas", host)).await?;
        drain.stuck.retain(|stuck| !reported.contains(&stuck.workload));
        drain.refused.retain(|workload, _| !reported.contains(workload));
        for observation in judge(&drain, pods_are_real, |workload| budget_is_allowed(course, workload)) {
            course.seen.add(observation.on(host));
        }
        reported.extend(drain.stuck.into_iter().filter(|stuck| stuck.for_good).map(|stuck| stuck.workload));
        untried.extend(drain.untried);
        placed.extend(drain.placed);
    }
    if !untried.is_empty() {
        let message = format!("not rehearsed: where the pods of {} go", text::list(untried, 8));
        course.seen.add(Observation::remark(message, "what replaces or places them does not run in the copy"));
    }
    if hosts.len() > 0 {
        let message = format!("the rehearsal had no time left for the drains of {}", text::list(hosts, 8));
        course.seen.add(Observation::blocker("drains", message, "give it longer, as with --timeout rehearse=2h"));
    }
    images(course, &placed).await;
    Ok(())
}

/// An admin who has overridden a budget of this namespace knows that its drain may wait.
fn budget_is_allowed(course: &Course, workload: &str) -> bool {
    let namespace = workload.split_inclusive('/').next().unwrap_or_default();
    let mut given = course.here.options.allow.0.iter().filter(|given| given.check == "budgets");
    given.any(|given| given.what.as_ref().is_none_or(|budget| budget.starts_with(namespace)))
}

fn judge(drain: &RehearsedDrain, pods_are_real: bool, is_allowed: impl Fn(&str) -> bool) -> Vec<Observation> {
    let mut seen = Vec::new();
    for Stuck { workload, why, for_good } in &drain.stuck {
        seen.push(if *for_good {
            let message = format!("once evicted, the pod of {workload} can never start again: {why}");
            // The copy's count of a quota's use may lag.
            let fix = "correct the workload, or the Nodes or the policy that it depends on";
            Observation::blocker(workload, message, fix).only_if(pods_are_real && !why.contains("exceeded quota"))
        } else if let Some(refusal) = drain.refused.get(workload) {
            let message = format!(
                "the drain cannot finish: {workload} has no other place ({why}), so its next pod may not go ({refusal})"
            );
            Observation::blocker(workload, message, "make room for it on another Node")
                .only_if(pods_are_real && !is_allowed(workload))
        } else {
            let message = format!("the pod of {workload} is down until this Node returns: {why}");
            Observation::warning(message, "make room for it on another Node, or accept the outage")
        });
    }
    for (workload, why) in &drain.refused {
        if drain.stuck.iter().all(|stuck| stuck.workload != *workload) {
            let message =
                format!("the drain cannot finish: in the copy, the eviction of a pod of {workload} is refused: {why}");
            let fix = "lift that; allow it only if an operator does so once the Node is cordoned";
            // Where its replacement could not be followed, that may be all that it waits for.
            let is_certain = !drain.untried.contains(workload) && !is_allowed(workload);
            seen.push(Observation::blocker(workload, message, fix).only_if(is_certain));
        }
    }
    seen
}

/// The copy runs no pod, so the real hosts are asked about the images that only one of them has.
async fn images(course: &Course<'_>, placed: &[Placed]) {
    let survey = course.here.survey;
    let mut asked = BTreeSet::new();
    for container in placed {
        let image = stored_image(&container.image);
        let holders: Vec<&String> =
            survey.reachable().filter(|(_, facts)| facts.has_image_named(&image)).map(|(host, _)| host).collect();
        let next = survey.reachable().find(|(_, facts)| facts.node_name.as_ref() == Some(&container.node));
        let ([holder], Some((host, facts))) = (holders.as_slice(), next) else { continue };
        let is_coming = course.here.plan.hops().any(|hop| hop.will_have_image(host, facts, &image));
        if is_coming || facts.image_service.is_some() || asked.len() == MOST_IMAGES || !asked.insert(image.clone()) {
            continue;
        }
        let Some(remote) = course.execution.fleet.get(host) else { continue };
        course.here.context.activity(format!("asking the registry for {image}"));
        let refusal = match container.never_pulls {
            true => "its imagePullPolicy is Never".into(),
            false => bounded(REGISTRY_TIME, remote.registry_refusal(&image)).await.unwrap_or_default(),
        };
        // ctr has neither the pod's credentials nor the kubelet's, and perhaps not containerd's proxy or mirrors.
        let needs_a_login = ["401", "403", "nauthorized", "denied"].iter().any(|sign| refusal.contains(sign));
        if refusal.is_empty() || (needs_a_login && container.has_pull_secrets) {
            continue;
        }
        let message = format!(
            "only {holder} has the image {}, and the pod of {} moves to {host}, which cannot pull it: {}",
            container.image,
            container.workload,
            refusal.trim_start_matches("ctr: ")
        );
        let fix = "put the image back in its registry, or add it to the bundle's images/";
        course.seen.add(Observation::blocker(&container.workload, message, fix).only_if(container.never_pulls));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Allowances, Severity};

    fn severity(for_good: bool, refused: bool, pods_are_real: bool, allowed: bool) -> Severity {
        let drain = RehearsedDrain {
            stuck: vec![Stuck { workload: "shop/web".into(), why: "no room".into(), for_good }],
            refused: refused.then(|| ("shop/web".into(), "a budget".into())).into_iter().collect(),
            ..RehearsedDrain::default()
        };
        let [only] = &judge(&drain, pods_are_real, |_| allowed)[..] else { unreachable!() };
        only.finding(&Allowances::default()).severity
    }

    #[test]
    fn an_eviction_that_is_always_refused_blocks() {
        let drain =
            RehearsedDrain { refused: [("shop/web".into(), "a webhook".into())].into(), ..RehearsedDrain::default() };
        let [only] = &judge(&drain, true, |_| false)[..] else { unreachable!() };
        assert_eq!(only.finding(&Allowances::default()).allow.as_deref(), Some("rehearsal=shop/web"));
    }

    #[test]
    fn only_what_is_sure_to_fail_blocks() {
        assert_eq!(severity(true, false, true, false), Severity::Blocker);
        assert_eq!(severity(true, false, false, false), Severity::Warning);
        assert_eq!(severity(false, false, true, false), Severity::Warning);
        assert_eq!(severity(false, true, true, false), Severity::Blocker);
        assert_eq!(severity(false, true, true, true), Severity::Warning);
    }
}
