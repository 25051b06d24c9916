//! A refused thread or process is tried again while waiting can help, and otherwise explained.
//!
//! A wait never holds up whoever would free the slot, and the error that the program gets is the kernel's own.
//!
//! Each call comes in by [`tasks`] or [`shell`]. [`retry`] tries it at the times that [`waiting`] gives, and [`refusal`]
//! finds the cause.

pub mod refusal;
mod refusals;
mod retry;
pub mod shell;
mod system;
pub mod tasks;
pub(crate) mod waiting;

pub use refusals::Creation;
pub use retry::{Tried, Wait, is_clear, may_wait};
pub use system::{Demands, Probes, System};

#[cfg(test)]
mod tests;
