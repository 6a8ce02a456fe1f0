//! Whether the leading controller manager and scheduler work. A pod can look Ready long after its process has stopped.

use std::{collections::BTreeMap, time::Duration};

use futures::future::try_join_all;
use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use parking_lot::Mutex;

use super::{Cluster, Error, Pending, SYSTEM};
use crate::model::clock::Stopwatch;

/// A leader renews its lease every two seconds.
const JUST_NOW_SECONDS: f64 = 3.0;
/// How long a renewal that was witnessed tells what time it is on the leader's clock.
const GOOD_FOR: Duration = Duration::from_secs(120);

struct Renewal {
    holder: Option<String>,
    /// On the holder's clock.
    time: Option<Timestamp>,
}

/// The last renewal of each lease that a wait has witnessed, and the time since.
#[derive(Default)]
pub(super) struct Witnessed(Mutex<BTreeMap<&'static str, (Renewal, Stopwatch)>>);

impl Witnessed {
    fn shows_it_was_just_now(&self, name: &str, renewal: &Renewal) -> bool {
        let witnessed = self.0.lock();
        let Some((earlier, since)) = witnessed.get(name) else { return false };
        let Some((time, earlier_time)) = renewal.time.zip(earlier.time) else { return false };
        let age = since.elapsed().as_secs_f64() - time.duration_since(earlier_time).as_secs_f64();
        earlier.holder == renewal.holder && since.elapsed() < GOOD_FOR && age.abs() < JUST_NOW_SECONDS
    }
}

/// One wait for the leaders' signs of life.
pub struct Heartbeats {
    first_seen: Mutex<BTreeMap<&'static str, Option<Timestamp>>>,
    takes_the_last: bool,
}

impl Heartbeats {
    /// Only a renewal during the wait counts, since the step before may have stopped a leader.
    pub fn next() -> Self {
        Self { first_seen: Mutex::default(), takes_the_last: false }
    }

    /// A renewal in the last three seconds counts too.
    pub fn last_or_next() -> Self {
        Self { takes_the_last: true, ..Self::next() }
    }
}

impl Cluster {
    /// Waits for the controller manager and the scheduler to renew their leases.
    pub async fn leaders_alive(&self, heartbeats: &Heartbeats) -> Result<Pending, Error> {
        let names = ["kube-controller-manager", "kube-scheduler"];
        let leases = try_join_all(names.map(|name| self.get::<Lease>(Some(SYSTEM), name))).await?;
        let mut silent = Vec::new();
        for (name, lease) in names.into_iter().zip(leases) {
            // There is none where leader election is turned off.
            let Some(spec) = lease.map(|lease| lease.spec.unwrap_or_default()) else { continue };
            let renewal = Renewal { holder: spec.holder_identity, time: spec.renew_time.map(|time| time.0) };
            let first = *heartbeats.first_seen.lock().entry(name).or_insert(renewal.time);
            if first != renewal.time {
                self.witnessed.0.lock().insert(name, (renewal, Stopwatch::start()));
            } else if !(heartbeats.takes_the_last && self.witnessed.shows_it_was_just_now(name, &renewal)) {
                silent.push(name);
            }
        }
        Ok((!silent.is_empty())
            .then(|| format!("waiting for a sign of life from the leading {}", silent.join(" and "))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_renewal_is_recent_only_by_the_clock_of_the_same_holder() {
        let renewal = |holder: &str, second| Renewal {
            holder: Some(holder.into()),
            time: Some(Timestamp::from_second(second).unwrap()),
        };
        let witnessed = Witnessed::default();
        let is_recent = |holder, second| witnessed.shows_it_was_just_now("lease", &renewal(holder, second));
        assert!(!is_recent("a", 1000));
        witnessed.0.lock().insert("lease", (renewal("a", 1000), Stopwatch::start()));
        tokio::time::advance(Duration::from_secs(30)).await;
        assert!(is_recent("a", 1028));
        assert!(!is_recent("a", 1026), "it has stopped since");
        assert!(!is_recent("a", 1090), "its clock was set");
        assert!(!is_recent("b", 1028));
        tokio::time::advance(GOOD_FOR).await;
        assert!(!is_recent("a", 1150));
    }
}
