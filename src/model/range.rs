//! Ranges of versions, as a Helm chart's `kubeVersion` has them.

use std::{cmp::Ordering, str::FromStr, sync::LazyLock};

use regex::Regex;

use super::Version;

/// It judges released versions only, which is all that upkeel upgrades to.
#[derive(Clone, Debug)]
pub struct Range {
    pub text: String,
    /// A version is in the range if it meets every bound of one alternative.
    alternatives: Vec<Vec<Bound>>,
}

#[derive(Clone, Debug)]
struct Bound {
    operator: String,
    /// The numbers before the first that is left open, as `1.33.x` leaves the third.
    numbers: Vec<u64>,
    is_prerelease: bool,
}

#[expect(clippy::expect_used, reason = "the pattern is fixed")]
static BOUND: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^[\s,]*(!=|>=|=>|<=|=<|~>|[=<>~^]|)\s*v?([0-9xX*]+(?:\.[0-9xX*]+){0,2})(-[\w.-]+)?(?:\+[\w.-]+)?(\s+-\s|[\s,]+|$)";
    Regex::new(pattern).expect("the pattern is valid")
});

impl Range {
    pub fn contains(&self, version: Version) -> bool {
        self.alternatives.iter().any(|bounds| bounds.iter().all(|bound| bound.admits(version)))
    }
}

impl Bound {
    fn admits(&self, version: Version) -> bool {
        let own = [version.major, version.minor, version.patch].map(u64::from);
        let order = |count: usize| own.iter().take(count.min(self.numbers.len())).cmp(self.numbers.iter().take(count));
        // A release comes after its own prereleases.
        let tie = if self.is_prerelease && self.numbers.len() == 3 { Ordering::Greater } else { Ordering::Equal };
        let whole = order(3).then(tie);
        match self.operator.as_str() {
            "!=" => whole.is_ne(),
            ">" => whole.is_gt(),
            "<" => whole.is_lt(),
            ">=" | "=>" => whole.is_ge(),
            "<=" | "=<" => whole.is_le(),
            "~" | "~>" => whole.is_ge() && order(2).is_eq(),
            "^" => whole.is_ge() && order(1).is_eq(),
            _ => whole.is_eq(),
        }
    }
}

fn bounds(mut text: &str) -> Option<Vec<Bound>> {
    let mut bounds = Vec::new();
    let mut ends_a_span = false;
    while bounds.is_empty() || ends_a_span || !text.is_empty() {
        let parts = BOUND.captures(text)?;
        let begins_a_span = parts[4].contains('-');
        let operator = match (begins_a_span, ends_a_span) {
            (true, _) => ">=",
            (_, true) => "<=",
            _ => &parts[1],
        };
        let numbers = parts[2].split('.').map_while(|number| number.parse().ok()).collect();
        bounds.push(Bound { operator: operator.into(), numbers, is_prerelease: parts.get(3).is_some() });
        ends_a_span = begins_a_span;
        text = text.get(parts[0].len()..)?;
    }
    Some(bounds)
}

impl FromStr for Range {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let alternatives = text.split("||").map(bounds).collect::<Option<_>>();
        let alternatives = alternatives.ok_or_else(|| format!("{text:?} is not a range of versions"))?;
        Ok(Self { text: text.trim().into(), alternatives })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `tests/helm-ranges` has real Helm give the answers.
    #[test]
    fn ranges_are_read_as_helm_reads_them() {
        let mut rows = include_str!("range-answers.txt").lines().map(|row| row.split_once(" : ").unwrap());
        let versions: Vec<Version> = rows.next().unwrap().0.split(' ').map(|one| one.parse().unwrap()).collect();
        let mut count = 0;
        for (helms, text) in rows {
            let range = text.parse::<Range>().ok();
            let answer = |version: &Version| {
                if range.as_ref().is_some_and(|range| range.contains(*version)) { 'y' } else { '-' }
            };
            assert_eq!(versions.iter().map(answer).collect::<String>(), helms, "{text}");
            count += 1;
        }
        assert!(count > 50);
    }
}
