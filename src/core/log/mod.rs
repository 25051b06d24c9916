//! Events, and the one line of text or JSON that each becomes.

pub mod children;
mod event;
mod fields;
mod line;
mod record;
pub mod repeats;

pub use crate::settings::Level;
pub use event::{Cause, Elapsed, Event, Explainer, Kind, WithFigures};
pub use fields::{Origin, write_event};
pub use line::{Line, Printable};
pub use record::{FIELDS, FORMAT_VERSION, Figures, Record};
