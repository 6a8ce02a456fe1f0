//! Workers that die, with `rollout.tolerate_lost`.

use serde_json::json;

use crate::harness::{
    lab::{Lab, OLD, eventually},
    workload::deployment,
};

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_run_goes_on_without_a_dead_worker_and_one_that_never_returns() {
    let lab = Lab::quick(OLD, 1, 4);
    // Kubernetes would take five minutes to replace a dead Node's pods, and the budget would hold every drain until then.
    lab.kubectl("delete deployment,pdb web");
    lab.apply(&deployment("db", 1, (0, 0), "nodeSelector: {kubernetes.io/hostname: worker3},"));
    lab.kubectl("rollout status deployment db");
    let pod = lab.kubectl("get pods -l app=db -o name");
    lab.power_off("worker3");
    let reboot = lab.playbook(
        "reboot",
        "workers",
        &["uses = 'drain'", "uses = 'reboot'\ntimeout = '45s'\ngrace = '1s'", "uses = 'uncordon'"],
    );
    let blocked = lab.start_playbook(&reboot, &[]).end().exits(3).has(&["check=ssh", "message=default/db-"]);
    assert!(blocked.next().unwrap().ends_with("--exclude worker3") && blocked.events(&["host=worker3"]).len() == 1);

    lab.inventory("rollout = {tolerate_lost = 2, canary = 'worker0'}");
    let boot = |host| lab.on(host, "cat /proc/sys/kernel/random/boot_id");
    let boots = ["worker1", "worker2"].map(boot);
    let mut run = lab.start_playbook(&reboot, &[]).until(&["host=worker0", "step=ready", "outcome=ok"]);
    let second = run.next_event(&["step=reboot", "event=step_started"]).unwrap()["host"].as_str().unwrap().to_owned();
    lab.control(&["power-off", &second]);
    let run = run.end().exits(0).says(&format!("{second} is down"));
    assert_eq!(run.last_event()["unfinished"], json!([second, "worker3"]));
    let last = if second == "worker1" { "worker2" } else { "worker1" };
    assert!(!boots.contains(&boot(last)) && !lab.is_cordoned(last));
    lab.upkeel(&["status"]).exits(1).says(&format!("{second}: upkeel drained it"));

    let take_out =
        |more: &[&str]| lab.start_agreed(&[&["host", "out", "worker3", "--reason", "dead"], more].concat()).end();
    let marked = take_out(&[]).exits(0);
    assert!(
        lab.kubectl("get pods -o name").contains(&pod)
            && !lab.get("node worker3").to_string().contains("out-of-service")
    );
    lab.start_as_told(&marked.told("--powered-off")).end().exits(0);
    eventually(|| {
        Some(lab.kubectl("get pods -o name")).filter(|pods| !pods.contains(&pod)).ok_or("it is still there".into())
    });

    lab.power_on("worker3");
    lab.power_on(&second);
    lab.start_agreed(&["host", "in", "worker3"]).end().exits(0);
    lab.kubectl("delete deployment db");
    let before = boot("worker3");
    lab.start_as_told(&run.told("--limit")).end().exits(0).lacks(&["host=worker0", "step=drain"]);
    assert!(boot("worker3") != before && lab.hosts().all(|host| !lab.is_cordoned(host)));
    lab.assert_tidy();
}
