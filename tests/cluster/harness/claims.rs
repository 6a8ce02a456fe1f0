//! Holds a run's last message to the running system.

use regex::Regex;
use serde_json::json;

use super::{
    api::Api,
    lab::{Lab, eventually},
    run::Ended,
    state::items,
};

/// The version that a message says the whole cluster is at.
pub fn claimed_version(message: &str) -> Option<String> {
    find(r"is (?:back )?at (v\d+\.\d+\.\d+)", message.lines().next()?)
}

fn find(pattern: &str, text: &str) -> Option<String> {
    Regex::new(pattern).unwrap().captures(text).map(|found| found[1].to_owned())
}

pub fn assert_true(lab: &Lab, run: &Ended) {
    let last = run.last_event();
    let message = last["message"].as_str().unwrap();
    let status = match last["outcome"].as_str().unwrap() {
        "done" => 0,
        "failed" => 1,
        "blocked" => 3,
        _ => 130,
    };
    assert_eq!(run.status, Some(status), "{last}");
    if status == 0 {
        assert_eq!(last["unfinished"], json!([]), "{last}");
        assert_success(lab, message);
    } else {
        assert_cordons(lab, message);
    }
}

fn assert_success(lab: &Lab, message: &str) {
    if let Some(version) = claimed_version(message) {
        lab.assert_at(&version);
    } else if let Some(version) = find(r"is trying (v\d+\.\d+\.\d+)", message) {
        for master in 0..lab.masters.len() {
            let served = eventually(|| Api::of_master(master).get("/version"));
            assert_eq!(served["gitVersion"], version);
            assert_ne!(served["emulationMinor"], served["minor"], "master{master} does not emulate");
        }
        lab.assert_healthy();
    } else {
        assert_eq!(message, "Done.", "the judge cannot check this message");
        lab.assert_healthy();
        lab.assert_tidy();
    }
}

fn assert_cordons(lab: &Lab, message: &str) {
    let said = Regex::new(r"(\w+) \(at [\w-]+, (cordoned|not cordoned)\)").unwrap();
    for host in said.captures_iter(message) {
        assert_eq!(lab.is_cordoned(&host[1]), &host[2] == "cordoned", "{message}");
    }
    if message.contains("No host was left in the middle of a stage") {
        assert!(items(&lab.get("nodes")).iter().all(|node| node["spec"]["unschedulable"] != true), "{message}");
    }
}
