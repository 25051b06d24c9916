//! Events, the one line of text or JSON that each becomes, and where that goes.
//!
//! A line never becomes a job's data, and never blocks or stops the program.

pub mod audience;
mod event;
mod fields;
mod line;
pub(crate) mod logger;
mod record;
pub(crate) mod repeats;
pub(crate) mod streams;
mod system;
mod writer;

pub use crate::settings::Level;
pub use event::{Cause, Elapsed, Event, Explainer, Kind, WithFigures};
pub use fields::{Origin, write_event};
pub use line::{Line, Printable};
pub use record::{FIELDS, FORMAT_VERSION, Figures, Record};
pub use system::System;
pub use writer::Writer;
