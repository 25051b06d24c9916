//! The budget and the memory limit, as they show in files, in the load and in the totals of memory.
//!
//! CPU numbers stay real. Where a copy can't be made, the program reads the real file.

pub mod cpu_files;
pub mod descriptors;
pub mod files;
pub mod load;
pub mod memory;
pub mod shares;
pub(crate) mod state;
pub mod virtual_files;

#[cfg(test)]
mod tests;
