//! Events, and the one line of text or JSON that each becomes.

mod event;
mod fields;
mod line;
pub mod repeats;

pub use crate::settings::Level;
pub use event::{Cause, Elapsed, Event, Kind, Tell};
pub use fields::{FORMAT_VERSION, Origin, write_event};
pub use line::{Line, Printable};
