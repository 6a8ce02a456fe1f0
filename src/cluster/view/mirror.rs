//! Keeps a copy of every object of one kind: by one list, and from then on by watches.
//!
//! No watch can promise that the copy is current: a frozen server looks like a cluster with no news, and a stream that
//! is cut ends as a whole one does. So `current` always lists.

use std::{
    convert::Infallible,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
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

use super::store::{Kind, Store};
use crate::{
    cluster::{Cluster, Error, REQUEST_TIME},
    model::clock,
};

/// The server ends each standing watch after this long, which shows that it is alive.
const WATCH_SECONDS: u32 = 20;
const BETWEEN_WATCHES: Duration = Duration::from_secs(1);
/// The status of a watch whose version the server no longer has.
const EXPIRED: u16 = 410;

#[derive(Default)]
pub struct Mirror<K> {
    /// How many lists have been asked for.
    asked: AtomicU64,
    /// The last list that came, and its number among those. There is none while that is 0.
    listed: tokio::sync::Mutex<(u64, Arc<Store<K>>)>,
    /// There is one while a watch is keeping it.
    followed: Mutex<Option<Arc<Store<K>>>>,
}

impl<K: Kind> Mirror<K> {
    /// It may lag.
    pub fn followed(&self) -> Option<Arc<Store<K>>> {
        self.followed.lock().clone()
    }

    /// A list of any age. The first call makes it.
    pub async fn known(&self, cluster: &Cluster) -> Result<Arc<Store<K>>, Error> {
        self.newer_than(0, cluster).await
    }

    /// A list as of now. Callers that are waiting when a request begins share its answer.
    pub async fn current(&self, cluster: &Cluster) -> Result<Arc<Store<K>>, Error> {
        self.newer_than(self.asked.load(Ordering::SeqCst), cluster).await
    }

    async fn newer_than(&self, too_old: u64, cluster: &Cluster) -> Result<Arc<Store<K>>, Error> {
        let mut listed = self.listed.lock().await;
        if listed.0 <= too_old {
            let number = self.asked.fetch_add(1, Ordering::SeqCst) + 1;
            let mut store = Store::default();
            store.version = cluster.pages(ListParams::default(), |object| store.put(object)).await?;
            *listed = (number, Arc::new(store));
        }
        Ok(listed.1.clone())
    }

    /// Keeps the copy up to date, and tells `news` of each change.
    pub async fn follow(&self, cluster: &Cluster, news: &Notify) -> Infallible {
        let mut start = self.known(cluster).await;
        loop {
            let error = match &start {
                Ok(store) => self.watch_from(store.clone(), cluster, news).await,
                Err(error) => error.clone(),
            };
            tracing::debug!(kind = %K::kind(&()), %error, "a watch failed");
            let reached = self.followed.lock().take().map_or(start, Ok);
            news.notify_waiters();
            tokio::time::sleep(BETWEEN_WATCHES).await;
            // After any other failure, a server that answers can go on from the same version.
            start = if error.code == Some(EXPIRED) || reached.is_err() { self.current(cluster).await } else { reached };
        }
    }

    /// One standing watch after another, until one fails.
    async fn watch_from(&self, start: Arc<Store<K>>, cluster: &Cluster, news: &Notify) -> Error {
        let standing = &WatchParams::default().timeout(WATCH_SECONDS);
        let watch = || async {
            let since = &self.followed().unwrap_or(start.clone()).version.clone().unwrap_or_default();
            let events = cluster.read(|client| async move { Api::<K>::all(client).watch(standing, since).await });
            let mut events = pin!(events.await?);
            self.followed.lock().get_or_insert_with(|| start.clone());
            news.notify_waiters();
            while let Some(event) = events.try_next().await? {
                if let Some(store) = &mut *self.followed.lock() {
                    Arc::make_mut(store).apply(event)?;
                }
                news.notify_waiters();
            }
            Ok(())
        };
        loop {
            let earliest_next = Instant::now() + BETWEEN_WATCHES;
            match clock::within(Duration::from_secs(WATCH_SECONDS.into()) + REQUEST_TIME, watch()).await {
                Some(Ok(())) => tokio::time::sleep_until(earliest_next).await,
                Some(Err(error)) => return error,
                None => return Error::passing("the server did not end the watch"),
            }
        }
    }
}
