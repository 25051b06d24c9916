//! Readers of the cgroup, `/proc` and launcher formats. Whatever is missing or malformed reads as `None`.

pub mod census;
pub mod cgroup;
pub mod host;
pub mod launcher;
pub mod lines;
pub mod mounts;
pub mod process;

use crate::text::{Text, number};
use core::ffi::CStr;
use core::fmt::Write;
use lines::{Lines, Source};

/// The file system: the real one, or a test's.
pub trait Files {
    type File: Source;

    fn open(&self, path: &CStr) -> Option<Self::File>;

    /// Follows links.
    fn stat(&self, path: &CStr) -> Option<Stat>;

    /// Visits each process that `/proc` lists.
    fn for_each_pid(&self, visit: &mut dyn FnMut(u32));

    fn with_buffers<T>(&self, work: impl FnOnce(&mut cgroup::Buffers) -> Option<T>) -> Option<T> {
        work(&mut cgroup::Buffers::default())
    }

    /// The first answer that `parse` gives for a line that fits in `N` bytes.
    fn find<const N: usize, T>(&self, path: &CStr, parse: impl FnMut(&[u8]) -> Option<T>) -> Option<T> {
        Lines::new(&mut self.open(path)?, &mut [0; N]).find(parse)
    }

    /// A file that holds one number.
    fn number(&self, path: &CStr) -> Option<u64> {
        self.find::<32, _>(path, number)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Stat {
    /// Device and inode.
    pub id: (u64, u64),
    pub owner: u32,
    pub links: u64,
}

/// A process, as `/proc` shows it.
pub struct Process<'a, F> {
    pub files: &'a F,
    /// `None` is the calling process, whose number in `/proc` may differ from its `getpid()`.
    pid: Option<u32>,
}

impl<'a, F: Files> Process<'a, F> {
    pub fn this(files: &'a F) -> Self {
        Self { files, pid: None }
    }

    pub fn with_pid(files: &'a F, pid: u32) -> Self {
        Self { files, pid: Some(pid) }
    }

    pub fn path(&self, name: &str) -> Text<40> {
        let mut path = Text::new();
        let _ = match self.pid {
            Some(pid) => write!(path, "/proc/{pid}/{name}"),
            None => write!(path, "/proc/self/{name}"),
        };
        path
    }

    fn find<const N: usize, T>(&self, name: &str, parse: impl FnMut(&[u8]) -> Option<T>) -> Option<T> {
        self.files.find::<N, T>(self.path(name).as_c_str(), parse)
    }

    fn stat(&self, name: &str) -> Option<Stat> {
        self.files.stat(self.path(name).as_c_str())
    }
}
