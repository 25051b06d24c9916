//! The exported symbols. Each takes its arguments, and has a step of `tamer_core` call the real function.
//!
//! A hook's caller keeps the contract of the libc function of that name. The `SAFETY` comments here lean on that.

mod affinity;
mod builds;
mod count;
mod current_cpu;
mod descriptors;
mod exec;
mod files;
mod fork;
mod lifetime;
mod memory;
mod real_syscall;
mod rewind;
mod shell;
mod spawn;
mod syscall;
mod threads;
mod vfork;
mod wait;
mod watched;
mod workers;
