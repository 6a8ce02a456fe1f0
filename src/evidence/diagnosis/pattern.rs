//! Regular expressions that are compiled at first use.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Deserialize;

/// One that does not compile matches nothing. All are built in, and the tests use each.
pub struct Pattern(LazyLock<Option<Regex>>);

macro_rules! pattern {
    ($text:expr) => {
        Pattern::new(|| regex::Regex::new($text).ok())
    };
}
pub(super) use pattern;

impl Pattern {
    pub const fn new(compile: fn() -> Option<Regex>) -> Self {
        Self(LazyLock::new(compile))
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.as_ref().is_some_and(|regex| regex.is_match(text))
    }

    /// The groups of the first match, with "" for one that took no part, and the text after the match.
    pub fn split<'a, const N: usize>(&self, text: &'a str) -> Option<([&'a str; N], &'a str)> {
        let found = self.0.as_ref()?.captures(text)?;
        let groups = std::array::from_fn(|index| found.get(index + 1).map_or("", |group| group.as_str()));
        Some((groups, text.get(found.get_match().end()..)?))
    }

    pub fn remove_from(&self, text: &str) -> String {
        self.replace_in(text, "")
    }

    pub fn replace_in(&self, text: &str, with: &str) -> String {
        self.0
            .as_ref()
            .map_or_else(|| text.to_owned(), |regex| regex.replace_all(text, regex::NoExpand(with)).into_owned())
    }
}

/// A pattern of the data file.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Listed(Regex);

impl TryFrom<String> for Listed {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Regex::new(&text).map(Self)
    }
}

impl Listed {
    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    pub fn captures<'a>(&self, text: &'a str) -> Option<Captures<'a>> {
        self.0.captures(text)
    }
}
