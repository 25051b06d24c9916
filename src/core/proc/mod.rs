//! The parsers that several features share: of cgroups, `/proc`, and what launchers and schedulers tell a process.
//!
//! They decide nothing, and a file that they can't read or understand binds nothing.

pub mod allocation;
pub mod census;
pub mod cgroup;
pub mod container;
pub mod environment;
mod files;
pub mod host;
pub mod launcher;
mod limit;
pub mod lines;
pub mod memory;
pub mod mounts;
pub mod openmp;
pub mod process;
pub mod runners;
pub mod schedulers;
pub mod stat;

pub use files::{FileId, Files, Stat};
pub use limit::{Fault, Found, Limit};
pub use process::Process;
pub use stat::Life;
