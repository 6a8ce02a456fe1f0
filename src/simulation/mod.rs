//! A simulated fleet, on which the real planner and the real engine run in simulated time.

mod fleet;
mod promises;
mod scale;
mod steps;

pub use fleet::{Fleet, NEW, OLD};
