//! A refused thread or process is tried again while waiting can help, and otherwise explained.
//!
//! A wait never holds up whoever would free the slot, and the error that the program gets is the kernel's own.
//!
//! Each call comes in by [`tasks`]. [`retry`] tries it at the times that [`waiting`] gives, and [`refusal`]
//! finds the cause.

pub mod refusal;
mod refusals;
mod retry;
pub mod tasks;
pub(crate) mod waiting;

pub use refusal::Creation;
pub use retry::{Tried, Wait, is_clear, may_wait};

use crate::budget::arenas::Malloc;
use crate::denials::Trials;
use crate::errno::Errno;

pub trait System: crate::start::System + Malloc + Probes {
    /// A figure that grows with each child that the process reaps.
    fn work_of_children(&self) -> u64;

    /// Whether the kernel reaps the process's children for it, and leaves them out of that figure.
    fn reaps_unseen(&self) -> bool;

    /// Whether the program has a signal handler that may run inside `system`.
    fn may_be_interrupted_in_system(&self) -> bool;
}

/// What only a system call can tell of a refusal, about the calling thread.
pub trait Probes: Trials {
    /// Maps and unmaps this much address space.
    fn try_map(&self, bytes: usize) -> Result<(), Errno>;

    /// Whether the thread is under `SCHED_DEADLINE`, without `SCHED_RESET_ON_FORK`.
    fn children_inherit_deadline(&self) -> bool;

    fn has_zombie_child(&self) -> bool;

    /// Whether libc makes threads with `clone3`, as glibc does from 2.34.
    fn libc_uses_clone3(&self) -> bool;
}

/// What a thread attribute asks for.
#[derive(Clone, Copy, Default)]
pub struct Demands {
    /// 0 where libc maps no stack.
    pub stack: usize,
    pub realtime_priority: Option<i32>,
}

#[cfg(test)]
mod tests;
