use serde_json::{Value, json};

use super::*;

/// Each entry comes with the second at which it was written.
fn run(admin: &str, entries: &[(i64, Value)]) -> RunLog {
    let header =
        json!({"format": 1, "run": "r", "admin": admin, "command": "upgrade", "subject": "upgrade", "upkeel": admin});
    let line = |(second, entry): &(i64, Value)| {
        let mut entry = entry.clone();
        entry["time"] = json!(Timestamp::from_second(*second).unwrap());
        format!("{entry}\n")
    };
    let log = RunLog::parse(&format!("{header}\n{}", entries.iter().map(line).collect::<String>())).unwrap();
    assert_eq!(log.entries.len(), entries.len());
    log
}

#[test]
fn a_hosts_text_stays_text() {
    let text = "\"><img src=x>&\x1b";
    let step = |name, outcome| {
        json!({"event": "step_finished", "host": text, "stage": text, "step": name, "outcome": outcome, "seconds": 5.0,
            "message": text, "last_lines": [text]})
    };
    let versions = json!({"versions": {text: {"kernel": text}}});
    let entries = [
        (
            0,
            json!({"event": "finding", "check": text, "severity": "warning", "host": text, "message": text, "fix": text, "blocks": false}),
        ),
        (0, versions.clone()),
        (15, step(text, "failed")),
        (15, step("probe", "ok")),
        (15, step("backup", "ok")),
        (15, json!({"event": "diagnosis", "host": text, "cause": text, "evidence": text, "fix": text, "folder": text})),
        (15, json!({"event": "pod_evicted", "host": text, "pod": text, "workload": text, "cut_short": true})),
        (15, versions),
        (
            20,
            json!({"event": "run_finished", "outcome": "failed", "message": text, "unfinished": [text], "next": text}),
        ),
    ];
    let html = render(text, &[run(text, &entries), run(text, &entries)]);
    assert!(!html.contains("<img") && !html.contains('\x1b') && html.contains("left:50.00%;width:25.00%"), "{html}");
    assert_eq!(html.matches("<h2>").count(), 9);
    assert!(html.contains("&quot;&gt;&lt;img src=x&gt;&amp;"));
}

#[test]
fn a_shortage_whose_end_no_run_saw_is_not_passed_over() {
    let evicted =
        |host| json!({"event": "pod_evicted", "host": host, "pod": "a/p", "workload": "a/web", "cut_short": false});
    let restored = json!({"event": "workload_restored", "host": "w2", "workload": "a/web", "since": Timestamp::UNIX_EPOCH, "seconds": 4});
    let html =
        render("prod", &[run("alice", &[(1, evicted("w1"))]), run("alice", &[(2, evicted("w2")), (6, restored)])]);
    assert!(html.contains("<td>at least 4s; not measured for w1</td>"), "{html}");
}

#[test]
fn a_version_is_shown_only_for_a_time_at_which_it_was_seen() {
    let both = json!({"versions": {"a": {"kubelet": "v1.32.3"}, "b": {"kubelet": "v1.32.3"}}});
    let only_before = render("prod", &[run("alice", &[(0, both.clone())])]);
    assert!(only_before.contains("<td>a</td><td>v1.32.3</td>"), "{only_before}");

    let without_b = json!({"versions": {"a": {"kubelet": "v1.33.4"}}});
    let html = render("prod", &[run("alice", &[(0, both.clone())]), run("alice", &[(1, both), (2, without_b)])]);
    assert!(html.contains("<td>a</td><td>v1.32.3</td><td>v1.33.4</td>"), "{html}");
    assert!(
        html.contains("<td>b</td><td>v1.32.3</td>") && !html.contains("<td>v1.32.3</td><td>v1.32.3</td>"),
        "{html}"
    );
}

#[test]
fn a_trial_that_was_finished_is_headed_as_an_upgrade() {
    let entries = [(0, json!({"versions": {}}))];
    let trial = || {
        let mut log = run("alice", &entries);
        log.header.subject = TRIAL.into();
        log
    };
    assert!(render("prod", &[trial()]).contains("<h1>upkeel trial: prod</h1>"));
    assert!(render("prod", &[trial(), run("alice", &entries)]).contains("<h1>upkeel upgrade: prod</h1>"));
}

#[test]
fn versions_go_from_the_first_run_to_the_last_and_shortages_count_once() {
    let at = |version| json!({"versions": {"w": {"kubelet": version}}});
    let short = |since: i64, seconds| json!({"event": "workload_restored", "host": "w", "workload": "a/web", "since": Timestamp::from_second(since).unwrap(), "seconds": seconds});
    let end = json!({"event": "run_finished", "outcome": "done", "message": "It is at v1.33.4.", "unfinished": []});
    let runs = [
        run("alice", &[(0, at("v1.30.3")), (40, short(10, 20)), (40, short(15, 5)), (50, short(25, 15))]),
        run("bob", &[(900, at("v1.33.4")), (950, short(910, 7)), (960, at("v1.33.4")), (960, end)]),
    ];
    let html = render("prod", &runs);
    for part in [
        "<td>w</td><td>v1.30.3</td><td>v1.33.4</td>",
        "<td>37s</td>",
        "2 runs by alice, bob",
        "it was killed",
        "verdict done",
    ] {
        assert!(html.contains(part), "{part}: {html}");
    }
}
