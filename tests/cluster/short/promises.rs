//! What a run leaves behind, and what it says, when the cluster or an earlier run is in the way.

use std::collections::BTreeMap;

use jiff::Timestamp;
use regex::Regex;

use crate::harness::{
    lab::{Lab, eventually, kubectl},
    run::{Ended, Run},
    workload::daemon_set,
};

const DRAIN: &str = "uses = 'drain'";
const UNCORDON: &str = "uses = 'uncordon'";
const FLASH: &str = "name = 'flash'\nrun = 'false'";

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_drain_leaves_no_mark_and_an_old_mark_means_nothing() {
    let lab = Lab::shared();
    let command = format!("{:?} get node worker0 -o jsonpath={{.metadata.annotations}}; echo", kubectl());
    let look = format!("name = 'look'\nuses = 'local'\ncommand = '{command}'");
    let playbook = lab.playbook("marks", "worker0", &[DRAIN, &look, UNCORDON]);
    let run = lab.start_playbook(&playbook, &[]).end().exits(0);
    lab.assert_tidy();
    run.has(&["step=ready", "outcome=ok"]);

    lab.kubectl(r#"annotate node worker0 upkeel/evicted={"default/long-gone":9}"#);
    let status = lab.upkeel(&["status"]).exits(0);
    assert!(!status.stdout.contains("Unfinished"), "{}", status.stdout);
    let run = lab.start_playbook(&playbook, &[]).end().exits(0).lacks(&["check=resume"]);
    run.has(&["step=look", "line=upkeel/cordoned-by"]).lacks(&["step=look", "line=long-gone"]);
    lab.assert_tidy();
}

/// A priority level with no seats, for the user of admin.conf.
const JAIL: &str = "---
{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: PriorityLevelConfiguration, metadata: {name: jail}, spec: {type: Limited,
  limited: {nominalConcurrencyShares: 0, lendablePercent: 0, borrowingLimitPercent: 0, limitResponse: {type: Reject}}}}
---
{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, metadata: {name: jail}, spec: {matchingPrecedence: 100,
  priorityLevelConfiguration: {name: jail}, rules: [{subjects: [{kind: User, user: {name: kubernetes-admin}}],
    resourceRules: [{verbs: ['*'], apiGroups: ['*'], resources: ['*'], clusterScope: true, namespaces: ['*']}]}]}}";

const LOGIN: &str = "sed -n 's/^ *client-.*-data: //p' /etc/kubernetes/admin.conf | base64 -d >/root/admin.pem";

/// Even that level serves one request at a time, so this sends one whose body never comes. It fails unless the next gets 429.
const TAKE_THE_SEAT: &str = r#"url=https://127.0.0.1:6443/api/v1/namespaces/default/configmaps
    systemctl stop seat || true
    systemd-run -q --collect -u seat sh -c "sleep 60 | curl -sk --cert /root/admin.pem -H Content-Type:application/json -X POST -T - $url"
    timeout 5 sh -c "until curl -sk --cert /root/admin.pem $url | grep 'Too many requests'; do sleep 0.5; done""#;

/// The API server exempts this user from every priority level.
const SUPER_ADMIN: &str = "kubectl --kubeconfig /etc/kubernetes/super-admin.conf";

/// From this level on, the API server logs each request.
fn set_log_level(lab: &Lab, level: u8) {
    let put = "curl -fsk --cert /root/admin.pem -X PUT https://127.0.0.1:6443/debug/flags/v";
    lab.on("master0", &format!("{LOGIN}; {put} -d {level}"));
}

/// When the API server turned each of upkeel's requests away, by its verb and path. upkeel names no user agent.
fn rejections(lab: &Lab, since: Timestamp) -> BTreeMap<String, Vec<Timestamp>> {
    let log = lab.on("master0", r#"grep -h 'userAgent="".* resp=429' /var/log/pods/*/kube-apiserver/*.log || true"#);
    let request = Regex::new(r#"^(\S+) .* verb="(\w+)" URI="([^"]*)""#).unwrap();
    let mut found = BTreeMap::<String, Vec<Timestamp>>::new();
    for parts in log.lines().map(|line| request.captures(line).unwrap()) {
        let time = parts[1].parse().unwrap();
        if time >= since {
            found.entry(format!("{} {}", &parts[2], &parts[3])).or_default().push(time);
        }
    }
    found
}

/// Answers upkeel with 429 from `begin` until one request has come three times. None may come back before its time.
fn throttled(lab: &Lab, begin: impl FnOnce() -> Run) -> Run {
    set_log_level(lab, 3);
    lab.apply(JAIL);
    lab.wait_on("master0", TAKE_THE_SEAT);
    let (since, mut run) = (Timestamp::now(), begin());
    let tries = eventually(|| {
        let tries = rejections(lab, since);
        let is_enough = tries.values().any(|times| times.len() >= 3);
        assert!(is_enough || !run.has_ended(), "upkeel gave up: {tries:#?}");
        if is_enough { Ok(tries) } else { Err(format!("upkeel does not ask again: {tries:#?}")) }
    });
    lab.on("master0", &format!("{SUPER_ADMIN} delete flowschema jail; systemctl stop seat"));
    set_log_level(lab, 0);
    lab.on("master0", "rm /root/admin.pem");
    for (request, times) in tries {
        // Retry-After is at least a second. The log's times are those of its lines, which may come a little late.
        let is_patient = |pair: &[Timestamp]| pair[1].duration_since(pair[0]).as_millis() >= 800;
        assert!(times.windows(2).all(is_patient), "{request} came at {times:?}");
    }
    run
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn requests_that_get_429_are_made_again_when_the_server_says() {
    let lab = Lab::shared();
    let hold = |name: &str| {
        format!("name = '{name}'\nuses = 'local'\ncommand = 'echo held; until rm go 2>/dev/null; do sleep 0.1; done'")
    };
    let playbook =
        lab.playbook("busy", "worker0", &["uses = 'gate'", &hold("first"), DRAIN, &hold("second"), UNCORDON]);
    let mut run = lab.start_playbook(&playbook, &[]);
    for step in ["step=first", "step=second"] {
        let held = run.until(&[step, "line=held"]);
        run = throttled(&lab, || {
            lab.write("go", "");
            held
        });
    }
    run.end().exits(0).has(&["step=uncordon", "outcome=ok"]);
    let gate = lab.playbook("busy", "worker0", &["uses = 'gate'"]);
    let surveying = throttled(&lab, || lab.start_playbook(&gate, &[]));
    surveying.end().exits(0).lacks(&["severity=unknown"]);
    lab.kubectl("delete prioritylevelconfiguration jail");
    assert!(!lab.is_cordoned("worker0"));
    lab.assert_tidy();
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn only_a_daemon_set_that_the_work_broke_is_waited_for() {
    let lab = Lab::shared();
    lab.on("worker0", "mkdir -p /root/flags; touch /root/flags/crashing");
    lab.apply(&(daemon_set("crashing", "exit 1") + &daemon_set("fragile", "busybox sleep 9999")));
    lab.kubectl("rollout status daemonset fragile");
    lab.kubectl(
        "wait --for=jsonpath={.status.containerStatuses[0].lastState.terminated.exitCode}=1 pod -l app=crashing",
    );
    let harmless = lab.playbook("harmless", "worker0", &[DRAIN, UNCORDON, "uses = 'ready'\ntimeout = '1m'"]);
    let run = lab.start_playbook(&harmless, &[]).end().exits(0).lacks(&["check=daemons", "message=fragile"]);
    run.has(&[
        "check=daemons",
        "severity=warning",
        "host=worker0",
        "message=the DaemonSet default/crashing is not ready here already",
    ]);

    let unready = format!("{:?} wait --for=condition=Ready=false pod -l app=fragile", kubectl());
    let steps =
        [DRAIN, "run = 'touch /root/flags/fragile'", &format!("uses = 'local'\ncommand = '{unready}'"), UNCORDON];
    let harmful = lab.playbook("harmful", "worker0", &steps);
    let stuck = || {
        let run = lab.start_playbook(&harmful, &["--timeout", "ready=5s"]).end().exits(1);
        run.has(&["step=ready", "outcome=timed_out", "message=fragile"]).lacks(&["step=ready", "message=crashing"])
    };
    stuck().has(&["event=run_finished", "message=worker0 (at ready, not cordoned)"]);
    stuck().says("--allow daemons=default/fragile");
    lab.start_playbook(&harmful, &["--allow", "daemons=default/fragile", "--timeout", "ready=1m"]).end().exits(0);

    lab.kubectl("delete daemonset crashing fragile --cascade=foreground");
    lab.on("worker0", "rm -r /root/flags");
    lab.assert_tidy();
}

/// Leaves worker0 cordoned, at the step `flash` of the playbook `firmware`.
fn fail_to_flash(lab: &Lab) -> Ended {
    let run = lab.start_playbook(&lab.playbook("firmware", "worker0", &[DRAIN, FLASH, UNCORDON]), &[]).end().exits(1);
    assert!(lab.is_cordoned("worker0"));
    run
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_node_that_a_playbook_left_cordoned_is_put_back_only_on_purpose() {
    let lab = Lab::shared();
    let failed = fail_to_flash(&lab);
    let other = lab.playbook("other", "worker0", &[DRAIN, UNCORDON]);
    let blocked = lab.start_playbook(&other, &[]).end().exits(3).has(&[
        "check=playbook",
        "severity=blocker",
        "message=firmware",
        "message=flash",
        "fix=firmware.toml",
        "allow=playbook=firmware",
    ]);
    assert!(lab.is_cordoned("worker0"));
    failed.has(&["event=run_finished", "message=Left in the middle of a stage: worker0 (at flash, cordoned)"]);

    // However many runs have failed, only the last is news.
    for _ in 0..2 {
        let again = lab.follow(&blocked).exits(1).has(&["step=flash", "outcome=failed"]);
        assert_eq!(again.events(&["check=resume", "message=flash"]).len(), 1, "{}", again.stdout);
    }

    lab.start_playbook(&other, &["--allow", "playbook=another"]).end().exits(3);
    lab.start_playbook(&other, &["--allow", "playbook=firmware"]).end().exits(0).lacks(&["step=flash"]);
    assert!(!lab.is_cordoned("worker0"));
    lab.assert_tidy();
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_drain_that_is_given_up_keeps_an_earlier_runs_cordon() {
    let lab = Lab::shared();
    fail_to_flash(&lab);
    lab.pin_a_pod();
    let mended = lab.playbook("firmware", "worker0", &[DRAIN, &FLASH.replace("false", "true"), UNCORDON]);
    let cancelled = || lab.start_playbook(&mended, &[]).until(&["line=evicting"]).interrupt(2).end().exits(130);
    let timed_out = || lab.start_playbook(&mended, &["--timeout", "drain=3s"]).end().exits(1);
    for give_up in [&cancelled as &dyn Fn() -> Ended, &timed_out] {
        let run = give_up();
        assert!(lab.is_cordoned("worker0"));
        run.has(&["step=drain", "message=the Node stays cordoned, as an earlier run left it"])
            .has(&["event=run_finished", "message=worker0 (at drain, cordoned)"]);
    }
    lab.unpin_the_pod();
    lab.start_playbook(&mended, &[]).end().exits(0).has(&["step=flash", "outcome=ok"]);
    assert!(!lab.is_cordoned("worker0"));
    lab.assert_tidy();
}

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn a_failure_on_the_laptop_is_not_followed_by_a_hosts_evidence() {
    let lab = Lab::shared();
    let run = |step: &str| lab.start_playbook(&lab.playbook("laptop", "worker0", &[step]), &["--restart"]).end();
    lab.inventory("rollout.gate = './no-such-program'");
    for step in ["uses = 'gate'", "uses = 'local'\ncommand = 'echo no route to the balancer; false'"] {
        let failed = run(step).exits(1).has(&["event=step_finished", "outcome=failed"]).lacks(&["event=diagnosis"]);
        assert!(!failed.folder().join("evidence").exists());
        // It had the lock and has started over, so a second --restart would only lose work.
        assert!(!failed.next().unwrap().contains("--restart"));
    }

    let flood = "uses = 'local'\ncommand = 'echo the start; yes $(printf %0999d 0) | head -n 200000; echo the end'";
    let log = run(flood).exits(0).recorded("steps/worker0/local.log");
    assert!(log.len() < 3 << 20, "{} bytes were kept", log.len());
    assert!(log.starts_with("the start\n") && log.ends_with("the end\n"));
    lab.assert_tidy();
}
