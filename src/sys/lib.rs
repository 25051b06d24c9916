//! A thin, safe layer over the kernel, libc and the dynamic loader.
//!
//! System calls are made directly. libc's wrappers would change `errno`, add cancellation points, and be open to other
//! preloads, tamer's own hooks among them.
#![no_std]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[cfg(not(all(target_os = "linux", target_endian = "little", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("tamer supports Linux on x86-64 and little-endian AArch64");

pub mod attr;
pub mod clock;
pub mod elf;
mod files;
pub mod loader;
pub mod memory;
pub mod once;
pub mod output;
mod probes;
pub mod process;
pub mod python;
mod raw;
pub mod replacement;
pub mod sched;
pub mod thread_local;

pub use files::File;

use tamer_core::limits::Process;

/// The running kernel, as the source of files and probes.
pub struct Linux;

pub fn this_process() -> Process<'static, Linux> {
    Process::this(&Linux)
}
