//! What is read of the operators' objects, and how their pods are drained.

use jiff::Timestamp;
use serde_json::json;

use super::{RULES, one_worker, pending_return, seconds};
use crate::fake;

/// Each fault's subject, with `!` if it is at risk.
async fn faults(api: &fake::Api) -> Vec<String> {
    let all = api.cluster("m0").facts().await.unwrap().storage.into_values().flat_map(|storage| storage.faults);
    all.map(|fault| format!("{}{}", fault.subject, if fault.at_risk { "!" } else { "" })).collect()
}

#[tokio::test(start_paused = true)]
async fn a_volume_is_judged_by_its_robustness_unless_it_is_detached() {
    let api = one_worker();
    assert!(api.cluster("m0").facts().await.unwrap().storage.is_empty());
    api.set_volume("fine", "attached", "healthy").set_volume("idle", "detached", "unknown");
    api.set_volume("lost", "detached", "faulted").set_volume("moving", "attaching", "unknown");
    api.set_volume("silent", "attached", "unknown").set_volume("weak", "attached", "degraded");
    assert_eq!(faults(&api).await, ["lh/lost", "lh/moving", "lh/silent!", "lh/weak!"]);
    api.edit("Volume", "lh/fine", json!({"spec": {"numberOfReplicas": 1}}));
    let hindrances = api.cluster("m0").storage("Longhorn").await.unwrap().unwrap().hindrances;
    assert!(matches!(&hindrances[..], [only] if only.message.contains("lh/fine has one replica")), "{hindrances:?}");
}

#[tokio::test(start_paused = true)]
async fn ceph_is_judged_by_its_checks() {
    let api = one_worker();
    let cases: [(&str, &[&str], &[&str]); 5] = [
        ("HEALTH_OK", &["MUTED"], &[]),
        ("HEALTH_WARN", &["OSD_FLAGS", "OSDMAP_FLAGS"], &[]),
        ("HEALTH_WARN", &["MON_DISK_LOW", "OSD_HOST_DOWN"], &["rook/ceph:MON_DISK_LOW", "rook/ceph:OSD_HOST_DOWN!"]),
        ("HEALTH_WARN", &[], &["rook/ceph:health!"]),
        ("HEALTH_ERR", &["error"], &["rook/ceph:error!"]),
    ];
    for (health, checks, expected) in cases {
        assert_eq!(faults(api.set_ceph(health, checks)).await, expected);
    }
    let long_ago = json!({"status": {"ceph": {"lastChecked": Timestamp::now() - seconds(3600)}}});
    assert_eq!(
        faults(api.set_ceph("HEALTH_OK", &[]).edit("CephCluster", "rook/ceph", long_ago)).await,
        ["rook/ceph:stale!"]
    );
    assert_eq!(faults(api.edit("CephCluster", "rook/ceph", json!({"status": 7}))).await, ["rook/ceph:status"]);
}

#[tokio::test(start_paused = true)]
async fn storage_that_cannot_be_read_is_a_fault_and_fails_no_survey() {
    let api = one_worker();
    api.throttle_only("/volumes", seconds(86400), 5);
    assert_eq!(faults(&api).await, ["Longhorn!"]);
}

#[tokio::test(start_paused = true)]
async fn a_budget_is_an_operators_only_if_the_operator_wrote_it() {
    let api = one_worker();
    let manager = json!({"longhorn.io/component": "instance-manager"});
    let osd = json!({"app": "rook-ceph-osd"});
    api.add_budget("lh/instance-manager-1", manager.clone(), None).add_budget("lh/mine", manager, None);
    api.add_budget("rook/rook-ceph-osd-host-a", osd.clone(), Some(["ceph.rook.io/v1", "CephCluster", "ceph"]));
    api.add_budget("rook/rook-ceph-osd-mine", osd, None);
    api.add_budget("pg/db-primary", json!({}), Some(["postgresql.cnpg.io/v1", "Cluster", "db"]));
    api.add_budget("pg/other-primary", json!({}), Some(["example.com/v1", "Cluster", "db"]));
    for instances in [1, 2] {
        let budgets = api.set_database(instances).cluster("m0").budgets().await.unwrap();
        let managed = budgets.iter().filter_map(|budget| {
            let manager = budget.manager.as_ref()?;
            Some((budget.name.as_str(), manager.operator.as_str(), manager.single_instance.is_some()))
        });
        let expected = [
            ("lh/instance-manager-1", "Longhorn", false),
            ("pg/db-primary", "CloudNativePG", instances == 1),
            ("rook/rook-ceph-osd-host-a", "Rook", false),
        ];
        assert_eq!(Vec::from_iter(managed), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_serves_its_nodes_data_is_no_singleton_and_needs_no_room() {
    let api = one_worker();
    api.add_instance_manager("w1").add_osd("w1");
    let node = &api.cluster("m0").facts().await.unwrap().nodes["w1"];
    assert_eq!(Vec::from_iter(&node.data_of), ["Longhorn", "Rook"]);
    assert_eq!((node.singletons.clone(), node.evictable.pods), (vec!["shop/web".to_owned()], 1));
}

#[tokio::test(start_paused = true)]
async fn two_budgets_are_waited_out_only_on_an_operators_pod() {
    let api = one_worker();
    api.add_osd("w1").cover_twice("rook/osd-w1");
    let cluster = api.cluster("m0");
    let drain = cluster.begin_drain("w1", &RULES).await.unwrap();
    assert!(drain.advance(&cluster.lookout("w1")).await.unwrap().unwrap().contains("waiting to evict rook/osd-w1"));
    api.allow_eviction("rook/osd-w1").add_pod("w1", "shop/web").cover_twice("shop/web");
    assert!(!drain.advance(&cluster.lookout("w1")).await.unwrap_err().passing);
}

#[tokio::test(start_paused = true)]
async fn only_a_databases_own_scratch_volumes_go_unasked() {
    let api = one_worker();
    let cluster = api.cluster("m0");
    api.set_database(1).add_instance("w1", &["scratch-data", "shm"]);
    assert!(cluster.begin_drain("w1", &RULES).await.is_ok());
    api.add_instance("w1", &["scratch-data", "mine"]);
    assert!(cluster.begin_drain("w1", &RULES).await.is_err());
    api.add_instance("w1", &[]).edit(
        "Pod",
        "shop/web",
        json!({"spec": {"volumes": [{"name": "shm", "emptyDir": {}}]}}),
    );
    assert!(cluster.begin_drain("w1", &RULES).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_has_yet_to_be_made_again_is_missed() {
    let api = one_worker();
    api.add_node("w2").set_database(2).add_instance("w1", &[]).add_instance("w2", &[]);
    let cluster = api.cluster("m0");
    cluster.cordon("w1", "run", &RULES, false).await.unwrap();
    cluster.begin_drain("w1", &RULES).await.unwrap().advance(&cluster.lookout("w1")).await.unwrap();
    assert!(pending_return(&cluster.lookout("w1")).await.unwrap().unwrap().contains("pod of the Cluster pg/db"));
    let second = cluster.begin_drain("w2", &RULES).await.unwrap();
    assert!(second.advance(&cluster.lookout("w2")).await.unwrap().unwrap().contains("last ready replica"));
    api.add_instance("w1", &[]);
    assert_eq!(pending_return(&cluster.lookout("w1")).await.unwrap(), None);
}
