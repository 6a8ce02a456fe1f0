//! Reads `knowledge.toml`: who says what, what is routine, and the fixes.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::Deserialize;

use super::pattern::Listed;

const FILE: &str = include_str!("knowledge.toml");

pub static KNOWN: LazyLock<Knowledge> = LazyLock::new(|| toml::from_str(FILE).unwrap_or_default());

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Knowledge {
    fatal: Vec<Listed>,
    routine: Vec<Listed>,
    symptoms: Vec<Listed>,
    vague: Vec<Listed>,
    signatures: BTreeMap<String, Vec<Listed>>,
    usual_fixes: BTreeMap<String, String>,
    rule: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub pattern: Listed,
    pub cause: Option<String>,
    pub fix: String,
    /// The words are upkeel's own, and say what the step found.
    #[serde(default)]
    pub own: bool,
}

/// How much an error says about its cause, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Worth {
    Specific,
    /// Something else is down, and the error says what.
    Symptom,
    Vague,
    /// Healthy programs say it too.
    Routine,
}

fn any(patterns: &[Listed], text: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches(text))
}

impl Knowledge {
    pub fn is_fatal(&self, plain_line: &str) -> bool {
        any(&self.fatal, plain_line)
    }

    pub fn worth(&self, error: &str) -> Worth {
        if any(&self.routine, error) {
            Worth::Routine
        } else if any(&self.symptoms, error) {
            Worth::Symptom
        } else if any(&self.vague, error) {
            Worth::Vague
        } else {
            Worth::Specific
        }
    }

    /// The program that alone prints such a line.
    pub fn signer(&self, line: &str) -> Option<&str> {
        self.signatures.iter().find(|(_, patterns)| any(patterns, line)).map(|(program, _)| program.as_str())
    }

    /// The known program whose name is a word of `name`, which is a file's or a pod's.
    pub fn named_in(&self, name: &str) -> Option<&str> {
        let stands_alone = |program: &str| {
            name.match_indices(program).any(|(start, _)| {
                let before = name.get(..start).and_then(|text| text.chars().next_back());
                let after = name.get(start + program.len()..).and_then(|text| text.chars().next());
                ![before, after].into_iter().flatten().any(char::is_alphabetic)
            })
        };
        let found = self.signatures.keys().filter(|program| stands_alone(program));
        found.min_by_key(|program| name.find(program.as_str())).map(String::as_str)
    }

    /// For an error that no rule knows.
    pub fn usual_fix(&self, program: Option<&str>) -> &str {
        program.and_then(|program| self.usual_fixes.get(program)).map_or("correct what the error names", String::as_str)
    }

    pub fn rule(&self, error: &str) -> Option<&Rule> {
        self.rule.iter().find(|rule| rule.pattern.matches(error))
    }
}

#[cfg(test)]
#[test]
fn the_file_is_valid() {
    if let Err(error) = toml::from_str::<Knowledge>(FILE) {
        unreachable!("{error}");
    }
}
