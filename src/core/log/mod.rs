//! Events, the one line of text or JSON that each becomes, and where that goes.
//!
//! A line never becomes a job's data, and never blocks or stops the program.

#[macro_use]
mod event;

pub mod audience;
mod fields;
mod logger;
pub(crate) mod repeats;
pub(crate) mod streams;
mod writer;

pub use crate::settings::Level;
pub use event::{Cause, Elapsed, Event, Explainer, Figures, Kind, WithFigures};
pub use fields::{FORMAT_VERSION, Line, Origin, write_event};
pub use logger::Logger;

use crate::errno::Errno;
use crate::kernel::Kernel;
use crate::proc::FileId;
use core::ffi::CStr;

/// The ways out for a log line. None blocks or raises a signal: a line that can't be taken at once is dropped.
///
/// Those that take a `file` write only to that, overwrite nothing, and say whether they could reach it.
pub trait System: Kernel {
    fn stderr(&self) -> Option<FileId>;

    fn working_directory<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]>;

    fn append(&self, path: &CStr, line: &[u8]) -> Result<(), Errno>;
    fn write_to_descriptor(&self, number: i32, file: FileId, line: &[u8]) -> bool;
    fn write_to_path(&self, path: &CStr, file: FileId, line: &[u8]) -> bool;
    /// By a copy of another process's descriptor, which takes the right to trace that process.
    fn write_to_copy(&self, pid: u32, number: i32, file: FileId, line: &[u8]) -> bool;
    /// systemd's.
    fn write_to_journal(&self, line: &[u8]) -> bool;

    /// Notes `topic` on a file in `/proc/PID`, for as long as that process lives. False if it was there already.
    fn claim(&self, path: &CStr, topic: u64) -> bool;
    /// Notes on the open file that descriptor 2 is that it has been redirected inside a job. The note stays with it
    /// through `exec`, into a new session or namespace.
    fn mark_stderr(&self);
    fn is_stderr_marked(&self) -> bool;
    /// Maps one page that can't be touched.
    fn map_marker(&self, path: &CStr, offset: u64);
}
