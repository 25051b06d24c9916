//! A build fits its memory and its task limit.
//!
//! Only the programs that [`known`] names wait for memory, each at its own start, and only for others that are at work.
//! A job runner waits only for its own jobs. Nothing is stopped, or run twice.
//!
//! A compiler comes in by [`hold`], and takes a row in the [`table`] that it shares with the others. [`queue`] says when
//! it may start, from the sizes that [`outlook`] expects and what [`machine`] reads. [`runner`] is the gate for tasks,
//! and [`killed`] explains a child that the kernel has killed all the same.

pub(crate) mod children;
pub mod hold;
pub mod killed;
mod known;
mod machine;
mod outlook;
mod queue;
mod room;
pub mod runner;
mod shortage;
mod state;
pub mod system;
mod table;

pub use state::Builds;

#[cfg(test)]
mod tests;
