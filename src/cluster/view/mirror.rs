//! Keeps a copy of every object of one kind: by one list, and from then on by watches.
//!
//! No watch can promise that the copy is current: a frozen server looks like a cluster with no news, and a stream that
//! is cut ends as a whole one does. So `current` always lists.

use std::{
    convert::Infallible,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use futures::TryStreamExt;
use kube::{
    Api,
    api::{ListParams, WatchParams},
};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};
use tokio_util::sync::CancellationToken;

use super::store::{Kind, Store};
use crate::{
    cluster::{Cluster, Error, REQUEST_TIME},
    model::clock,
};

/// The server ends each standing watch after this long, which shows that it is alive.
const WATCH_SECONDS: u32 = 20;
/// A server ends a watch on time even if it has more to send, so a longer backlog than this may not be whole.
const MOST_CHANGES: usize = 200;
const BETWEEN_WATCHES: Duration = Duration::from_secs(1);

pub struct Mirror<K> {
    held: Mutex<Held<K>>,
    /// How many times `current` has asked the API.
    rounds: AtomicU64,
    /// The last of those that succeeded.
    last_round: tokio::sync::Mutex<u64>,
    is_followed: AtomicBool,
}

struct Held<K> {
    store: Arc<Store<K>>,
    /// Is cancelled when `current` replaces the store, so that an older watch does not write over it.
    replaced: CancellationToken,
}

impl<K> Default for Mirror<K> {
    fn default() -> Self {
        Self {
            held: Mutex::new(Held { store: Arc::default(), replaced: CancellationToken::new() }),
            rounds: AtomicU64::new(0),
            last_round: tokio::sync::Mutex::new(0),
            is_followed: AtomicBool::new(false),
        }
    }
}

impl<K: Kind> Mirror<K> {
    fn store(&self) -> Arc<Store<K>> {
        self.held.lock().store.clone()
    }

    /// The copy, while a watch is keeping it. It may lag.
    pub fn followed(&self) -> Option<Arc<Store<K>>> {
        self.is_followed.load(Ordering::SeqCst).then(|| self.store())
    }

    /// The copy as it is, of any age. The first call makes it.
    pub async fn known(&self, cluster: &Cluster) -> Result<Arc<Store<K>>, Error> {
        let store = self.store();
        if store.version.is_some() { Ok(store) } else { self.current(cluster).await }
    }

    /// The copy as of now. Callers that are waiting when a request begins share its answer.
    pub async fn current(&self, cluster: &Cluster) -> Result<Arc<Store<K>>, Error> {
        let too_old = self.rounds.load(Ordering::SeqCst);
        let mut last_round = self.last_round.lock().await;
        if *last_round <= too_old {
            let round = self.rounds.fetch_add(1, Ordering::SeqCst) + 1;
            self.replace(listed(cluster).await?);
            *last_round = round;
        }
        Ok(self.store())
    }

    fn replace(&self, store: Store<K>) {
        let mut held = self.held.lock();
        held.replaced.cancel();
        *held = Held { store: Arc::new(store), replaced: CancellationToken::new() };
    }

    /// After a watch has failed. This finds a server that answers, and lists again if the version has expired.
    async fn recover(&self, cluster: &Cluster) -> Result<(), Error> {
        // A list that ended meanwhile would be written over.
        let turn = self.last_round.lock().await;
        if let Some(store) = caught_up(cluster, &self.store()).await {
            self.replace(store);
            return Ok(());
        }
        drop(turn);
        self.current(cluster).await.map(drop)
    }

    /// Keeps the copy up to date, and tells `news` of each change.
    pub async fn follow(&self, cluster: &Cluster, news: &Notify) -> Infallible {
        loop {
            let earliest_next = Instant::now() + BETWEEN_WATCHES;
            let Err(error) = self.watch(cluster, news).await else {
                tokio::time::sleep_until(earliest_next).await;
                continue;
            };
            tracing::debug!(kind = %K::kind(&()), %error, "a watch failed");
            self.is_followed.store(false, Ordering::SeqCst);
            news.notify_waiters();
            tokio::time::sleep(BETWEEN_WATCHES).await;
            while self.recover(cluster).await.is_err() {
                tokio::time::sleep(BETWEEN_WATCHES).await;
            }
        }
    }

    /// One standing watch, until the server ends it or the store is replaced.
    async fn watch(&self, cluster: &Cluster, news: &Notify) -> Result<(), Error> {
        let (since, replaced) = {
            let held = self.held.lock();
            (held.store.version.clone(), held.replaced.clone())
        };
        let since = &since.ok_or_else(|| Error::passing("there has been no list"))?;
        let watching = async {
            let standing = &WatchParams::default().timeout(WATCH_SECONDS);
            let events = cluster.read(|client| async move { Api::<K>::all(client).watch(standing, since).await });
            let mut events = pin!(events.await?);
            self.is_followed.store(true, Ordering::SeqCst);
            news.notify_waiters();
            while let Some(event) = events.try_next().await? {
                let mut held = self.held.lock();
                if replaced.is_cancelled() {
                    break;
                }
                Arc::make_mut(&mut held.store).apply(event)?;
                news.notify_waiters();
            }
            Ok(())
        };
        let time = Duration::from_secs(WATCH_SECONDS.into()) + REQUEST_TIME;
        match replaced.run_until_cancelled(clock::within(time, watching)).await {
            Some(Some(result)) => result,
            Some(None) => Err(Error::passing("the server did not end the watch")),
            None => Ok(()),
        }
    }
}

async fn listed<K: Kind>(cluster: &Cluster) -> Result<Store<K>, Error> {
    let mut store = Store::default();
    let version = cluster.pages(ListParams::default(), |object| store.put(object)).await?;
    store.version = version;
    Ok(store)
}

/// `None` if a list is quicker, or if the changes since the store's version are not to be had.
async fn caught_up<K: Kind>(cluster: &Cluster, store: &Store<K>) -> Option<Store<K>> {
    let since = store.version.as_ref().filter(|_| store.all().len() > K::FEW)?;
    let changes = cluster.read(|client| async move {
        let watch = Api::<K>::all(client).watch(&WatchParams::default().timeout(1), since).await?;
        watch.try_collect::<Vec<_>>().await
    });
    let changes = changes.await.ok().filter(|changes| changes.len() <= MOST_CHANGES)?;
    let mut store = store.clone();
    for change in changes {
        store.apply(change).ok()?;
    }
    Some(store)
}
