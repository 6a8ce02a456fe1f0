//! Plans, their builder, and the checks that operations share. There is no I/O here.

mod brief;
mod builder;
mod canaries;
pub mod checks;
mod estimate;
mod limits;
mod notes;
mod options;
pub mod playbook;
mod review;
mod situation;
#[cfg(test)]
mod tests;
mod types;

pub use brief::{Brief, Felt, Impact, Replacement};
pub use builder::{Assignment, Pace, PlanBuilder, Stage, Stance};
pub use canaries::Canaries;
pub use options::Options;
pub use review::{Check, Review, review};
pub use situation::Situation;
pub use types::{Change, Plan, Task, Window};
