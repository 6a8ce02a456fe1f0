//! A server that answers 429.

use std::sync::Arc;

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{RULES, one_worker, seconds};
use crate::{cluster::Cluster, fake};

#[tokio::test(start_paused = true)]
async fn a_drain_and_its_undo_get_through() {
    let api = one_worker();
    let cluster = api.cluster("m0");
    for part in ["", "PATCH"] {
        api.throttle_only(part, seconds(5), 1);
        cluster.cordon("w1", "run", &RULES, false).await.unwrap();
        assert!(api.is_cordoned("w1"));
        api.throttle_only(part, seconds(5), 1);
        assert!(cluster.uncordon("w1").await.unwrap());
        api.throttle_only(part, seconds(5), 1);
        cluster.forget_evictions("w1").await.unwrap();
        assert!(!api.is_cordoned("w1") && api.marks("w1").is_empty());
    }
    api.throttle(seconds(5), 1);
    let drain = cluster.begin_drain("w1", &RULES).await.unwrap();
    api.throttle_only("/eviction", seconds(5), 1);
    assert_eq!(drain.advance(&cluster.lookout("w1")).await.unwrap().unwrap(), "waiting for shop/web to stop");
    assert_eq!(drain.advance(&cluster.lookout("w1")).await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_respected_though_it_is_longer_than_a_request_may_take() {
    let api = one_worker();
    api.throttle(seconds(20), 15);
    assert!(api.cluster("m0").nodes_down().await.unwrap().is_empty());
    let tries = api.requests("/nodes");
    assert_eq!(tries.len(), 3);
    for pair in tries.windows(2) {
        assert!((seconds(15)..seconds(20)).contains(&(pair[1].at - pair[0].at)));
    }
}

#[tokio::test(start_paused = true)]
async fn questions_to_one_server_wait_too() {
    let api = one_worker();
    let cluster = api.cluster("m0");
    for path in ["/version", "/readyz"] {
        api.throttle_only(path, seconds(3), 1);
        assert_eq!(cluster.api_servers().await["m0"].as_ref().unwrap().unready, None, "{path}");
    }
    api.throttle(seconds(3), 1);
    assert!(cluster.deprecated_apis().await["m0"].is_ok());
}

#[tokio::test(start_paused = true)]
async fn patience_runs_out_in_a_passing_error_whatever_the_server_asks_for() {
    for retry_after in [0, 7, u64::MAX] {
        let api = one_worker();
        let cluster = api.cluster("m0");
        let drain = cluster.begin_drain("w1", &RULES).await.unwrap();
        api.throttle_only("/eviction", seconds(3600), retry_after);
        let started = Instant::now();
        let error = drain.advance(&cluster.lookout("w1")).await.unwrap_err();
        assert!(error.passing && error.message.contains("m0: 429 Too Many Requests"), "{error:?}");
        assert!((seconds(60)..=seconds(100)).contains(&started.elapsed()));
        assert!(api.requests("/eviction").len() <= 61);
    }
}

#[tokio::test(start_paused = true)]
async fn a_suspension_does_not_use_up_the_patience() {
    let api = one_worker();
    api.throttle(seconds(3630), 5);
    let cluster = api.cluster("m0");
    let suspend = async {
        sleep(seconds(2)).await;
        tokio::time::advance(seconds(3600)).await;
    };
    assert!(tokio::join!(cluster.nodes_down(), suspend).0.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_write_is_not_sent_again_once_the_lock_is_lost() {
    let api = one_worker();
    let cluster = Cluster::new(vec![api.endpoint("m0")], vec![]);
    let fence = Arc::new(fake::Fence::default());
    cluster.allow_changes(fence.clone());
    api.throttle_only("PATCH", seconds(5), 10);
    let take_over = async {
        sleep(seconds(2)).await;
        fence.lose_to("bob");
    };
    let error = tokio::join!(cluster.cordon("w1", "run", &RULES, false), take_over).0.unwrap_err();
    assert!(!error.passing && error.message.contains("lost the lock to bob"), "{error:?}");
    assert_eq!(api.requests("PATCH").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_cordon_that_was_decided_before_the_wait_does_not_claim_an_admins() {
    let api = one_worker();
    let cluster = api.cluster("m0");
    api.throttle_only("PATCH", seconds(5), 10);
    let admin = async {
        sleep(seconds(2)).await;
        api.edit("Node", "w1", json!({"spec": {"unschedulable": true}}));
    };
    assert!(tokio::join!(cluster.cordon("w1", "run", &RULES, false), admin).0.unwrap_err().passing);
    assert!(api.marks("w1").is_empty());
}

#[tokio::test(start_paused = true)]
async fn another_server_is_asked_before_any_wait() {
    let api = one_worker();
    let cluster = Cluster::new(vec![api.endpoint("m0"), api.endpoint("m1")], vec![]);
    api.throttle_only("m0 ", seconds(3600), 5);
    let started = Instant::now();
    cluster.nodes_down().await.unwrap();
    assert!(started.elapsed().is_zero());
}

#[tokio::test(start_paused = true)]
async fn only_the_server_that_said_429_is_asked_again() {
    let api = one_worker();
    let cluster = Cluster::new(vec![api.endpoint("m0"), api.endpoint("m1")], vec![]);
    api.freeze("m0").throttle(seconds(20), 1);
    cluster.nodes_down().await.unwrap();
    assert_eq!(api.requests("m0 ").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_budgets_429_is_a_refusal_and_is_reported_at_once() {
    let api = one_worker();
    api.block_eviction("shop/web", "web-budget");
    let cluster = api.cluster("m0");
    let drain = cluster.begin_drain("w1", &RULES).await.unwrap();
    let started = Instant::now();
    let waiting = drain.advance(&cluster.lookout("w1")).await.unwrap().unwrap();
    assert!(waiting.starts_with("waiting to evict shop/web") && waiting.contains("budget web-budget"), "{waiting}");
    assert!(started.elapsed().is_zero());
    api.allow_eviction("shop/web");
    drain.advance(&cluster.lookout("w1")).await.unwrap();
    assert_eq!(api.get("Pod", "shop/web"), None);
}
