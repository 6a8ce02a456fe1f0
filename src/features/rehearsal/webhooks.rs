//! What the real cluster must tell about webhooks, since the copy can reach none.

use futures::future::join_all;

use super::{
    differences,
    observation::{Observation, Observations},
    patiently,
};
use crate::{
    cluster::{self, Cluster, Webhook},
    facts::Survey,
    model::{Json, text},
};

/// Notes the webhooks that a drain takes down. Gives those that the copy must do without: all but the ones that are
/// down and fail closed, which do in the copy what they do for real.
pub async fn examine(
    cluster: &Cluster,
    webhooks: &[Webhook],
    drained: &[&str],
    seen: &Observations,
) -> Result<Vec<Webhook>, cluster::Error> {
    for webhook in webhooks.iter().filter(|webhook| webhook.fails_closed()) {
        let Some(pod) = cluster.sole_pod(webhook).await?.filter(|pod| drained.contains(&pod.node.as_str())) else {
            continue;
        };
        let start = format!(
            "the webhook {} fails closed, and draining {} evicts its only pod, {}",
            webhook.name, pod.node, pod.name
        );
        seen.add(if pod.is_guarded {
            let message = format!("{start}. It is asked about its own pods, so no other can ever start");
            let fix = "give it a second replica, or leave its own namespace out of its selector";
            Observation::blocker(&webhook.name, message, fix)
        } else {
            let message = format!("{start}. What it guards is refused until another has started");
            Observation::warning(message, "give it a second replica")
        });
    }
    let mut questions = Vec::new();
    for webhook in webhooks {
        questions
            .push(async move { (!webhook.fails_closed() || cluster.reaches(webhook).await).then(|| webhook.clone()) });
    }
    let left_out: Vec<Webhook> = join_all(questions).await.into_iter().flatten().collect();
    if !left_out.is_empty() {
        let names = text::list(left_out.iter().map(|webhook| &webhook.name), 8);
        let message = format!("not rehearsed: the webhooks {names}");
        let fix = "the copy cannot reach them; the probes watch them in the real run";
        seen.add(Observation::remark(message, fix));
    }
    Ok(left_out)
}

pub fn refused_mirror_pod(component: &str, why: &str) -> Observation {
    let message =
        format!("the kubelet may not create the new {component}'s mirror pod, which the upgrade waits for: {why}");
    Observation::blocker("mirror-pods", message, "leave kube-system, or the group system:nodes, out of that policy")
}

/// Puts the control planes' next mirror pods to the real cluster, whose webhooks can answer.
pub async fn ask_about_mirror_pods(
    cluster: &Cluster,
    survey: &Survey,
    seen: &Observations,
) -> Result<(), cluster::Error> {
    for (host, facts) in survey.reachable() {
        let Some(node) = &facts.node_name else { continue };
        for manifest in differences::rendered(survey, host) {
            if let Some(why) = patiently(|| cluster.mirror_pod_refusal(manifest, node)).await? {
                seen.add(refused_mirror_pod(manifest.text("/metadata/name").unwrap_or_default(), &why).on(host));
                break;
            }
        }
    }
    Ok(())
}
