//! Stand-ins for a cluster and its hosts, so that `cargo test` reaches the code that talks to them.
//!
//! Nothing here opens a socket or waits on the wall clock, so all of it works under
//! `#[tokio::test(start_paused = true)]`. A clone of a fake is another handle on the same one.
//!
//! ```ignore
//! let api = fake::Api::new();
//! api.add_node("w1").add_pod("w1", "shop/web").block_eviction("shop/web", "web-budget");
//! let cluster = api.cluster("master0");
//!
//! let host = fake::Transport::new();
//! host.runs_a_kubelet().prints("journal", "");
//! let remote = host.remote("w1", Role::Worker);
//! ```

mod api;
mod etcd;
mod examples;
mod fence;
mod operators;
mod recorded;
mod server;
mod transport;

pub use api::Api;
pub use etcd::Etcd;
pub use fence::Fence;
pub use recorded::{recorded, recorded_memos};
pub use transport::{Reply, Transport};

/// What the API servers and the kubelets run.
pub const VERSION: &str = "v1.33.1";
/// Every host's boot ID, as its Node and its kubelet's state give it.
pub const BOOT: &str = "first-boot";
