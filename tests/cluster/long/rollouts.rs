//! Which workers go together, and what their pods go through.

use crate::harness::{
    lab::Lab,
    state::is_ready,
    watch::{Peak, cordoned},
    workload::{budget, deployment, recreated},
};

const CYCLE: &str = "[[stage]]\nname = 'cycle'\nhosts = 'workers'\nstrategy = 'rolling'
step = [{ uses = 'drain' }, { run = 'sleep 3' }, { uses = 'uncordon' }, { uses = 'ready' }]";

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn zones_replicas_steering_and_a_blocked_node() {
    let lab = Lab::fresh(1, 5);
    let cycle = lab.write("cycle.toml", CYCLE);
    lab.kubectl("label node worker0 worker1 worker2 rack=a");
    lab.kubectl("label node worker3 worker4 rack=b");
    lab.inventory("rollout = { max_unavailable = 4, zone_label = 'rack', max_per_zone = 1 }");
    // With no budget, two replicas start on Nodes that are drained together, and two others on one Node.
    lab.kubectl("cordon worker0 worker2 worker4");
    lab.apply(&deployment("apart", 2, (5, 0), "topologySpreadConstraints: [{maxSkew: 1, topologyKey: rack, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: apart}}}],"));
    lab.kubectl("rollout status deployment apart");
    lab.kubectl("cordon worker3");
    lab.apply(&(deployment("together", 2, (5, 0), "") + &recreated("alone", (0, 0))));
    lab.kubectl("wait --for=condition=Available deployment --all");
    lab.kubectl("rollout status deployment together");
    lab.kubectl("uncordon worker0 worker2 worker3 worker4");

    let fewest =
        |pods: &mut dyn Iterator<Item = &serde_json::Value>| -(pods.filter(|pod| is_ready(pod)).count() as i64);
    let apart = Peak::of("/api/v1/namespaces/default/pods?labelSelector=app=apart", fewest);
    let together = Peak::of("/api/v1/namespaces/default/pods?labelSelector=app=together", fewest);
    let dns = Peak::of("/api/v1/namespaces/kube-system/pods?labelSelector=k8s-app=kube-dns", fewest);
    let (in_a, in_all) =
        (Peak::of("/api/v1/nodes?labelSelector=rack=a", cordoned), Peak::of("/api/v1/nodes?", cordoned));
    let run = lab.start_playbook(&cycle, &[]).end().exits(0);
    let run = run.has(&["check=replicas", "message=default/alone-"]).has(&["activity=last ready replica"]);
    assert_eq!([apart.end(), together.end(), in_a.end(), in_all.end()], [-1, -1, 1, 2]);
    assert!(dns.end() < 0);
    assert_eq!(run.events(&["line=evicting default/together-"]).len(), 2, "a pod moved twice");
    lab.assert_tidy();

    lab.kubectl("cordon worker0 worker2 worker3 worker4");
    lab.apply(&(recreated("stuck", (0, 0)) + &budget("stuck", 0)));
    lab.kubectl("rollout status deployment stuck");
    lab.kubectl("uncordon worker0 worker2 worker3");
    let before = lab.placement("stuck");
    let run = lab.start_playbook(&cycle, &["--timeout", "drain=45s"]).end().exits(1);
    let run =
        run.has(&["check=capacity", "message=worker4 is out of service"]).has(&["host=worker1", "outcome=timed_out"]);
    assert_eq!(run.events(&["step=ready", "outcome=ok"]).len(), 4);
    assert_eq!(lab.placement("stuck"), before);
    assert!(!lab.is_cordoned("worker1") && lab.is_cordoned("worker4"));
    assert!(!lab.get("nodes").to_string().contains("upkeel/pending"));
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_canary_despite_old_marks_a_gate_after_a_slow_step_and_a_slot_that_stays_taken() {
    let lab = Lab::fresh(1, 2);
    let most_cordoned = |run: &dyn Fn()| {
        let peak = Peak::of("/api/v1/nodes?", cordoned);
        run();
        peak.end()
    };
    let cycle = lab.write("cycle.toml", CYCLE);
    lab.kubectl("annotate node worker0 worker1 upkeel/evicted={}");
    let wide = || drop(lab.start_playbook(&cycle, &["--max-unavailable", "2", "--timeout", "drain=2m"]).end().exits(0));
    assert_eq!(most_cordoned(&wide), 1, "the canary was not alone");
    lab.assert_tidy();

    lab.inventory("rollout.gate = 'echo gate >>order'");
    let slow = "uses = 'local'\ncommand = 'sleep 61; echo slow >>order'";
    let slow = lab.playbook("slow", "worker0", &["uses = 'gate'", slow, "uses = 'drain'", "uses = 'uncordon'"]);
    lab.start_playbook(&slow, &[]).end().exits(0);
    assert_eq!(lab.shell("xargs <order"), "gate slow gate");

    lab.write("cycle.toml", &CYCLE.replace("sleep 3", "false"));
    lab.start_playbook(&cycle, &["--limit", "worker0"]).end().exits(1);
    lab.write("cycle.toml", CYCLE);
    lab.pin_a_pod();
    let stuck = || drop(lab.start_playbook(&cycle, &["--timeout", "drain=10s"]).end().exits(1));
    assert_eq!(most_cordoned(&stuck), 1, "worker0's slot was given away");
    assert!(lab.is_cordoned("worker0"));
    lab.unpin_the_pod();
    lab.start_playbook(&cycle, &[]).end().exits(0);
    lab.assert_healthy();
    lab.assert_tidy();
}
