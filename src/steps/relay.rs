//! Decides which host each takes a file from. The first to want it takes it from the laptop, and the rest form a tree.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::OnceCell;

use super::HostStep;
use crate::{
    bundle::Parcel,
    engine::Progress,
    host::{Remote, relay::Keys},
    model::clock,
};

/// How many hosts take a file from one.
const FAN_OUT: usize = 3;
const CLOSING_TIME: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Relay(Mutex<State>);

#[derive(Default)]
struct State {
    keys: Option<Arc<Keys>>,
    members: BTreeMap<String, Arc<Member>>,
    /// The hosts that have each parcel or are getting it, in order, with how many take it from each.
    holders: HashMap<String, Vec<(Arc<Member>, usize)>>,
}

struct Member {
    remote: Remote,
    address: String,
    serving: OnceCell<Result<(), String>>,
    /// It failed to take a file from another host, and is not made to try again.
    cut_off: OnceCell<()>,
}

impl Relay {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    /// Gets the parcel from another host. False if it must come from the laptop; others may then take it from this one.
    pub(super) async fn fetch(
        &self,
        here: HostStep<'_>,
        port: u16,
        parcel: &Parcel,
        arrived: &(dyn Fn(u64) + Sync),
    ) -> bool {
        let remote = here.host;
        let inside = here.survey.node(remote.name()).and_then(|node| node.internal_address.clone());
        let address = inside.unwrap_or(remote.address().await);
        let (keys, own, source) = {
            let mut state = self.state();
            state.keys = state.keys.take().or_else(|| Keys::new(port).map(Arc::new));
            let new = || {
                Arc::new(Member { remote: remote.clone(), address, serving: OnceCell::new(), cut_off: OnceCell::new() })
            };
            let own = state.members.entry(remote.name().into()).or_insert_with(new).clone();
            let holders = state.holders.entry(parcel.sha256.clone()).or_default();
            let free = |(holder, takers): &&mut (Arc<Member>, usize)| *takers < FAN_OUT && !Arc::ptr_eq(holder, &own);
            let source =
                holders.iter_mut().filter(|_| !own.cut_off.initialized()).find(free).map(|(holder, takers)| {
                    *takers += 1;
                    holder.clone()
                });
            holders.push((own.clone(), 0));
            (state.keys.clone(), own, source)
        };
        let (Some(keys), Some(source)) = (keys, source) else { return false };
        let open = || async {
            source.remote.open_relay(&keys, here.context.step.timeout).await.map_err(|error| error.to_string())
        };
        let fetched = async {
            source.serving.get_or_init(open).await.clone()?;
            remote.fetch(parcel, &source.address, &keys, arrived).await.map_err(|error| error.to_string())
        };
        let Err(why) = fetched.await else { return true };
        let from = source.remote.name();
        let notice = format!("upkeel: falling back on this machine, since the relay from {from} failed: {why}");
        here.context.report(Progress::Notice(notice));
        let _ = own.cut_off.set(());
        false
    }

    /// A host that cannot be reached now closes its own when its time is up.
    pub async fn close(&self) {
        let members: Vec<Arc<Member>> = std::mem::take(&mut *self.state()).members.into_values().collect();
        let close =
            |member: Arc<Member>| async move { drop(clock::within(CLOSING_TIME, member.remote.close_relay()).await) };
        stream::iter(members).for_each_concurrent(128, close).await;
    }
}
