//! What each release left in `tests/release/VERSION`. The tests with a cluster and those without both read it.

mod shape;

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::Value;

pub struct Release {
    pub version: String,
    folder: PathBuf,
}

/// How one call ended, and each JSON document or event that it printed.
pub struct Answer {
    pub status: i32,
    pub json: Vec<Value>,
}

/// By the call's name, which is `KIND.CASE`. Calls of one kind print the same kind of JSON.
pub type Answers = BTreeMap<String, Answer>;

pub fn releases() -> Vec<Release> {
    let mut releases = Vec::new();
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/release").read_dir().unwrap() {
        let entry = entry.unwrap();
        if entry.path().join("commit").exists() {
            releases.push(Release { version: entry.file_name().into_string().unwrap(), folder: entry.path() });
        }
    }
    assert!(!releases.is_empty(), "no release is recorded");
    releases
}

#[allow(dead_code, reason = "only the tests with a cluster call it")]
pub fn releases_with_trials() -> Vec<Release> {
    let mut releases = releases();
    releases.retain(|release| release.folder.join("written/on-trial").exists());
    assert!(!releases.is_empty(), "no release has a trial recorded");
    releases
}

impl Release {
    pub fn path(&self, name: &str) -> String {
        self.folder.join(name).display().to_string()
    }

    /// What the release answered to the `offline` calls, or the `lab` ones.
    pub fn answers(&self, calls: &str) -> Answers {
        read_answers(&self.folder.join("answers").join(calls))
    }

    /// Makes the same calls to today's binary, and holds it to the release's exit statuses and JSON fields.
    pub fn repeat(&self, calls: &str, upkeel: &OsStr, scratch: &Path) -> Answers {
        let mut script = Command::new(self.path(&format!("given/calls-{calls}")));
        let output = script.env("UPKEEL", upkeel).current_dir(scratch).stdin(Stdio::null()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

        let (then, now) = (self.answers(calls), read_answers(&scratch.join("answers")));
        assert!(then.keys().eq(now.keys()), "the calls of {} have changed since it was recorded", self.version);
        for (name, answer) in &then {
            let stderr = fs::read_to_string(scratch.join(format!("{name}.stderr"))).unwrap();
            assert_eq!(now[name].status, answer.status, "{} exited otherwise in {name}:\n{stderr}", self.version);
        }
        let lost = shape::lost(&then, &now);
        assert!(lost.is_empty(), "this was true of the JSON of {}, and is no longer: {lost:#?}", self.version);
        now
    }
}

fn read_answers(folder: &Path) -> Answers {
    let mut answers = Answers::new();
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "status") {
            let status = fs::read_to_string(&path).unwrap().trim().parse().unwrap();
            let text = fs::read_to_string(path.with_extension("json")).unwrap();
            let json: Result<_, _> = serde_json::Deserializer::from_str(&text).into_iter().collect();
            let json = json.unwrap_or_else(|error| panic!("{}: {error}:\n{text}", path.display()));
            answers.insert(path.file_stem().unwrap().to_str().unwrap().to_owned(), Answer { status, json });
        }
    }
    assert!(!answers.is_empty(), "there is no answer in {}", folder.display());
    answers
}
