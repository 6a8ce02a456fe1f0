//! The runs' logs on the control planes. They let any laptop follow a run, and report on a change of several.

mod change;
mod chronicle;
mod follow;
mod log;
pub mod remote;

pub use change::{ROLLBACK, TRIAL, UPGRADE, runs_of_the_change, runs_of_the_last_upgrade, unfinished_command};
pub use chronicle::Chronicle;
pub use follow::{Followed, Sighting, follow};
pub use log::{Header, HostVersions, Item, RunLog};
