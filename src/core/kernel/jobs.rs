//! What tamer needs of the system for a build's jobs.

use bytemuck::Zeroable;
use core::sync::atomic::{AtomicU32, AtomicU64};
use core::time::Duration;

pub trait JobControl {
    /// Memory that this user's processes share if they give the same `key`. It goes when the last of them does.
    fn shared_by_key<T: Zeroable + Sync>(&self, key: u64) -> Option<&'static T>;

    /// What a child used, if it has ended. It stays a zombie.
    fn usage_if_ended(&self, pid: u32) -> Option<Usage>;

    /// Reaps a zombie, and gives its wait status.
    fn reap(&self, pid: u32) -> Option<i32>;

    /// The peak of the largest child that has been reaped, in KiB.
    fn largest_child(&self) -> u64;

    /// Enlarges each of the process's pipes that is filling up, as far as the kernel lets it.
    fn enlarge_full_pipes(&self);

    /// A TERM, INT, HUP or QUIT that has come, and that the thread is blocking.
    fn pending_stop(&self) -> Option<i32>;

    fn signal(&self, pid: u32, signal: i32);

    /// Sleeps, even while a signal to stop is pending.
    fn nap(&self, duration: Duration);
}

/// Of a process that has ended, and all that it waited for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// The peak resident size of the largest of them, mapped files included.
    pub largest_kib: u64,
    pub cpu_ms: u64,
}

/// The job that the thread is starting. The child of a `fork` or a `vfork` sees this too.
#[derive(Zeroable)]
pub struct PerThread {
    /// Its row in the table of jobs, from 1.
    pub row: AtomicU32,
    /// The kind of its command, where `posix_spawn` has named that in advance.
    pub kind: AtomicU64,
    /// A signal that came while it was held back, and so missed it.
    pub missed_signal: AtomicU32,
}
