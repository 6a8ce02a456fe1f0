use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A released version of Kubernetes, etcd or containerd.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Version {
    pub major: u16,
    pub minor: u16,
    pub patch: u16,
}

impl Version {
    pub const fn new(major: u16, minor: u16, patch: u16) -> Self {
        Self { major, minor, patch }
    }

    /// Finds the version in a program's own words, such as `Kubernetes v1.33.4+vendor.1`.
    pub fn find(text: &str) -> Option<Self> {
        text.split_whitespace().find_map(|word| word.split(['-', '+', '_', '~']).next()?.parse().ok())
    }

    /// Without the `v`, as packages and containerd are numbered.
    pub fn number(self) -> String {
        format!("{}.{}.{}", self.major, self.minor, self.patch)
    }

    /// Reads `1.33`, and gives it the patch number 0.
    pub fn of_minor(text: &str) -> Option<Self> {
        format!("{text}.0").parse().ok()
    }

    /// As in `1.33`.
    pub fn minor_release(self) -> String {
        format!("{}.{}", self.major, self.minor)
    }

    /// How many minor releases this is ahead of `other`; negative when it is behind.
    pub fn minors_ahead_of(self, other: Self) -> i64 {
        let flat = |v: Self| i64::from(v.major) * 100_000 + i64::from(v.minor);
        flat(self) - flat(other)
    }

    pub fn at_least(self, major: u16, minor: u16) -> bool {
        (self.major, self.minor) >= (major, minor)
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let trimmed = text.trim();
        let digits = trimmed.strip_prefix(['v', 'V']).unwrap_or(trimmed);
        let number = |part: &str| part.bytes().all(|b| b.is_ascii_digit()).then(|| part.parse().ok()).flatten();
        match digits.split('.').map(number).collect::<Vec<_>>()[..] {
            [Some(major), Some(minor), Some(patch)] => Ok(Self { major, minor, patch }),
            _ => Err(format!("{text:?} is not a released version; give all three numbers, as in v1.33.4")),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.number())
    }
}

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_versions_as_people_type_them() {
        for text in ["v1.33.4", "1.33.4", " V1.33.4\r"] {
            assert_eq!(text.parse(), Ok(Version::new(1, 33, 4)));
        }
        for text in ["1.33", "v1.33.4-rc.1", "1.33.4.5", "1.+33.4", "", "latest", "1.99999.0"] {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
    }

    #[test]
    fn finds_the_version_in_a_programs_output() {
        assert_eq!(Version::find("Kubernetes v1.32.3+vendor.1"), Some(Version::new(1, 32, 3)));
        assert_eq!(Version::find("3.5.21-0"), Some(Version::new(3, 5, 21)));
        assert_eq!(Version::find("1.6.20~ds1"), Some(Version::new(1, 6, 20)));
        assert_eq!(Version::find("not found"), None);
    }
}
