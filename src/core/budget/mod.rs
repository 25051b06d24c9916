//! The one number: how many CPUs a process should size itself for.
//!
//! No process is told more than it would be without tamer, and its count stays the same for as long as it lives. Where
//! no limit binds, it gets libc's answer.
//!
//! [`fit`] works the budget out from the limits, for the library and the command alike. [`count`] keeps it, and gives
//! each caller its count by [`rules`].

pub mod arenas;
pub mod count;
pub mod fit;
mod nginx;
mod request;
mod rules;
mod sharing;
pub(crate) mod state;
pub mod supply;
pub mod tools;

#[cfg(test)]
mod tests;
