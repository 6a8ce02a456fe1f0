//! Drains that cannot finish, and cordons that are not ours.

use crate::harness::lab::Lab;

const DRAIN: [&str; 3] = ["uses = 'drain'", "uses = 'uncordon'", "uses = 'ready'"];

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_drain_forces_nothing_and_undoes_only_its_own_cordon() {
    let lab = Lab::shared();
    let playbook = lab.playbook("drain", "worker0", &DRAIN);
    let spec =
        r#"{"spec":{"nodeName":"worker0","terminationGracePeriodSeconds":1,"volumes":[{"name":"v","emptyDir":{}}]}}"#;
    lab.kubectl(&format!("run bare --image=registry.k8s.io/pause:3.10 --overrides={spec}"));
    lab.start_playbook(&playbook, &[])
        .end()
        .exits(3)
        .says("default/bare would lose its emptyDir")
        .says("default/bare has no controller");
    lab.inventory("drain = { delete_emptydir_data = ['default/bare'], evict_unmanaged = ['default/other'] }");
    let blocked = lab.start_playbook(&playbook, &[]).end().exits(3);
    blocked.has(&["severity=warning", "message=emptyDir"]).has(&["allow=drain=default/bare", "message=no controller"]);
    assert!(!lab.is_cordoned("worker0") && lab.get("pod bare")["metadata"]["deletionTimestamp"].is_null());

    lab.inventory("drain = { delete_emptydir_data = true, evict_unmanaged = true }");
    lab.upkeel(&["plan", "--playbook", &playbook]).exits(0).says("and its emptyDir data is lost: default/bare");
    lab.kubectl("label pod bare kept=yes");
    lab.kubectl("wait --for=condition=Ready pod bare");
    lab.kubectl("create pdb strict --selector=kept=yes --min-available=1");
    let stuck = lab.start_playbook(&playbook, &["--timeout", "drain=15s"]).end().exits(1);
    let stuck =
        stuck.has(&["outcome=timed_out", "message=default/bare", "message=budget strict", "message=not left cordoned"]);
    stuck.has(&["event=diagnosis", "cause=the disruption budget strict does not let default/bare go"]);
    assert!(!lab.is_cordoned("worker0"));

    lab.kubectl("delete pdb strict");
    lab.kubectl("cordon worker0");
    lab.inventory("");
    lab.start_playbook(&playbook, &["--allow", "drain=default/bare"])
        .end()
        .exits(0)
        .has(&["step=uncordon", "outcome=skipped"]);
    assert!(lab.is_cordoned("worker0") && !lab.kubectl("get pods").contains("bare"));
    lab.kubectl("uncordon worker0");
    lab.assert_tidy();
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_pod_that_lands_during_a_drain_is_not_passed_over() {
    let lab = Lab::shared();
    let land = |name: &str| {
        let spec = r#"{"spec":{"nodeName":"worker0","terminationGracePeriodSeconds":1}}"#;
        lab.kubectl(&format!("run {name} --image=registry.k8s.io/pause:3.10 --overrides={spec}"));
        lab.kubectl(&format!("wait --for=condition=Ready pod {name}"));
    };
    land("early");
    lab.kubectl("create pdb strict --selector=run=early --min-available=1");
    lab.inventory("drain.evict_unmanaged = ['default/early']");
    let playbook = lab.playbook("drain", "worker0", &[DRAIN[0], "name = 'work'\nrun = 'touch /root/worked'", DRAIN[1]]);
    let run = lab.start_playbook(&playbook, &[]).until(&["activity=waiting to evict default/early"]);
    land("late");
    lab.kubectl("delete pdb strict");
    run.end().exits(1).has(&["step=drain", "outcome=failed", "message=default/late has no controller"]);
    lab.on("worker0", "test ! -e /root/worked");
    lab.get("pod late");

    lab.start_playbook(&playbook, &["--allow", "drain=default/late"]).end().exits(0);
    assert!(!lab.kubectl("get pods").contains("late"));
    lab.on("worker0", "rm /root/worked");
    lab.assert_tidy();
}
