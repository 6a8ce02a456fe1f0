//! The words that every other module shares.

mod allow;
mod artifact;
pub mod clock;
mod command_line;
mod deadline;
mod error;
mod event;
mod fence;
mod finding;
pub mod flags;
mod host;
mod journal;
mod json;
pub mod labels;
mod limits;
pub mod merge;
mod recipient;
pub mod source;
pub mod text;
mod timings;
mod version;

pub use allow::{Allowance, Allowances};
pub use artifact::*;
pub use command_line::CommandLine;
pub use deadline::Deadline;
pub use error::{Answer, Failure, InputError};
pub use event::{Diagnosis, Event, Events, Outcome, Verdict};
pub use fence::{Fence, TakenOver, Unfenced};
pub use finding::{Finding, Next, Severity};
pub use host::{Host, Role, Sources, SshSettings};
pub use journal::{Expected, Journal, Note, PlaybookNote, Unready};
pub use json::Json;
pub use limits::{Footprint, Limits, Resources};
pub use recipient::recipient;
pub use timings::Timings;
pub use version::Version;
