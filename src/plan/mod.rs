//! Plans, their builder, and the checks that operations share. There is no I/O here.

mod absent;
mod add_ons;
mod brief;
mod builder;
mod canaries;
pub mod checks;
mod estimate;
mod fleet_state;
mod limits;
mod notes;
mod options;
pub mod playbook;
mod review;
pub mod standing;
#[cfg(test)]
mod tests;
mod types;

pub use absent::{SetAside, Tolerance};
pub use add_ons::{AddOn, HELM_RELEASE, add_ons};
pub use brief::{Brief, Felt, Impact, Replacement};
pub use builder::{Assignment, Pace, PlanBuilder, Stage, Stance};
pub use canaries::Canaries;
pub use fleet_state::FleetState;
pub use options::Options;
pub use review::{Check, Review, review};
pub use types::{Change, Concurrency, Plan, Task};
