//! `libtamer.so`. It turns C's arguments into types, holds the one state, and leaves every decision to `tamer_core`.
//!
//! # Rules for hook code
//!
//! A hook can run before our constructor, inside malloc's start-up, in a key destructor or a signal handler, on a
//! 16 KiB stack, or in a child forked at any moment. So, here and in the crates below:
//!
//! - No heap, no lock, no panic, and under 4 KiB of stack. A function with a large buffer is `#[inline(never)]`, so
//!   that two such buffers do not share a frame.
//! - Keep `errno`, keep no descriptor, and add no cancellation point: make system calls through `tamer_sys`.
//! - Hold nothing with a destructor across a real function. Cancellation unwinds through `open`, `fopen` and
//!   `system`.
//! - Read a pointer from the program only after the kernel has accepted it.
//! - Once the program has put in a seccomp filter, make no system call that it did not make itself.
//! - When in doubt, forward the call unchanged.
//!
//! `docs/architecture.md` says what checks each.
#![no_std]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[macro_use]
mod entry;

mod bytes;
mod hooks;
mod process;
mod results;
mod runtime;
