//! What tamer reads, decides and says. The library and the command share all of it.
//!
//! This code runs inside hooks, so it allocates nothing, takes no lock and never panics. It reaches the system only
//! through the traits of [`kernel`] and [`limits`].
#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

pub mod builds;
pub mod cpus;
pub mod errno;
pub mod kernel;
pub mod limits;
pub mod log;
pub mod policy;
pub mod settings;
pub mod status;
pub mod steps;
pub mod text;
pub mod workers;

#[cfg(test)]
mod fixture;
