//! The survey: what the hosts and the cluster say of themselves. Each kind of fact is beside its collector.

mod budgets;
mod cluster;
mod connect;
mod containerd;
mod etcd;
mod host;
mod http_probe;
mod inspection;
mod inspector;
mod objects;
mod past;
mod release;
mod renewal;
mod survey;
mod trial;
mod upkeep;

use std::time::Duration;

pub use budgets::*;
pub use cluster::*;
pub use connect::{Reach, connect};
pub use etcd::*;
pub use host::*;
pub use http_probe::HttpProbe;
pub use inspection::*;
pub use inspector::Inspector;
pub use objects::{KubeadmObject, ObjectPhase, ObjectRecord, RenderedObjects};
pub use past::*;
pub use release::{Release, release};
pub use survey::*;
pub use trial::*;
pub use upkeep::{OsUpdates, RuntimeSwap, Upkeep, os_updates, runtime_swaps};

use crate::model::{Answer, clock};

const HOSTS_AT_ONCE: usize = 64;

/// Gives a question to a host this much waking time.
pub async fn bounded<T>(time: Duration, work: impl Future<Output = Result<T, crate::host::Error>>) -> Answer<T> {
    clock::within(time, work)
        .await
        .ok_or_else(|| format!("it did not answer in {}", clock::show(time)))?
        .map_err(|error| error.to_string())
}
