//! The scripts that explain a crash, run over pod logs that come and go as the kubelet's do.

use crate::host::prelude;

/// `start POD NUMBER LINE` writes the log of one start of a pod's container, and `log POD NUMBER` names it.
const KUBELET: &str = r#"
POD_LOGS=$1
log() { echo "$POD_LOGS/kube-system_kube-apiserver-master0_$1/kube-apiserver/$2.log"; }
start() {
  mkdir -p "$(dirname "$(log "$1" "$2")")"
  echo "2026-01-01T00:00:00Z stderr F $3" >"$(log "$1" "$2")"
}
"#;

fn run(parts: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let script = [prelude!(), include_str!("../../../../host/sh/crash.sh"), KUBELET, &parts.join("\n")].concat();
    let output = std::process::Command::new("sh").args(["-c", &script, "sh"]).arg(folder.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// What the guard notices in `events` during a swap, and how many starts it counts.
fn guard(events: &str) -> String {
    let swap = r#"
        doing() { :; }
        notice() { echo "$*"; }
        watch() { count_starts kube-apiserver; }
        start old 0 serving
        watch"#;
    run(&[include_str!("../../../../host/sh/starts.sh"), swap, events, "echo $starts"])
}

fn crashes(events: &str) -> String {
    run(&[events, "set -- 40", include_str!("../../../../host/sh/crashes.sh")])
}

#[test]
fn the_guard_names_a_crash_whether_or_not_its_first_log_is_left() {
    let crashed = "start new 0 'Error: first'; watch";
    assert_eq!(guard(crashed), "1\n");
    assert_eq!(
        guard(&format!("{crashed}; start new 1 starting; watch")),
        "watching the new kube-apiserver, which has crashed: Error: first\n2\n"
    );
    assert_eq!(
        guard(&format!("{crashed}; start new 1 'Error: second'; rm \"$(log new 0)\"; watch")),
        "watching the new kube-apiserver, which has crashed: Error: second\n2\n"
    );
}

#[test]
fn a_restart_of_the_outgoing_pod_is_no_crash_of_the_new_one() {
    assert_eq!(guard("start old 1 'Error: lease lost'; watch; start new 0 serving; watch"), "1\n");
}

#[test]
fn a_component_is_reported_while_it_backs_off_and_just_after_a_restart() {
    assert_eq!(crashes("start pod 3 'Error: bad flag'"), "kube-apiserver Error: bad flag\n");
    let running = "start pod 3 serving; exec 7>>\"$(log pod 3)\"";
    let after = |age| format!("start pod 2 'Error: bad flag'; touch -d '{age} ago' \"$(log pod 2)\"; {running}");
    assert_eq!(crashes(&after("5 seconds")), "kube-apiserver Error: bad flag\n");
    assert_eq!(crashes(&after("1 hour")), "");
    assert_eq!(crashes(running), "");
    assert_eq!(crashes("start pod 0 'shutting down'"), "");
}
