//! The one loop that every operation goes through, with its signals and its record.

mod absent;
mod closing;
mod ending;
mod live;
mod notifier;
mod operation;
mod privacy;
mod recorder;
mod redaction;
mod runner;
mod settle;
mod signals;
mod world;

pub use ending::Ending;
pub use live::{Connections, Live};
pub use operation::{
    API_PATIENCE, API_PATIENCE_ON_RESUME, Locking, Operation, Phase, Planned, Surveyor, checked_plan, usual_patience,
};
pub use recorder::{Recorder, Recording};
pub use redaction::redacted;
pub use runner::Runner;
pub use world::{Audience, World};
