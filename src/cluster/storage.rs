//! Whether the storage that operators run in the cluster is healthy.

pub mod operators;

use std::collections::BTreeMap;

use futures::future::join_all;
use jiff::Timestamp;
use serde_json::Value;

use self::operators::{Health, OPERATORS, Report};
use super::{Cluster, Error, absent_is_none, discovery::name_of};
use crate::{
    facts::{Hindrance, Storage, StorageFault},
    model::{
        Json,
        clock::{self, Patience},
    },
};

/// A report this old is no longer being written.
const ABANDONED_SECONDS: i64 = 15 * 60;
const SURVEY_TRIES: usize = 3;

impl Cluster {
    /// The storage of each operator that has any here. What cannot be read is a fault, and fails no survey.
    pub(super) async fn all_storage(&self) -> BTreeMap<String, Storage> {
        let read = async |name: &String| {
            let tries =
                clock::retry(Patience::Tries(SURVEY_TRIES), |error: &Error| error.passing, || self.storage(name));
            let storage = tries.await.unwrap_or_else(|error| {
                let message = format!("the health of {name}'s storage could not be read: {error}");
                let fault = StorageFault { subject: name.clone(), message, at_risk: true };
                Some(Storage { faults: vec![fault], ..Storage::default() })
            });
            Some((name.clone(), storage?))
        };
        join_all(OPERATORS.iter().map(|operator| read(&operator.name))).await.into_iter().flatten().collect()
    }

    /// `None` if the cluster has none of this operator's objects.
    pub async fn storage(&self, operator: &str) -> Result<Option<Storage>, Error> {
        let known = OPERATORS.iter().find(|known| known.name == operator);
        let Some(health) = known.and_then(|known| known.health.as_ref()) else { return Ok(None) };
        let Some(all) = absent_is_none(self.items(&health.resource.path(None), "").await)? else { return Ok(None) };
        let mut storage = None;
        for content in all {
            let name = name_of(&content);
            let title = format!("{operator}'s {} {name}", health.noun);
            Object { name, title, content }.judge(health, storage.get_or_insert_default());
        }
        Ok(storage)
    }
}

/// A volume, or a whole storage cluster.
struct Object {
    /// `namespace/name`.
    name: String,
    /// What a message calls it.
    title: String,
    content: Value,
}

impl Object {
    fn judge(&self, health: &Health, storage: &mut Storage) {
        if let Some(state) = health.states.iter().find(|state| state.when.fits(&self.content)) {
            let message = format!("{} {}", self.title, state.says);
            storage.faults.push(StorageFault { subject: self.name.clone(), message, at_risk: state.at_risk });
        }
        if let Some(report) = &health.report {
            self.judge_checks(report, storage);
            self.judge_age(report, storage);
        }
        for hindrance in health.hindrance.iter().filter(|hindrance| hindrance.when.fits(&self.content)) {
            let message = format!("{} {}", self.title, hindrance.says);
            storage.hindrances.push(Hindrance { message, fix: hindrance.fix.clone() });
        }
    }

    fn fault(&self, part: &str, says: &str, at_risk: bool) -> StorageFault {
        StorageFault { subject: format!("{}:{part}", self.name), message: format!("{} {says}", self.title), at_risk }
    }

    fn judge_checks(&self, report: &Report, storage: &mut Storage) {
        let Some(verdict) = self.content.text(&report.verdict) else {
            return storage.faults.push(self.fault("status", "has no status", false));
        };
        // A check that the admin has muted is still listed.
        if verdict == report.healthy {
            return;
        }
        let checks = self.content.pointer(&report.checks).and_then(Value::as_object);
        let Some(checks) = checks.filter(|checks| !checks.is_empty()) else {
            return storage.faults.push(self.fault("health", &format!("reports {verdict}"), true));
        };
        for (name, check) in checks.iter().filter(|(name, _)| !report.ignored.include(name)) {
            let says = format!("reports {name} ({})", check.text("/message").unwrap_or(verdict));
            storage.faults.push(self.fault(name, &says, report.at_risk.include(name)));
        }
    }

    fn judge_age(&self, report: &Report, storage: &mut Storage) {
        let Some(time) = self.content.text(&report.time) else { return };
        let age = time.parse().map(|time: Timestamp| Timestamp::now().as_second() - time.as_second());
        if age.is_ok_and(|seconds| seconds > ABANDONED_SECONDS) {
            storage.faults.push(self.fault("stale", &format!("has had no new status since {time}"), true));
        }
        storage.reported.insert(format!("{}:stale", self.name), time.into());
    }
}
