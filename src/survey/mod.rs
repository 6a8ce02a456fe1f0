//! Asks the hosts and the cluster what every operation needs to know. The answers' types are in `facts/`.

mod api;
mod connect;
mod hosts;
mod inspection;
mod silent;

pub use api::{alpha_gates, cluster, default_writes, manifests};
pub use connect::{Reach, connect};
pub use hosts::{hosts, hosts_until, hosts_with_progress};
pub use inspection::{inspection, software};
pub use silent::silent_hosts;

use crate::{
    cluster::Error,
    model::{
        Answer,
        clock::{self, Patience},
    },
};

const API_TRIES: usize = 5;
pub const HOSTS_AT_ONCE: usize = 64;

/// Puts a question to the API, again if it fails in passing.
pub async fn asked<T, F: Future<Output = Result<T, Error>>>(ask: impl Fn() -> F) -> Answer<T> {
    let passing = |error: &Error| error.passing;
    clock::retry(Patience::Tries(API_TRIES), passing, ask).await.map_err(|error| error.message)
}
