//! What the admin has agreed that a drain may lose.

use std::collections::BTreeSet;

/// For one kind of loss.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Consent {
    /// Each is a `namespace/name`.
    Workloads(BTreeSet<String>),
    All,
}

impl Default for Consent {
    fn default() -> Self {
        Self::Workloads(BTreeSet::new())
    }
}

impl Consent {
    /// A CronJob's name stands for each of its Jobs, which it numbers by the minute.
    pub fn covers(&self, workload: &str) -> bool {
        let Self::Workloads(names) = self else { return true };
        names.contains(workload) || names.contains(lasting_name(workload))
    }

    /// With the workloads that `--allow drain` names too, or all of them if that names the host or nothing.
    pub fn widened(&self, allow: &super::Allowances, host: &str) -> Self {
        match self {
            Self::Workloads(names) if !allow.covers("drain", host) => {
                let named =
                    allow.0.iter().filter(|given| given.check == "drain").filter_map(|given| given.what.clone());
                Self::Workloads(names.iter().cloned().chain(named).collect())
            }
            _ => Self::All,
        }
    }
}

/// The workload's name, without the number that a CronJob gives its Job.
pub fn lasting_name(workload: &str) -> &str {
    match workload.rsplit_once('-') {
        Some((name, minutes)) if minutes.len() == 8 && minutes.bytes().all(|byte| byte.is_ascii_digit()) => name,
        _ => workload,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Allowances;

    #[test]
    fn consent_is_for_what_it_names() {
        let own = Consent::Workloads(["shop/cache".to_owned()].into());
        let covered = |allowed: &str| {
            let consent = own.widened(&Allowances(vec![allowed.parse().unwrap()]), "w1");
            ["shop/cache", "shop/cache-29400000", "shop/cache-2", "shop/db"].map(|name| consent.covers(name))
        };
        assert_eq!(covered("budgets"), [true, true, false, false]);
        assert_eq!(covered("drain=w2"), [true, true, false, false]);
        assert_eq!(covered("drain=shop/db"), [true, true, false, true]);
        assert_eq!([covered("drain"), covered("drain=w1")], [[true; 4]; 2]);
    }
}
