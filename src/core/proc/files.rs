//! The file system: the real one, or a test's.

use super::lines::{Lines, ReadAt, Source};
use crate::errno::Errno;
use crate::text::number;
use bytemuck::Zeroable;
use core::ffi::CStr;

/// Device and inode.
pub type FileId = (u64, u64);

pub trait Files {
    type File: Source + ReadAt;

    fn open(&self, path: &CStr) -> Result<Self::File, Errno>;

    /// For the file `id`, on which the process may hold `fcntl` locks. Closing any descriptor of it would drop them.
    fn open_keeping_locks(&self, path: &CStr, _id: FileId) -> Result<Self::File, Errno> {
        self.open(path)
    }

    /// Whether a program that this process starts could read the file.
    fn can_read(&self, path: &CStr) -> bool {
        self.stat(path).is_some()
    }

    /// Follows links.
    fn stat(&self, path: &CStr) -> Option<Stat>;

    fn for_each_name(&self, folder: &CStr, visit: &mut dyn FnMut(&[u8]));

    /// Visits each process that `/proc` lists.
    fn for_each_pid(&self, visit: &mut dyn FnMut(u32));

    /// Visits a process's threads by their ids.
    fn for_each_thread(&self, pid: u32, visit: &mut dyn FnMut(u32));

    /// Lends `work` a value that is too large for a hook's stack.
    fn with_scratch<S: Zeroable, T>(&self, work: impl FnOnce(&mut S) -> T) -> Option<T> {
        Some(work(&mut S::zeroed()))
    }

    /// The first answer that `parse` gives for a line that fits in `N` bytes.
    fn find<const N: usize, T>(&self, path: &CStr, parse: impl FnMut(&[u8]) -> Option<T>) -> Option<T> {
        Lines::new(&mut self.open(path).ok()?, &mut [0; N]).find(parse)
    }

    /// A file that holds one number.
    fn number(&self, path: &CStr) -> Option<u64> {
        self.find::<32, _>(path, number)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Stat {
    pub id: FileId,
    pub owner: u32,
    pub mode: u32,
    pub links: u64,
    pub size: u64,
    /// When the file last changed, in nanoseconds.
    pub changed: u64,
}
