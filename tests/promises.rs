//! Holds `promises.toml` to the manual and to the tests, and the manual to the tests that it names.
#![cfg(test)]

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;
use serde::Deserialize;

/// These describe the project.
const PAGES_WITHOUT_PROMISES: [&str; 4] = ["architecture.md", "performance.md", "support.md", "testing.md"];
/// What the ledger calls `tests/sweep/run`.
const SWEEP: &str = "the sweep";

/// By page, and then by the promise's words: its tests.
type Promises = BTreeMap<String, BTreeMap<String, Vec<String>>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Ledger {
    landing: Promises,
    long: Promises,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tier {
    Landing,
    Long,
    /// A benchmark, or a test that nothing runs.
    Neither,
}

struct Test {
    function: String,
    /// As `tests/scenarios` lists it, for a cluster test.
    full_name: String,
    tier: Tier,
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// The project's files in and below a folder, from the project's root.
fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).read_dir().unwrap() {
        let entry = entry.unwrap();
        let path = folder.join(entry.file_name());
        if entry.file_type().unwrap().is_dir() {
            found.extend(files(&path, extension));
        } else if path.extension().is_some_and(|own| own == extension) {
            found.push(path);
        }
    }
    found
}

fn tier(file: &Path, is_ignored: bool) -> Tier {
    let Ok(inside) = file.strip_prefix("tests/cluster") else {
        return if is_ignored { Tier::Neither } else { Tier::Landing };
    };
    let group = inside.iter().next().unwrap().to_str().unwrap();
    let modules = read("tests/cluster/main.rs");
    let declared =
        modules.split_once(&format!("mod {group} {{")).map_or("", |(_, rest)| rest.split('}').next().unwrap());
    match group {
        _ if !declared.contains(&format!("mod {};", file.file_stem().unwrap().display())) => Tier::Neither,
        "short" | "journeys" | "own_cluster" | "harness" => Tier::Landing,
        "long" => Tier::Long,
        _ => Tier::Neither,
    }
}

fn tests() -> Vec<Test> {
    let test = Regex::new(r"#\[(?:tokio::)?test\b.*\n((?:\s*#\[.*\n)*)\s*(?:async )?fn (\w+)").unwrap();
    let mut found = vec![Test { function: SWEEP.into(), full_name: SWEEP.into(), tier: Tier::Landing }];
    for file in ["src", "tests"].iter().flat_map(|folder| files(Path::new(folder), "rs")) {
        let module = file.with_extension("").display().to_string().replace("tests/cluster/", "").replace('/', "::");
        for parts in test.captures_iter(&read(&file)) {
            let tier = tier(&file, parts[1].contains("#[ignore"));
            found.push(Test { function: parts[2].into(), full_name: format!("{module}::{}", &parts[2]), tier });
        }
    }
    found
}

/// Without its links' targets, its code marks and its line breaks.
fn plain(page: &str) -> String {
    let unlinked = Regex::new(r"\[([^\]]*)\]\([^)]*\)").unwrap().replace_all(page, "$1");
    unlinked.replace(['`', '*'], "").split_whitespace().collect::<Vec<_>>().join(" ")
}

fn faults(promises: &Promises, tier: Tier, tests: &[Test]) -> Vec<String> {
    let mut found = Vec::new();
    for (page, promises) in promises {
        let text = plain(&read(format!("docs/{page}")));
        for (promise, guards) in promises {
            if !text.contains(promise) {
                found.push(format!("{page} does not say {promise:?}"));
            }
            if guards.is_empty() {
                found.push(format!("{promise:?} has no test"));
            }
            let exists = |name: &&String| tests.iter().any(|test| test.function == **name && test.tier == tier);
            found.extend(guards.iter().filter(|name| !exists(name)).map(|name| format!("{name} is no {tier:?} test")));
        }
    }
    found
}

fn ledger() -> Ledger {
    toml::from_str(&read("tests/promises.toml")).unwrap()
}

#[test]
fn every_promise_is_in_the_manual_and_has_its_test() {
    let (ledger, tests) = (ledger(), tests());
    let found = [faults(&ledger.landing, Tier::Landing, &tests), faults(&ledger.long, Tier::Long, &tests)].concat();
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn every_page_and_each_numbered_promise_is_guarded_at_a_landing() {
    let landing = ledger().landing;
    for page in files(Path::new("docs"), "md") {
        let name = page.file_name().unwrap().to_str().unwrap();
        assert!(landing.contains_key(name) || PAGES_WITHOUT_PROMISES.contains(&name), "the ledger lacks {name}");
    }
    let page = read("docs/upgrades.md");
    let section = page.split_once("## What upkeel promises").unwrap().1.split("\n## ").next().unwrap();
    let numbered: Vec<String> =
        section.lines().filter_map(|line| line.split_once(". ")).map(|(_, text)| plain(text)).collect();
    assert!(numbered.len() >= 10);
    for promise in numbered {
        assert!(landing["upgrades.md"].contains_key(&promise), "the ledger lacks {promise:?}");
    }
}

#[test]
fn a_promise_that_is_not_made_or_not_guarded_is_a_fault() {
    let count = |promise: &str, guards: &[&str]| {
        let guards = guards.iter().map(|name| name.to_string()).collect();
        faults(&[("upgrades.md".into(), [(promise.into(), guards)].into())].into(), Tier::Landing, &tests()).len()
    };
    let (made, this) = ("master0 goes first", "a_promise_that_is_not_made_or_not_guarded_is_a_fault");
    assert_eq!(count(made, &[this]), 0);
    assert_eq!(count("master0 goes last", &[this]), 1);
    assert_eq!(count(made, &[]), 1);
    assert_eq!(count(made, &["no_such_test", "a_single_node_whose_api_is_down", "bench_a_simulated_fleet"]), 3);
}

/// A name may be any part of a test's, as for `tests/scenarios`.
#[test]
fn every_test_that_the_manual_names_exists() {
    let tests = tests();
    let command = Regex::new(r"tests/scenarios((?: [a-z][\w:]+)+)").unwrap();
    let code = Regex::new(r"`([\w:]+)`").unwrap();
    let mut names = Vec::new();
    for page in files(Path::new("docs"), "md").into_iter().chain(["README.md".into(), "tests/lab/README.md".into()]) {
        let text = read(&page);
        for words in command.captures_iter(&text) {
            names.extend(words[1].split_whitespace().map(String::from));
        }
        for table in
            text.split("\n\n").filter(|table| table.lines().next().is_some_and(|head| head.ends_with("| Test |")))
        {
            for row in table.lines().skip(2) {
                let cell = row.trim_end_matches('|').rsplit('|').next().unwrap();
                assert!(code.is_match(cell), "this row of {} names no test: {row}", page.display());
                names.extend(code.captures_iter(cell).map(|name| name[1].to_owned()));
            }
        }
    }
    assert!(names.len() > 40, "{names:?}");
    names.retain(|name| !tests.iter().any(|test| test.tier != Tier::Neither && test.full_name.contains(name)));
    assert_eq!(names, [""; 0]);
}
