//! What a process has been shown in place of the truth, where that matters later.

use core::sync::atomic::{AtomicBool, AtomicU64};

#[derive(bytemuck::Zeroable)]
pub struct ViewState {
    /// The real hard limit on open files, once a lower one has been reported, and whether the program has set it so.
    pub(super) hidden_open_files: AtomicU64,
    pub(super) has_set_open_files: AtomicBool,
    /// A bit for each descriptor that may show a copy of a file that changes. Higher numbers share the bits.
    pub(super) live_copies: [AtomicU64; 16],
}
