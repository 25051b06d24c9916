//! Puts a file made in memory in the place of one that the program has just opened.

use crate::output::write_quietly;
use crate::raw::syscall;
use core::fmt;
use rustix::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use rustix::fs::{CWD, MemfdFlags, Mode, OFlags, SealFlags, SeekFrom};
use rustix::io::FdFlags;
use tamer_core::policy::cpu_files::Output;
use tamer_core::text::Text;

/// A descriptor that a hook is about to return.
#[derive(Clone, Copy)]
pub struct Opened<'a>(BorrowedFd<'a>);

impl Opened<'_> {
    /// # Safety
    /// `descriptor` must be open, and not yet known to the program.
    pub unsafe fn new(descriptor: i32) -> Self {
        // SAFETY: the caller says that it is open.
        Self(unsafe { BorrowedFd::borrow_raw(descriptor) })
    }

    /// Device and inode, if it is open just for reading.
    pub fn id_if_read_only(self) -> Option<(u64, u64)> {
        let (flags, stat) = (rustix::fs::fcntl_getfl(self.0).ok()?, rustix::fs::fstat(self.0).ok()?);
        (!flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::PATH)).then_some((stat.st_dev, stat.st_ino))
    }
}

pub struct Replacement {
    file: OwnedFd,
    unwritten: Text<512>,
}

impl Replacement {
    pub fn new() -> Option<Self> {
        let file = rustix::fs::memfd_create(c"tamer", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING).ok()?;
        Some(Self { file, unwritten: Text::new() })
    }

    fn flush(&mut self) -> Option<()> {
        write_quietly(self.file.as_fd(), &self.unwritten).ok()?;
        self.unwritten.set(b"")
    }

    /// The descriptor keeps its number and its flags.
    pub fn take_the_place_of(&mut self, Opened(target): Opened) -> Option<()> {
        self.flush()?;
        rustix::fs::fcntl_add_seals(&self.file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK).ok()?;
        rustix::fs::seek(&self.file, SeekFrom::Start(0)).ok()?;
        let path = Text::<32>::of(format_args!("/proc/self/fd/{}", self.file.as_raw_fd()));
        let flags = rustix::fs::fcntl_getfl(target).ok()?.difference(OFlags::NOFOLLOW) | OFlags::CLOEXEC;
        let read_only = rustix::fs::openat(CWD, path.as_c_str(), flags, Mode::empty());
        let source = read_only.as_ref().unwrap_or(&self.file).as_raw_fd();
        let close_on_exec =
            if rustix::io::fcntl_getfd(target).ok()?.contains(FdFlags::CLOEXEC) { libc::O_CLOEXEC } else { 0 };
        // SAFETY: nobody else knows the target yet, so nobody is using the file that this closes.
        unsafe { syscall(libc::SYS_dup3, [source, target.as_raw_fd(), close_on_exec].map(|it| it as usize)) }
            .ok()
            .map(drop)
    }
}

impl Output for Replacement {
    fn put(&mut self, bytes: &[u8]) -> Option<()> {
        self.unwritten.push(bytes).or_else(|| {
            self.flush()?;
            self.unwritten.push(bytes).or_else(|| write_quietly(self.file.as_fd(), bytes).ok())
        })
    }
}

impl fmt::Write for Replacement {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.put(text.as_bytes()).ok_or(fmt::Error)
    }
}
