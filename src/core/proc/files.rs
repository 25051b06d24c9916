//! The file system: the real one, or a test's.

use super::Limit;
use super::lines::{Lines, Source};
use crate::errno::Errno;
use crate::text::{number, split_once, words};
use bytemuck::Zeroable;
use core::ffi::CStr;

/// Device and inode.
pub type FileId = (u64, u64);

pub trait Files {
    type File: Source;

    fn open(&self, path: &CStr) -> Result<Self::File, Errno>;

    /// For the file `id`, on which the process may hold `fcntl` locks. Closing any descriptor of it would drop them.
    fn open_keeping_locks(&self, path: &CStr, _id: FileId) -> Result<Self::File, Errno> {
        self.open(path)
    }

    /// Follows links.
    fn stat(&self, path: &CStr) -> Option<Stat>;

    fn for_each_name(&self, folder: &CStr, visit: &mut dyn FnMut(&[u8]));

    /// Lends `work` an array that is too large for a hook's stack.
    fn with_array<V: Zeroable, T>(&self, len: usize, work: impl FnOnce(&mut [V]) -> T) -> Option<T>;

    fn with_scratch<S: Zeroable, T>(&self, work: impl FnOnce(&mut S) -> T) -> Option<T> {
        self.with_array(1, |values| values.first_mut().map(work))?
    }

    /// Visits the processes in `/proc`, the threads in a `task` folder, or the descriptors in `fd`.
    fn for_each_number(&self, folder: &CStr, visit: &mut dyn FnMut(u32)) {
        self.for_each_name(folder, &mut |name| number(name).into_iter().for_each(&mut *visit));
    }

    /// The first answer that `parse` gives for a line that fits in `N` bytes.
    fn find<const N: usize, T>(&self, path: &CStr, parse: impl FnMut(&[u8]) -> Option<T>) -> Option<T> {
        Lines::new(&mut self.open(path).ok()?, &mut [0; N]).find(parse)
    }

    /// What `read` makes of a file that holds a limit.
    fn limit<T>(&self, path: &CStr, buffer: &mut [u8], read: impl FnOnce(&mut Lines) -> Limit<T>) -> Limit<T> {
        self.open(path).map_or_else(Limit::Unreadable, |mut file| read(&mut Lines::new(&mut file, buffer)))
    }

    /// The number after each key, in a file of `KEY: NUMBER` lines such as `meminfo`. It reads no further than the last.
    fn figures<const N: usize, const KEYS: usize>(&self, path: &CStr, keys: [&str; KEYS]) -> [Option<u64>; KEYS] {
        let mut figures = [None; KEYS];
        self.find::<N, ()>(path, |line| {
            let (key, value) = split_once(line, b':')?;
            let place = keys.iter().position(|it| it.as_bytes() == key)?;
            *figures.get_mut(place)? = words(value).next().and_then(number);
            (place + 1 == KEYS).then_some(())
        });
        figures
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
