//! Label selectors, as kubectl's `-l` takes them.

use std::{collections::BTreeMap, sync::LazyLock};

use kube::core::{Expression, Selector, SelectorExt};
use regex::Regex;

/// Matches what any of its selectors does, and so with none, nothing.
#[derive(Clone, Debug, Default)]
pub struct Selectors(pub Vec<Selector>);

impl Selectors {
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().any(|selector| selector.matches(labels))
    }
}

/// The pods that the inventory's `[drain]` sets apart.
#[derive(Clone, Debug, Default)]
pub struct PodRules {
    pub leave: Selectors,
    pub wait_for: Selectors,
    /// A lone replica is evicted before its replacement has started.
    pub no_surge: bool,
}

#[expect(clippy::expect_used, reason = "the pattern is part of the program, and the tests use it")]
static REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| {
    let name = "[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
    let key = format!("(?:[a-z0-9][-a-z0-9.]*/)?{name}");
    let one = format!(r"\s*(?<sign>==?|!=)\s*(?<value>(?:{name})?)");
    let set = format!(r"\s+(?<word>in|notin)\s*\(\s*(?<values>{name}(?:\s*,\s*{name})*)\s*\)");
    Regex::new(&format!(r"^\s*(?:!\s*(?<absent>{key})|(?<key>{key})(?:{one}|{set})?)\s*(?:(?<comma>,)|$)"))
        .expect("the pattern is valid")
});

pub fn parse(text: &str) -> Result<Selector, String> {
    let mut expressions = Vec::new();
    let mut rest = text;
    loop {
        let found = REQUIREMENT.captures(rest).ok_or_else(|| format!("{text:?} is not a label selector"))?;
        let part = |name| found.name(name).map_or("", |part| part.as_str());
        let key = part("key").to_owned();
        let values = part("values").split(',').map(|value| value.trim().to_owned()).collect();
        expressions.push(match (part("sign"), part("word")) {
            ("=" | "==", _) => Expression::Equal(key, part("value").into()),
            ("!=", _) => Expression::NotEqual(key, part("value").into()),
            (_, "in") => Expression::In(key, values),
            (_, "notin") => Expression::NotIn(key, values),
            _ if key.is_empty() => Expression::DoesNotExist(part("absent").into()),
            _ => Expression::Exists(key),
        });
        if part("comma").is_empty() {
            return Ok(expressions.into_iter().collect());
        }
        rest = rest.get(found[0].len()..).unwrap_or_default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_mean_what_they_do_to_kubectl() {
        let labels = [("app", "web"), ("example.com/tier", "")].map(|(key, value)| (key.into(), value.into())).into();
        let matches = |text| parse(text).unwrap().matches(&labels);
        for text in
            ["app=web", " app == web , !db", "app in (a, web),example.com/tier=", "db notin (a)", "app", "db!=a"]
        {
            assert!(matches(text), "{text}");
        }
        for text in ["app=db", "app=web,db", "!app", "app notin (web)", "app!=web"] {
            assert!(!matches(text), "{text}");
        }
    }

    #[test]
    fn a_mistake_selects_nothing_silently() {
        for text in ["", " ", "app: web", "app=web,", "app=web db=a", "app in web", "app in ()", "=web", "app=*", "a>1"]
        {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
