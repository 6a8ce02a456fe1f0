//! What is read of the Nodes, their pods and the addons.

use jiff::Timestamp;
use serde_json::json;

use super::{RULES, one_worker, seconds};
use crate::{
    cluster::{Cluster, drain::EVICTED},
    fake,
};

#[tokio::test(start_paused = true)]
async fn a_cordon_is_ours_only_while_it_stands_with_our_mark() {
    let api = one_worker();
    api.add_control_plane("m0").edit("Node", "m0", json!({"spec": {"unschedulable": true}}));
    let cluster = api.cluster("m0");
    cluster.cordon("w1", "run", &RULES, false).await.unwrap();
    let nodes = cluster.facts().await.unwrap().nodes;
    assert!(nodes["w1"].cordoned_by_us && !nodes["m0"].cordoned_by_us);
    assert_eq!(nodes["m0"].components.len(), 3);
    api.edit("Node", "w1", json!({"spec": {"unschedulable": null}}));
    let nodes = cluster.facts().await.unwrap().nodes;
    assert!(!nodes["w1"].cordoned_by_us && nodes["w1"].drained_by_us);
}

#[tokio::test(start_paused = true)]
async fn a_daemon_that_is_ready_between_crashes_counts_as_unready() {
    let api = one_worker();
    let ago = |count| Timestamp::now() - seconds(count);
    api.add_daemon_pod("w1", "ops/down", false).add_daemon_pod("w1", "ops/fine", true);
    // Each has restarted so often, has been up for so long, and had run for so long before that.
    for (name, restarts, up, lasted) in
        [("ops/looping", 2, 5, 20), ("ops/once", 1, 5, 20), ("ops/settled", 9, 900, 20), ("ops/rebooted", 3, 5, 86400)]
    {
        let container = json!({
            "restartCount": restarts,
            "state": {"running": {"startedAt": ago(up)}},
            "lastState": {"terminated": {"startedAt": ago(up + lasted), "finishedAt": ago(up)}},
        });
        api.add_daemon_pod("w1", name, true);
        api.edit("Pod", &format!("{name}-w1"), json!({"status": {"containerStatuses": [container]}}));
    }
    let facts = api.cluster("m0").facts().await.unwrap();
    assert_eq!(Vec::from_iter(&facts.nodes["w1"].unready_daemons), ["ops/down", "ops/looping"]);
}

#[tokio::test(start_paused = true)]
async fn an_addon_is_unready_until_all_its_pods_are_available() {
    let api = one_worker();
    let cluster = api.cluster("m0");
    assert!(cluster.facts().await.unwrap().unready_addons.is_empty());
    for (proxy_is_ready, dns_pods, unready) in [(true, 1, "coredns"), (false, 2, "kube-proxy")] {
        api.add_daemon_pod("w1", "kube-system/kube-proxy", proxy_is_ready);
        api.add_deployment("kube-system/coredns", 2, dns_pods);
        let facts = cluster.facts().await.unwrap();
        assert_eq!(Vec::from_iter(&facts.unready_addons), [unready]);
        assert_eq!(facts.addons.len(), 2);
        let dns = api.get("Deployment", "kube-system/coredns").unwrap();
        assert_eq!(cluster.rolled_out(&dns).await.unwrap().is_some(), unready == "coredns");
    }
}

#[tokio::test(start_paused = true)]
async fn an_amount_that_is_no_quantity_is_named_and_the_rest_is_counted() {
    let api = one_worker();
    api.add_pod("w1", "shop/odd");
    for (pod, cpu) in [("shop/web", "250m"), ("shop/odd", "lots")] {
        api.edit(
            "Pod",
            pod,
            json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]}}),
        );
    }
    let node = &api.cluster("m0").facts().await.unwrap().nodes["w1"];
    assert_eq!(node.unreadable_amounts, ["shop/odd requests cpu \"lots\""]);
    assert_eq!((node.evictable.millicores, node.evictable.pods, node.free.millicores), (250, 2, 3750));
}

/// Enough Nodes to be watched rather than listed each time.
fn many_nodes() -> fake::Api {
    let api = fake::Api::new();
    for number in 0..20 {
        api.add_node(&format!("w{number}"));
    }
    api
}

#[tokio::test(start_paused = true)]
async fn every_node_that_is_down_is_seen_as_soon_as_it_is() {
    let api = many_nodes();
    let cluster = api.cluster("m0");
    assert!(cluster.nodes_down().await.unwrap().is_empty());
    api.set_node_ready("w3", false).edit("Node", "w3", json!({"metadata": {"annotations": {EVICTED: "{}"}}}));
    assert_eq!(Vec::from_iter(cluster.nodes_down().await.unwrap()), ["w3"]);
    api.set_node_ready("w3", true).throttle(seconds(3), 1);
    assert!(cluster.nodes_down().await.unwrap().is_empty());
    assert_eq!(api.requests("watch=true").len(), 0, "a watch that is cut ends as a whole one does");
}

#[tokio::test(start_paused = true)]
async fn a_frozen_server_does_not_pass_for_one_with_no_news() {
    let api = many_nodes();
    let cluster = Cluster::new(vec![api.endpoint("m0"), api.endpoint("m1")], vec![]);
    assert!(cluster.nodes_down().await.unwrap().is_empty());
    api.freeze("m0").set_node_ready("w3", false);
    assert_eq!(Vec::from_iter(cluster.nodes_down().await.unwrap()), ["w3"]);
    api.freeze("m1");
    assert!(cluster.nodes_down().await.unwrap_err().passing);
}
