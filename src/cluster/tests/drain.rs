//! The marks of a drain, and what a Node is waited for afterwards.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{RULES, one_worker, seconds};
use crate::{
    cluster::{Fresh, Heartbeats, drain::EVICTED},
    fake,
    model::Role,
};

#[tokio::test(start_paused = true)]
async fn earlier_counts_are_kept_only_by_a_resumed_drain() {
    let own = "shop/uid-of-ReplicaSet-shop-web";
    let earlier = json!({own: 3, "shop/gone": 2});
    for (resumed, expected) in [(true, earlier.clone()), (false, json!({own: 1}))] {
        let api = one_worker();
        api.edit("Node", "w1", json!({"metadata": {"annotations": {EVICTED: earlier.to_string()}}}));
        api.cluster("m0").cordon("w1", "run", &RULES, resumed).await.unwrap();
        let node = api.node("w1");
        let counts: Value = serde_json::from_str(node["metadata"]["annotations"][EVICTED].as_str().unwrap()).unwrap();
        assert_eq!(counts, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn an_admins_cordon_is_neither_claimed_nor_undone() {
    let api = one_worker();
    api.edit("Node", "w1", json!({"spec": {"unschedulable": true}}));
    let cluster = api.cluster("m0");
    cluster.cordon("w1", "run", &RULES, false).await.unwrap();
    assert_eq!(api.marks("w1"), [EVICTED]);
    assert!(!cluster.uncordon("w1").await.unwrap());
    assert!(api.is_cordoned("w1"));
}

#[tokio::test(start_paused = true)]
async fn a_denied_patch_is_a_lasting_error() {
    let api = one_worker();
    let cluster = api.cluster("m0");
    api.refuse_node_patches_after(1);
    cluster.cordon("w1", "run", &RULES, false).await.unwrap();
    assert!(!cluster.uncordon("w1").await.unwrap_err().passing);
    api.accept_node_patches();
    assert!(cluster.uncordon("w1").await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn the_last_ready_replica_stays() {
    let api = fake::Api::new();
    api.add_node("w1").add_replica("w1", "shop/a", "web", true).add_replica("w2", "shop/b", "web", false);
    let cluster = api.cluster("m0");
    let drain = cluster.begin_drain("w1", &RULES).await.unwrap();
    assert!(drain.advance(&cluster.lookout("w1")).await.unwrap().unwrap().contains("last ready replica"));
    api.add_replica("w2", "shop/b", "web", true);
    drain.advance(&cluster.lookout("w1")).await.unwrap();
    assert_eq!(api.get("Pod", "shop/a"), None);
}

#[tokio::test(start_paused = true)]
async fn only_an_excused_daemon_set_is_not_waited_for() {
    let api = one_worker();
    api.add_daemon_pod("w1", "ops/broken", false).add_daemon_pod("w1", "ops/agent", false);
    let cluster = api.cluster("m0");
    let excused = BTreeSet::from(["ops/broken".to_owned()]);
    assert_eq!(cluster.daemon_pods_ready("w1", &excused).await.unwrap().unwrap(), "waiting for ops/agent-w1");
    api.add_daemon_pod("w1", "ops/agent", true);
    assert_eq!(cluster.daemon_pods_ready("w1", &excused).await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn a_node_is_back_only_with_a_heartbeat_from_this_boot() {
    let cluster = one_worker().cluster("m0");
    let kubelet = fake::Transport::new().runs_a_kubelet().remote("w1", Role::Worker).kubelet_state().await.unwrap();
    let fresh = Fresh { since: kubelet.started, boot: &kubelet.boot, version: None };
    assert_eq!(cluster.node_report("w1").await.unwrap().shows_ready(&fresh), None);
    assert!(cluster.node_report("w1").await.unwrap().shows_ready(&Fresh { boot: "next-boot", ..fresh }).is_some());
}

#[tokio::test(start_paused = true)]
async fn the_leaders_are_alive_once_they_have_renewed() {
    let cluster = one_worker().cluster("m0");
    let heartbeats = Heartbeats::last_or_next();
    assert!(cluster.leaders_alive(&heartbeats).await.unwrap().is_some());
    tokio::time::advance(seconds(2)).await;
    assert_eq!(cluster.leaders_alive(&heartbeats).await.unwrap(), None);
    assert_eq!(cluster.leaders_alive(&Heartbeats::last_or_next()).await.unwrap(), None);
    assert!(cluster.leaders_alive(&Heartbeats::next()).await.unwrap().is_some());
}
