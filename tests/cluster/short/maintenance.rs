//! What a drain waits for, and who is told of a run.

use serde_json::Value;

use crate::harness::{lab::Lab, workload::deployment};

const DRAIN: [&str; 2] = ["uses = 'drain'", "uses = 'uncordon'"];

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_drain_respects_running_work() {
    let lab = Lab::shared();
    lab.move_the_service_to_the_worker();
    lab.apply(&deployment("agent", 1, (0, 0), "nodeName: worker0,"));
    for name in ["brief", "endless", "nightly"] {
        lab.start_job(name, "worker0");
    }
    let agent = lab.placement("agent");
    let drain = lab.playbook("drain", "workers", &DRAIN);
    lab.inventory("drain = { leave = 'app=agent', wait_for = 'app in (nightly)', patience = '6s' }");
    lab.upkeel(&["plan", "--playbook", &drain])
        .exits(0)
        .says("is a Job's pod")
        .says("left to finish, and never evicted: default/nightly");

    let run = lab.start_playbook(&drain, &[]).until(&["activity=giving default/brief"]);
    assert!(lab.is_cordoned("worker0"));
    lab.let_job_finish("brief", "worker0");
    run.end().exits(1).says("drain.wait_for selects it; the Node is not left cordoned").lacks(&["event=pod_evicted"]);
    assert!(!lab.is_cordoned("worker0"));

    lab.let_job_finish("nightly", "worker0");
    lab.kubectl("wait --for=condition=Complete job nightly brief");
    let held = lab.start_playbook(&drain, &[]).end().exits(1).lacks(&["event=pod_evicted"]);
    held.has(&["step=drain", "message=default/endless", "message=--allow running-work=worker0"]);
    assert_eq!(lab.job_result("endless"), [0, 0]);

    let run = lab.start_playbook(&drain, &["--allow", "running-work=worker0"]).end().exits(0);
    let run = run.has(&["step=drain", "message=had not finished"]);
    let report = run.recorded("report.html");
    assert!(
        report.contains("3 runs by") && report.contains("<td>default/endless</td><td>1</td><td>1</td>"),
        "{report}"
    );
    lab.kubectl("wait --for=condition=Failed job endless");
    assert_eq!(["brief", "nightly"].map(|job| lab.job_result(job)), [[1, 0]; 2]);
    assert_eq!(lab.placement("agent"), agent);
    lab.kubectl("delete deployment/agent job/brief job/endless job/nightly --cascade=foreground");

    run.has(&["check=gathered", "message=default/web on master0"]);
    lab.start_agreed(&["spread", "default/web"]).end().exits(0);
    assert!(lab.placement("web").values().any(|node| node == "worker0"));
    assert!(lab.kubectl("describe node worker0").contains("MaintenanceFinished"));
    lab.assert_tidy();
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_reboot_with_no_drain_waits_for_running_work_too() {
    let lab = Lab::shared();
    lab.start_job("export", "worker0");
    let boot = || lab.on("worker0", "cat /proc/sys/kernel/random/boot_id");
    let (before, reboot) = (boot(), lab.playbook("reboot", "workers", &["uses = 'reboot'"]));
    lab.inventory("drain.wait_for = 'default/export'");
    lab.start_playbook(&reboot, &[]).end().exits(3).has(&["check=selectors", "fix=not as a name"]);

    lab.inventory("drain = { patience = '4s', leave = 'app=absent' }");
    let run = lab.start_playbook(&reboot, &[]).end().exits(1).has(&["check=selectors", "severity=warning"]);
    run.has(&["step=reboot", "message=default/export", "message=has not finished"]);
    assert_eq!(boot(), before);
    lab.let_job_finish("export", "worker0");
    lab.kubectl("wait --for=condition=Complete job export");
    lab.kubectl("delete job export --cascade=foreground");
    lab.start_playbook(&lab.playbook("reboot", "workers", &["name = 'none'\nrun = 'true'"]), &["--restart"])
        .end()
        .exits(0);
    lab.assert_tidy();
}

const ASKING: &str = r#"
[[stage]]
name = "s"
hosts = "workers"
step = [
  { name = "never", run = "touch /root/never", if = "test -e /root/absent" },
  { name = "ask", uses = "confirm", message = "Go on?" },
  { name = "work", run = "rm /root/may-work", if = "true" },
]

[[on_failure]]
run = 'echo "$UPKEEL_FAILED_STEP $UPKEEL_OUTCOME" >/root/failed'

[[on_end]]
uses = "local"
command = 'echo "$UPKEEL_OUTCOME" >>ends'
"#;

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_no_is_kept_and_everybody_is_told() {
    let lab = Lab::shared();
    lab.inventory("notify.command = 'cat >>told'");
    let playbook = lab.write("asking.toml", ASKING);
    let asked = lab.start_at_terminal(&["run", &playbook]).asked(1).answer("y").asked(2);
    let watcher = lab.start(&["watch", "--output", "json"]).until(&["event=host_waiting", "activity=for an answer"]);
    asked.answer("n").end().exits(130).has(&["step=never", "outcome=skipped"]);
    watcher.end().exits(1).has(&["event=run_finished", "outcome=cancelled"]);

    lab.start_playbook(&playbook, &[]).end().exits(3).has(&["check=refused", "allow=refused=ask"]);
    lab.start_at_terminal(&["run", &playbook, "--yes"])
        .asked(1)
        .answer("y")
        .end()
        .exits(1)
        .says("The last answer was no");
    assert_eq!(
        lab.on("worker0", "cat /root/failed; rm /root/failed; touch /root/may-work; ! test -e /root/never"),
        "work failed"
    );
    lab.start_playbook(&playbook, &[]).end().exits(0);
    assert_eq!(lab.shell("xargs <ends"), "cancelled failed done");

    let told: Vec<Value> = lab.shell("cat told").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let kinds: Vec<&str> = told.iter().map(|one| one["event"].as_str().unwrap()).collect();
    assert_eq!(kinds[..6], ["run_started", "question", "stage_started", "question", "stage_started", "run_finished"]);
    assert!(told.iter().any(|one| one["text"].as_str().unwrap().contains("worker0: work failed")), "{told:?}");
    lab.upkeel(&["watch"]).exits(0).says("No run is going on");
    lab.upkeel(&["report"]).exits(0).says("3 runs by alice@");
    lab.assert_tidy();
}
