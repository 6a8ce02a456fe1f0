//! Asks the API at the cluster's own endpoint, as its users do, and adds up the time that it is away.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::{Cluster, Endpoint};
use crate::{
    host::Remote,
    model::{Cost, clock},
};

const EVERY: Duration = Duration::from_millis(500);
/// An answer that takes longer is none.
const PATIENCE: Duration = Duration::from_secs(2);
/// It is read from etcd, and not from a cache.
const PATH: &str = "/api/v1/namespaces/default";

impl Cluster {
    /// Samples for ever, through the first of `hosts` that answers. Nothing counts until the API has answered once.
    pub async fn sample<T>(&self, endpoint: (String, u16), hosts: &[&Remote], cost: &Mutex<Cost>) -> T {
        let through = |host: &&Remote| self.endpoints.first()?.through((*host).clone(), endpoint.clone()).ok();
        let ways: Vec<Endpoint> = hosts.iter().filter_map(through).collect();
        let mut turn = 0;
        while let Some(way) = ways.get(turn % ways.len().max(1)) {
            let began = Instant::now();
            let answer = clock::within(PATIENCE, way.text(PATH, PATIENCE)).await;
            // A server that refuses the request for good is there.
            let is_there = answer.is_some_and(|answer| answer.err().is_none_or(|error| !error.passing));
            let is_seen = is_there || way.now().await.is_ok();
            sleep_until(began + EVERY).await;
            // The laptop may have slept meanwhile.
            let seconds = began.elapsed().min(3 * PATIENCE).as_secs_f64();
            let mut cost = cost.lock();
            match &mut cost.api_away_seconds {
                None if is_there => cost.api_away_seconds = Some(0.0),
                Some(_) if is_there => {}
                Some(away) if is_seen => *away += seconds,
                Some(_) => {
                    cost.api_unseen_seconds += seconds;
                    turn += 1;
                }
                None => turn += 1,
            }
        }
        std::future::pending().await
    }
}
