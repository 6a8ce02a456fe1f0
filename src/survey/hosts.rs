//! Asks each host to describe itself.

use std::time::Duration;

use futures::{StreamExt, stream};

use super::HOSTS_AT_ONCE;
use crate::{
    facts::{HostFacts, Survey, Unreachable},
    host::{Error, Remote},
    model::clock::{self, Patience},
};

const FACTS_TIME: Duration = Duration::from_secs(300);

const ATTEMPTS: usize = 3;

/// The hosts' part of a survey. It changes nothing.
pub async fn hosts<'a>(remotes: impl Iterator<Item = &'a Remote>) -> Survey {
    hosts_until(remotes, std::future::pending::<()>()).await
}

/// The same, of the hosts that have answered when `end` comes.
pub async fn hosts_until<'a>(remotes: impl Iterator<Item = &'a Remote>, end: impl Future) -> Survey {
    let ask = async |remote: &Remote| (remote.name().to_owned(), facts(remote).await.map_err(Unreachable::from));
    let hosts = stream::iter(remotes).map(&ask).buffer_unordered(HOSTS_AT_ONCE).take_until(end).collect().await;
    Survey { hosts, cluster: Err("it was not asked".into()), release: None, inspection: None, restore_point: None }
}

async fn facts(remote: &Remote) -> Result<HostFacts, Error> {
    let attempts = clock::retry(Patience::Tries(ATTEMPTS), Error::is_worth_another_try, || remote.facts());
    match clock::within(FACTS_TIME, attempts).await {
        Some(result) => result,
        None => Err(Error::Host(format!("it did not finish describing itself in {}", clock::show(FACTS_TIME)))),
    }
}
