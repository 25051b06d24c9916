//! The budget and the memory limit, as they show in files, in the load and in the totals of memory.
//!
//! CPU numbers stay real. Where a copy can't be made, the program reads the real file.

pub mod cpu_files;
pub mod descriptors;
pub mod files;
pub mod load;
pub mod memory;
pub mod shares;
pub mod virtual_files;

use core::sync::atomic::{AtomicBool, AtomicU64};

/// What a process has been shown in place of the truth, where that matters later.
#[derive(bytemuck::Zeroable)]
pub struct ViewState {
    /// The real hard limit on open files, once a lower one has been reported, and whether the program has set it so.
    hidden_open_files: AtomicU64,
    has_set_open_files: AtomicBool,
    /// A bit for each descriptor that may show a copy of a file that changes. Higher numbers share the bits.
    live_copies: [AtomicU64; 16],
}

#[cfg(test)]
mod tests;
