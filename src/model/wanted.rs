//! A version as the admin asks for it.

use std::{fmt, str::FromStr};

use super::Version;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    Exactly(Version),
    /// Some patch release of the minor one that this begins.
    OfMinor(Version),
}

impl Wanted {
    pub fn fits(self, version: Version) -> bool {
        match self {
            Self::Exactly(own) => own == version,
            Self::OfMinor(first) => first.minors_ahead_of(version) == 0,
        }
    }
}

impl FromStr for Wanted {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // apt and dnf add the package's revision, as in 1.33.4-1.1. A pre-release has letters there.
        let is_revision = |rest: &str| !rest.is_empty() && rest.chars().all(|c| c.is_ascii_digit() || ".*".contains(c));
        let text = text.trim();
        let bare = text.split_once('-').filter(|(_, rest)| is_revision(rest)).map_or(text, |(version, _)| version);
        let minor = bare.strip_suffix(".x").or(bare.strip_suffix(".*")).unwrap_or(bare);
        let wanted = bare.parse().ok().map(Self::Exactly).or(Version::of_minor(minor).map(Self::OfMinor));
        wanted
            .ok_or_else(|| format!("{text:?} is not a released version; write it like v1.33.4, or 1.33 for its newest"))
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exactly(version) => version.fmt(f),
            Self::OfMinor(first) => f.write_str(&first.minor_release()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_taken_as_people_and_package_managers_spell_it() {
        for text in ["v1.33.4", "1.33.4", "1.33.4-1.1", "1.33.4-150500.1.1", "1.33.4-00", "1.33.4-*"] {
            assert_eq!(text.parse(), Ok(Wanted::Exactly(Version::new(1, 33, 4))), "{text}");
        }
        for text in ["1.33", "v1.33", "1.33.x"] {
            assert_eq!(text.parse(), Ok(Wanted::OfMinor(Version::new(1, 33, 0))), "{text}");
        }
        for text in ["", "1", "1.33.4-rc.1", "1.33.4-", "1.33.4.1", "latest"] {
            assert!(text.parse::<Wanted>().is_err(), "{text}");
        }
    }
}
