//! The exported symbols. Each is a row of [`hooks!`], whose handler has a step of `tamer_core` call the real function.
//!
//! A hook's caller keeps the contract of the libc function of that name. An `unsafe` handler asks for no more than
//! that of its arguments, and the `SAFETY` comments here lean on it.

mod builds;
mod descriptors;
mod exec;
mod files;
mod lifetime;
mod machine;
mod pins;
mod syscall;
mod tasks;
mod vfork;
mod workers;
