//! How many round trips come one after another: the time that a slow link adds, divided by its delay.

use std::{collections::BTreeMap, time::Instant};

use serde_json::Value;

use crate::harness::{
    far::{FROM_AFAR, ROUND_TRIP_MILLISECONDS, SlowLink},
    lab::Lab,
    run::upkeel,
};

const PLAYBOOK: &str = "[[stage]]\nname = 's'\nhosts = 'worker0'\nstep = [{ uses = 'gate' }, { uses = 'drain' }, \
    { name = 'a first command', run = 'true' }, { name = 'the next command', run = 'true' }, { uses = 'uncordon' }]";

/// The median seconds of a survey and of each step. After the first run, the drain has nothing to evict.
fn medians(lab: &Lab, from: &str) -> BTreeMap<String, f64> {
    let command = |words: &str| lab.shell(&format!("{from} {} {words} -i lab.toml", upkeel().get_program().display()));
    let mut seconds = BTreeMap::<String, Vec<f64>>::new();
    for _ in 0..5 {
        let started = Instant::now();
        command("status");
        seconds.entry("status, with its logins".into()).or_default().push(started.elapsed().as_secs_f64());
        let mut began = jiff::Timestamp::MIN;
        for line in command("run p.toml --yes --output json --state-dir state").lines() {
            let event: Value = serde_json::from_str(line).unwrap();
            // A gate waits for the leaders' next sign of life, however near it is.
            let Some(name) = event["step"].as_str().filter(|name| *name != "gate") else { continue };
            let time: jiff::Timestamp = event["time"].as_str().unwrap().parse().unwrap();
            if event["event"] == "step_started" {
                began = time;
            } else if event["event"] == "step_finished" {
                seconds.entry(name.into()).or_default().push(time.duration_since(began).as_secs_f64());
            }
        }
    }
    seconds.values_mut().for_each(|runs| runs.sort_by(f64::total_cmp));
    seconds.into_iter().map(|(name, runs)| (name, runs[runs.len() / 2])).collect()
}

#[test]
#[ignore = "a benchmark; see docs/performance.md"]
fn round_trips_of_a_survey_a_step_and_a_drain() {
    let lab = Lab::fresh(1, 2);
    lab.write("p.toml", PLAYBOOK);
    let _link = SlowLink::open();
    let (near, far) = (medians(&lab, ""), medians(&lab, FROM_AFAR));
    for (name, near) in near {
        let trips = (far[&name] - near) * 1000.0 / f64::from(ROUND_TRIP_MILLISECONDS);
        println!("RESULT {name}: {near:.2} s nearby and {:.2} s from afar, or {trips:.1} round trips", far[&name]);
    }
}
