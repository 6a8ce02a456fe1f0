//! The shared view: what it saves, and that nothing unsafe follows when it lags.

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{RULES, one_worker, pending_return, seconds};
use crate::{
    cluster::{Cluster, Lookout},
    fake,
};

/// Runs `test` while the view is kept, from when its watches have begun.
async fn followed(cluster: &Cluster, test: impl AsyncFnOnce(Lookout)) {
    cluster.facts().await.unwrap();
    cluster.budgets().await.unwrap();
    let test = async {
        let lookout = cluster.lookout("w1");
        sleep(seconds(1) / 2).await;
        test(lookout).await;
    };
    tokio::select! {
        () = test => {}
        never = cluster.follow() => match never {},
    }
}

fn pod_lists(api: &fake::Api) -> usize {
    api.requests("/pods?").iter().filter(|request| !request.line.contains("watch=true")).count()
}

fn budget(namespace: &str) -> serde_json::Value {
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"namespace": namespace, "name": "all"},
        "spec": {"selector": {}}})
}

#[tokio::test(start_paused = true)]
async fn a_survey_lists_the_pods_once_however_many_namespaces_have_budgets() {
    let api = one_worker();
    for number in 0..400 {
        // One name is the start of others.
        let namespace = format!("n{number}");
        api.put(budget(&namespace)).add_pod("w1", &format!("{namespace}/a")).add_pod("w1", &format!("{namespace}/b"));
    }
    let cluster = api.cluster("m0");
    assert_eq!(cluster.facts().await.unwrap().nodes["w1"].evictable.pods, 801);
    let budgets = cluster.budgets().await.unwrap();
    assert_eq!(budgets.len(), 400);
    assert!(budgets.iter().all(|budget| budget.pods.len() == 2));
    assert_eq!(pod_lists(&api), 3, "pages of 250 and of the rest, and the control plane's own pods");
}

#[tokio::test(start_paused = true)]
async fn a_wait_ends_on_news_of_its_own_node_and_asks_the_api_only_then() {
    let api = one_worker();
    api.add_node("w2").add_daemon_pod("w1", "ops/agent", false);
    followed(&api.cluster("m0"), async |lookout| {
        assert!(pending_return(&lookout).await.unwrap().is_some());
        let (lists, started) = (pod_lists(&api), Instant::now());
        let changes = async {
            api.add_pod("w2", "other/noise");
            sleep(seconds(1)).await;
            api.add_daemon_pod("w1", "ops/late", false).add_daemon_pod("w1", "ops/agent", true);
        };
        tokio::join!(lookout.news(), changes);
        assert!((seconds(1)..seconds(2)).contains(&started.elapsed()), "{:?}", started.elapsed());
        assert_eq!(pending_return(&lookout).await.unwrap().unwrap(), "waiting for ops/late-w1");
        assert_eq!(pod_lists(&api), lists);

        api.remove("Pod", "ops/late-w1");
        lookout.news().await;
        assert_eq!(pending_return(&lookout).await.unwrap(), None);
        assert!(started.elapsed() < seconds(3));
        assert_eq!(pod_lists(&api), lists + 1);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_view_that_lags_ends_no_wait_and_lets_no_last_replica_go() {
    let api = fake::Api::new();
    api.add_node("w1").add_node("w2");
    api.add_replica("w1", "shop/a", "web", false).add_replica("w2", "shop/b", "web", true);
    let cluster = api.cluster("m0");
    followed(&cluster, async |lookout| {
        let drain = cluster.begin_drain("w1", &RULES).await.unwrap();
        assert_eq!(pending_return(&lookout).await.unwrap(), None);
        // The watches have had no turn to see these.
        api.add_replica("w1", "shop/a", "web", true).add_replica("w2", "shop/b", "web", false);
        api.add_daemon_pod("w1", "ops/agent", false);
        assert_eq!(lookout.glance().unwrap().pods.len(), 1);
        assert_eq!(pending_return(&lookout).await.unwrap().unwrap(), "waiting for ops/agent-w1");
        assert!(drain.advance(&lookout).await.unwrap().unwrap().contains("last ready replica"));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_view_that_hears_nothing_holds_no_wait_for_long() {
    let api = one_worker();
    api.add_daemon_pod("w1", "ops/agent", false);
    followed(&api.cluster("m0"), async |lookout| {
        assert!(pending_return(&lookout).await.unwrap().is_some());
        api.throttle_only("watch=true", seconds(600), 30).add_daemon_pod("w1", "ops/agent", true);
        let started = Instant::now();
        while pending_return(&lookout).await.unwrap().is_some() {
            lookout.news().await;
        }
        assert_eq!(started.elapsed().as_secs(), 5);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_view_outlives_an_expired_version_and_a_frozen_server() {
    let api = one_worker();
    let cluster = Cluster::new(vec![api.endpoint("m0"), api.endpoint("m1")], vec![]);
    followed(&cluster, async |_| {
        let names = || {
            let pods = cluster.view.pods.followed().unwrap();
            Vec::from_iter(pods.under("w1").filter_map(|pod| pod.metadata.name.clone()))
        };
        api.remove("Pod", "shop/web").add_pod("w1", "shop/second").expire_versions();
        sleep(seconds(5)).await;
        assert_eq!(names(), ["second"]);
        api.freeze("m0").add_pod("w1", "shop/third");
        sleep(seconds(15)).await;
        assert_eq!(names(), ["second", "third"]);
    })
    .await;
}
