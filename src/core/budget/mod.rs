//! The one number: how many CPUs a process should size itself for.
//!
//! No process is told more than it would be without tamer, and its count stays the same for as long as it lives. Where
//! no limit binds, it gets libc's answer.
//!
//! [`fit`] works the budget out from the limits, for the library and the command alike. [`count`] keeps it, and gives
//! each caller its count.

pub mod arenas;
pub mod count;
pub mod fit;
mod nginx;
mod request;
mod sharing;
pub mod supply;
pub mod tools;

use bytemuck::Zeroable;
use core::sync::atomic::{AtomicU16, AtomicU32, Ordering::Relaxed};

/// The counts that a process keeps besides its budget, so that each caller gets one answer.
#[derive(Zeroable)]
pub struct BudgetState {
    /// It counts only until malloc's arenas are settled.
    threads_made: AtomicU32,
    online_cpus: Kept,
    /// The count by which the load is scaled until the program asks for one.
    for_load: Kept,
    /// The threads that the task limits leave for one pool.
    room_for_a_pool: Kept,
    /// A launcher's rank's part of the CPUs, or the most where it need not share.
    of_rank: Kept,
    /// The most that a known tool's workers fit for.
    for_workers: Kept,
    /// One more than the copies of the program that were freed from a runtime's pin.
    freed_copies: Kept,
    /// How many of the view's first CPUs have a core each.
    own_cores: Kept,
}

impl BudgetState {
    pub fn after_fork(&self) {
        self.room_for_a_pool.0.store(0, Relaxed);
    }
}

/// A count from 1 to [`Self::MOST`].
#[derive(Zeroable)]
pub struct Kept(AtomicU16);

impl Kept {
    pub const MOST: usize = u16::MAX as usize;

    /// 0 until it is set.
    pub fn get(&self) -> usize {
        self.0.load(Relaxed).into()
    }

    /// False if another thread has come first, whose count then stands.
    pub fn set(&self, count: usize) -> bool {
        self.0.compare_exchange(0, count.clamp(1, Self::MOST) as u16, Relaxed, Relaxed).is_ok()
    }

    #[inline(always)]
    pub fn get_or(&self, work_out: impl FnOnce() -> usize) -> usize {
        if self.get() == 0 {
            self.set(work_out());
        }
        self.get()
    }
}

#[cfg(test)]
mod tests;
