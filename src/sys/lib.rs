//! A thin, safe layer over the kernel, libc and the dynamic loader.
//!
//! System calls are made directly. libc's wrappers would change `errno`, add cancellation points, and be open to other
//! preloads, tamer's own hooks among them. Nothing here decides anything, or words a log line.
#![no_std]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[cfg(not(all(target_os = "linux", target_endian = "little", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("tamer supports Linux on x86-64 and little-endian AArch64");

#[macro_use]
pub mod loader;

pub mod attr;
mod builds;
pub mod elf;
pub mod environment;
mod files;
mod kernel;
pub mod lists;
mod log;
pub mod memory;
pub mod once;
pub mod process;
mod python;
mod queue;
mod raw;
pub mod replacement;
pub mod sched;
mod signals;
pub mod site;
mod stamps;
pub mod thread_local;
mod trials;
pub mod workers;

pub use files::{Linux, this_process};
