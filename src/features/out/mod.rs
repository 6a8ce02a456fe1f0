//! Takes a host out of service for as long as the admin likes, and brings it in again. The Node keeps the record.

mod bring_in;
mod steps;
mod take_out;
#[cfg(test)]
mod tests;

pub use bring_in::{BringIn, expect_working_daemons};
pub use steps::PodsMoved;
pub use take_out::{TakeOut, is_not_powered_off};

/// The two commands share it, so either finishes or undoes the other's half-done work.
const JOURNAL: &str = "host-out";
