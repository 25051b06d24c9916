//! `libtamer.so`. A call goes one way: hook, limits, policy, the real function, log.
//!
//! # Rules for hook code
//!
//! A hook can run before our constructor, inside malloc's start-up, in a key destructor or a signal handler, on a
//! 16 KiB stack, or in a child forked at any moment. So, here and in the crates below:
//!
//! - No heap, no lock, no panic, and under 4 KiB of stack. A function with a large buffer is `#[inline(never)]`, so
//!   that two such buffers do not share a frame.
//! - Keep `errno`, keep no descriptor, and add no cancellation point: make system calls through `tamer_sys`.
//! - Hold nothing with a destructor across a real function. Cancellation unwinds through `open` and `fopen`.
//! - Read a pointer from the program only after the kernel has accepted it.
//! - When in doubt, forward the call unchanged.
#![no_std]
#![deny(unsafe_code)]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod affinity;
mod budget;
mod call;
mod cpu_files;
mod current_cpu;
#[allow(unsafe_code)]
mod hooks;
mod log;
mod mpi;
mod pins;
mod queue;
#[allow(unsafe_code)]
mod runtime;
mod startup;
mod watch;
