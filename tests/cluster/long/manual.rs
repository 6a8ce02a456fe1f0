//! The maintenance of docs/getting-started.md: its commands in its order, with its inventory, on a cluster with work in progress.

use serde_json::Value;

use crate::harness::{
    history::History,
    lab::{Lab, NEW, OLD},
    manual::{blocks, commands},
    state::items,
    upkeep::Updates,
};

const PAGE: &str = "getting-started.md";
const HEADING: &str = "A whole maintenance";

#[test]
#[ignore = "needs root and the lab; see docs/testing.md"]
fn the_manuals_maintenance_over_two_windows() {
    let lab = Lab::fresh(1, 4);
    let updates = Updates::serve(&lab);
    lab.hosts().for_each(|host| updates.offer(&lab, host, "apt"));
    lab.shell(&format!("mkdir {NEW}; ln -s $LAB/release/{NEW}/{{bin,images}} $LAB/packages/updates/runtime {NEW}"));
    lab.shell("printf '#!/bin/sh\\ncat >>told\\n' >tell-the-team; chmod +x tell-the-team");
    let [settings] = &blocks(PAGE, HEADING, "toml")[..] else { panic!("the page has one inventory") };
    let settings = settings.replace("rack1-n01", "worker3").replace("30m", "20s").replace("2.1.9", &updates.containerd);
    lab.shell(&format!("(echo 'name = \"lab\"'; cat lab.toml {}) >prod.toml", lab.write("settings", &settings)));
    let [plan, first_night, watch, second_night, spread, report] = &commands(PAGE, HEADING);
    let start = |line: &str, window: &str, more: &[&str]| lab.start_as_printed(&line.replace("05:30", window), more);
    let agreed = ["--yes", "--output", "json"];
    lab.start_job("export", "worker0");
    lab.start_job("nightly", "worker1");

    let request =
        start(plan, "", &[]).end().exits(0).says("| default/web | 3 of 3 | moved").says("the API will be away");
    let request = request.says("worker3, as canaries").says("is a Job's pod").says("is selected by drain.wait_for");
    request.says(&format!("| containerd | 1.6.20 | {} |", updates.containerd)).says("--restore-etcd");

    // The estimate for the workers is this cluster's own once the control plane and the canary have been timed.
    let history = History::record();
    let early = start(first_night, "3h", &[&agreed[..], &["--limit", "master0,worker3"]].concat());
    early.end().exits(0).has(&["step=rehearse", "outcome=ok"]);
    let backup = lab.on("master0", "sha256sum /var/lib/upkeel/backups/before-*/etcd.db");

    let (began, window) = (jiff::Timestamp::now(), 300);
    let night = start(first_night, &format!("{window}s"), &agreed).until(&["activity=giving default/export"]);
    let watcher = start(watch, "", &[]);
    let night = night.until(&["host=worker2", "step=ready", "outcome=ok"]);
    assert!(
        lab.is_cordoned("worker0") && lab.kubelet_version("worker0") == OLD,
        "the others go ahead of a waiting host"
    );
    lab.let_job_finish("export", "worker0");
    let night = night.end().exits(0);
    let end = &night.events(&["event=run_finished"])[0];
    let took = end["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().duration_since(began);
    println!("the window of {window} s was used for {took:#}");
    assert!(took.as_secs() < window, "{end}");
    assert!(end["unfinished"].as_array().unwrap().contains(&"worker1".into()), "{end}");
    assert!(lab.hosts().all(|host| !lab.is_cordoned(host)));
    watcher.end().exits(0).says("has been giving default/export").says("The window has no time for more");

    lab.let_job_finish("nightly", "worker1");
    start(second_night, "3h", &agreed)
        .end()
        .exits(0)
        .has(&["step=fresh-snapshot", "outcome=ok"])
        .lacks(&["step=backup"]);
    assert_eq!(lab.on("master0", "sha256sum /var/lib/upkeel/backups/before-*/etcd.db"), backup);
    assert_eq!(["export", "nightly"].map(|job| lab.job_result(job)), [[1, 0]; 2]);
    lab.hosts().for_each(|host| lab.assert_updated(host, &updates));
    history.assert_budget_kept();

    start(spread, "", &agreed).end().exits(0);
    assert!(lab.placement("web").values().collect::<std::collections::BTreeSet<_>>().len() > 1);
    let page = start(report, "", &[]).end().exits(0).says(&format!("<td>worker1</td><td>{OLD}</td><td>{NEW}</td>"));
    assert_eq!(page.stdout.matches("<td>upgrade</td>").count(), 3);
    page.says("<td>default/web</td>").says("/backups/snapshot-").says("probes passed");

    let told: Vec<Value> = lab.shell("cat told").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let count = |event: &str| told.iter().filter(|one| one["event"] == event && one["cluster"] == "lab").count();
    assert!(count("run_started") == 4 && count("run_finished") == 4 && count("stage_started") > 20, "{told:?}");
    let events = lab.get("events --field-selector involvedObject.name=worker2,source=upkeel");
    assert!(items(&events).iter().any(|event| event["reason"] == "MaintenanceFinished"), "{events}");
    lab.assert_upgraded();
}
