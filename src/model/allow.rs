//! The findings that the admin has chosen to go on in spite of.

use std::str::FromStr;

/// One value of `--allow`: `CHECK`, or `CHECK=WHAT` for one finding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allowance {
    pub check: String,
    pub what: Option<String>,
}

impl Allowance {
    /// kubeadm's checks are capitalised, and upkeel's are not.
    pub fn is_for_kubeadm(&self) -> bool {
        self.check.starts_with(|c: char| c.is_ascii_uppercase())
    }
}

impl FromStr for Allowance {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((check, what)) = text.split_once('=') else {
            return Ok(Self { check: text.trim().into(), what: None });
        };
        let allowance = Self { check: check.trim().into(), what: Some(what.trim().into()) };
        if what.trim().is_empty() {
            return Err("write CHECK=WHAT as the blocker prints it, or CHECK alone".into());
        }
        Ok(allowance)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Allowances(pub Vec<Allowance>);

impl Allowances {
    /// Whether the whole check is allowed, or this one thing that it finds.
    pub fn covers(&self, check: &str, what: &str) -> bool {
        self.whole(check) || self.names(check, what)
    }

    pub fn whole(&self, check: &str) -> bool {
        self.0.iter().any(|given| given.check == check && given.what.is_none())
    }

    pub fn names(&self, check: &str, what: &str) -> bool {
        self.0.iter().any(|given| given.check == check && given.what.as_deref() == Some(what))
    }
}
