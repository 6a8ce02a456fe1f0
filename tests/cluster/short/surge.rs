//! Workloads with one replica, and the traffic that comes from outside.

use crate::harness::{
    lab::{Lab, NEW, release},
    run::Signal,
    state::{is_ready, items},
    watch::Peak,
    workload::{lone_replica, recreated},
};

const NO_TRAFFIC: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

fn serving(pods: &mut dyn Iterator<Item = &serde_json::Value>) -> i64 {
    pods.filter(|pod| is_ready(pod)).count() as i64
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_lone_replica_is_replaced_first_unless_two_may_never_run() {
    let lab = Lab::shared();
    let playbook = lab.playbook("drain", "worker0", &["uses = 'drain'", "uses = 'uncordon'", "uses = 'ready'"]);
    lab.kubectl("cordon master0");
    lab.apply(&(lone_replica() + &recreated("single", (2, 0))));
    lab.kubectl("wait --for=condition=Available deployment lone single");
    lab.kubectl("uncordon master0");
    lab.kubectl(&format!("label node master0 {NO_TRAFFIC}-"));
    let (first, generation) = (lab.placement("lone"), lab.get("deployment lone")["metadata"]["generation"].clone());
    let plan = || lab.upkeel(&["plan", "--to", NEW, "--bundle", &release()]);
    lab.inventory("drain.surge = false");
    plan().exits(3).says("the budget default/lone never allows");
    lab.inventory("");
    plan().exits(0).says("replaced before it is evicted, if another Node has room: default/lone");
    // A plan keeps the kubeadm that it asked, for the upgrade.
    lab.on("master0", "rm -r /var/lib/upkeel/stage");

    // A drain that is given up leaves the pod that was there, as its ReplicaSet's only one.
    lab.kubectl("create pdb stop --selector=app=lone --min-available=9");
    lab.kubectl("delete pdb lone");
    let stopped = lab.start_playbook(&playbook, &[]).until(&["activity=starting its replacement"]);
    assert!(!lab.get("node worker0")["metadata"]["labels"][NO_TRAFFIC].is_null());
    stopped.interrupt(2).end().exits(130);
    lab.wait_on("master0", "test $(kubectl get pods -l app=lone -o name | wc -l) = 1");
    assert_eq!(lab.placement("lone"), first);
    assert_eq!(items(&lab.get("pods -l app=lone"))[0]["metadata"]["ownerReferences"][0]["controller"], true);
    lab.kubectl("delete pdb stop");
    lab.apply(&lone_replica());

    for command in
        ["cordon master0", "delete pods -l app=single", "uncordon master0", "rollout status deployment single"]
    {
        lab.kubectl(command);
    }

    let fewest = Peak::of("/api/v1/namespaces/default/pods?labelSelector=app=lone", |pods| -serving(pods));
    let most = Peak::of("/api/v1/namespaces/default/pods?labelSelector=app=single", serving);
    let killed = lab.start_playbook(&playbook, &[]).until(&["activity=starting its replacement"]);
    killed.signal(Signal::KILL).end();
    lab.start_playbook(&playbook, &[]).end().exits(0);
    assert_eq!([fewest.end(), most.end()], [-1, 1]);
    assert_eq!(Vec::from_iter(lab.placement("lone").into_values()), ["master0"]);
    assert_eq!(lab.get("deployment lone")["metadata"]["generation"], generation);

    // Only the workload that was down is in the last message.
    lab.kubectl(&format!("label node master0 {NO_TRAFFIC}="));
    let back = lab.playbook("back", "master0", &["uses = 'drain'", "uses = 'uncordon'", "uses = 'ready'"]);
    let cost = lab.start_playbook(&back, &[]).end().exits(0).last_event()["cost"].clone();
    assert_eq!(Vec::from_iter(cost["down_seconds"].as_object().unwrap().keys()), ["default/single"]);
    assert!(cost["down_seconds"]["default/single"].as_u64() >= Some(2) && cost["api_away_seconds"].is_f64(), "{cost}");
    assert!(!lab.get("node master0")["metadata"]["labels"][NO_TRAFFIC].is_null());
    lab.kubectl("delete deployment/lone deployment/single service/lone pdb/lone --cascade=foreground");
    lab.assert_tidy();
}
