//! Takes and restores etcd snapshots. Neither needs the API.

pub mod checks;
mod examine;
mod removed_nodes;
pub mod restoration;
mod restore;
mod snapshot;
pub mod steps;

pub use examine::restore_point;
pub use restore::Restore;
pub use snapshot::Snapshot;
