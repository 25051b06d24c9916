//! What builds need of the system.

use bytemuck::Zeroable;

pub trait System: crate::log::System {
    /// Memory that this user's processes share if they give the same `key`. It goes when the last of them does.
    fn shared_by_key<T: Zeroable + Sync>(&self, key: u64) -> Option<&'static T>;

    /// Reaps a zombie, and gives its wait status.
    fn reap(&self, pid: u32) -> Option<i32>;

    /// The peak of the largest child that has been reaped, in KiB.
    fn largest_child(&self) -> u64;

    /// Enlarges each of the process's pipes that is filling up, as far as the kernel lets it.
    fn enlarge_full_pipes(&self);

    /// A TERM, INT, HUP or QUIT that has come, and that the thread is blocking.
    fn pending_stop(&self) -> Option<i32>;

    fn signal(&self, pid: u32, signal: i32);
}
