//! The whole upgrade, against Kubernetes' documented procedure.

use std::time::Instant;

use crate::harness::{
    client::Client,
    lab::{KEEPALIVED, Lab, NEW, OLD, Settings, USUAL_SYNC, release},
    run::Ended,
};

fn timed(settings: Settings, name: &str, upgrade: impl Fn(&Lab)) -> f64 {
    let lab = Lab::booted_with_sync(settings, OLD, 3, 3, USUAL_SYNC);
    lab.inventory("rollout.max_unavailable = 2");
    let (client, started) = (Client::start(), Instant::now());
    upgrade(&lab);
    let (seconds, (sent, failed)) = (started.elapsed().as_secs_f64(), client.stop());
    lab.hosts().for_each(|host| assert_eq!(lab.kubelet_version(host), NEW));
    println!("RESULT 3+3 by {name}: {seconds:.0} s; {} of {sent} requests failed {:?}", failed.len(), failed.first());
    seconds
}

/// Prints how long each stage and each slow step took.
pub fn profile(run: &Ended) {
    for event in run.events(&[]) {
        if event["event"] == "stage_started" {
            println!("{} {}", event["time"], event["stage"]);
        } else if event["event"] == "step_finished" && event["seconds"].as_f64() > Some(1.0) {
            println!("  {} {} {}", event["seconds"], event["host"], event["step"]);
        }
    }
}

#[test]
#[ignore = "a benchmark; see docs/performance.md"]
fn the_whole_upgrade_behind_haproxy() {
    compare_with_the_book(&[]);
}

#[test]
#[ignore = "a benchmark; see docs/performance.md"]
fn the_whole_upgrade_with_keepalived() {
    compare_with_the_book(&[KEEPALIVED]);
}

fn compare_with_the_book(settings: Settings) {
    let plain =
        timed(settings, "upkeel, with no rehearsal", |lab| profile(&lab.start_upgrade(&release(), &[]).end().exits(0)));
    let book =
        timed(settings, "the book", |lab| println!("{}", lab.shell(&format!("$PROJECT/tests/lab/by-the-book {NEW}"))));
    println!("RESULT 3+3 with no rehearsal: {:.2} times the baseline", plain / book);
    let rehearsed = timed(settings, "upkeel, with its rehearsal", |lab| {
        profile(&lab.start_rehearsed_upgrade(&release(), &[]).end().exits(0).was_rehearsed_and_probed());
    });
    println!("RESULT 3+3 with its rehearsal: {:.2} times the baseline", rehearsed / book);
}
