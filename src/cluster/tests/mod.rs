//! `Cluster` against the fake API and the fake etcd.

mod drain;
mod etcd;
mod operators;
mod survey;
mod throttle;
mod view;

use std::time::Duration;

use super::{Error, Lookout, Pending, Return, drain::Rules};
use crate::fake;

static RULES: std::sync::LazyLock<Rules> =
    std::sync::LazyLock::new(|| Rules { keep_a_replica: true, ..Rules::default() });

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// The worker `w1`, with the pod `shop/web`.
fn one_worker() -> fake::Api {
    let api = fake::Api::new();
    api.add_node("w1").add_pod("w1", "shop/web");
    api
}

/// What a Node that was drained is still waiting for.
async fn pending_return(lookout: &Lookout<'_>) -> Result<Pending, Error> {
    let awaited = Return { booted: 0, excused: &Default::default(), expected: &Default::default(), was_drained: true };
    awaited.is_complete(lookout).await
}
