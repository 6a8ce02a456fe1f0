//! Asks each host to describe itself.

use std::{
    pin::pin,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use futures::{StreamExt, stream};

use super::HOSTS_AT_ONCE;
use crate::{
    facts::{HostFacts, Survey, Unreachable},
    host::{Error, Remote},
    model::{
        Event, Events,
        clock::{self, Patience},
    },
};

const FACTS_TIME: Duration = Duration::from_secs(300);

const BETWEEN_NOTICES: Duration = Duration::from_secs(15);
const ATTEMPTS: usize = 3;

/// The hosts' part of a survey. It changes nothing.
pub async fn hosts<'a>(remotes: impl Iterator<Item = &'a Remote>) -> Survey {
    hosts_until(remotes, std::future::pending::<()>()).await
}

/// The same, with a notice now and then of how far it has got.
pub async fn hosts_with_progress(remotes: Vec<&Remote>, events: &Events) -> Survey {
    let begun = AtomicUsize::new(0);
    let total = remotes.len();
    let mut asking = pin!(hosts(remotes.into_iter().inspect(|_| {
        begun.fetch_add(1, Ordering::Relaxed);
    })));
    loop {
        match clock::within(BETWEEN_NOTICES, &mut asking).await {
            Some(survey) => return survey,
            None => {
                events(Event::notice(format!("checking the hosts: at {} of {total}", begun.load(Ordering::Relaxed))))
            }
        }
    }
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
