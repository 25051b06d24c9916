//! What a new program is given, where no hook will reach it.
//!
//! No limit is read for a program that needs nothing. The user's own setting wins, and a set-id program gets nothing.

pub mod added;
mod exec;
pub mod executable;
pub(crate) mod ordinary;
pub mod preload_list;
pub mod remedy;

pub(crate) use exec::is_library_gone;
pub use exec::{before_child, launch, prepare};

use core::ffi::CStr;

pub trait System: crate::pins::System {
    /// Whether a program that this process starts could read the file.
    fn can_read(&self, path: &CStr) -> bool;

    fn has_file_capabilities(&self, path: &CStr) -> bool;
}

#[cfg(test)]
mod tests;
