//! Readers of the cgroup, `/proc`, scheduler and executable formats.

pub mod allocation;
pub mod census;
pub mod cgroup;
pub mod environment;
pub mod executable;
mod files;
pub mod host;
pub mod launcher;
mod limit;
pub mod lines;
pub mod memory;
pub mod mounts;
pub mod process;
pub mod schedulers;
pub mod stat;
pub mod streams;

pub use files::{FileId, Files, Stat};
pub use limit::{Fault, Found, Limit};
pub use process::Process;
pub use stat::Life;
