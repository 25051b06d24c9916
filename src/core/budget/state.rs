//! The counts that a process keeps besides its budget, so that each caller gets one answer.

use bytemuck::Zeroable;
use core::sync::atomic::{AtomicU16, AtomicU32, Ordering::Relaxed};

#[derive(Zeroable)]
pub struct BudgetState {
    /// It counts only until malloc's arenas are settled.
    pub(super) threads_made: AtomicU32,
    pub(super) online_cpus: Kept,
    /// The count by which the load is scaled until the program asks for one.
    pub(super) for_load: Kept,
    /// The threads that the task limits leave for one pool.
    pub(super) room_for_a_pool: Kept,
    /// A launcher's rank's part of the CPUs, or the most where it need not share.
    pub(super) of_rank: Kept,
    /// The most that a known tool's workers fit for.
    pub(super) for_workers: Kept,
    /// One more than the copies of the program that were freed from a runtime's pin.
    pub(super) freed_copies: Kept,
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
    #[inline]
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
