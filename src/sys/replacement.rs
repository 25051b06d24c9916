//! Puts a file made in memory in the place of one that the program has just opened.

use crate::files::this_process;
use crate::log::write_quietly;
use crate::raw::{descriptor, errno_of, syscall};
use core::ffi::CStr;
use rustix::fd::{AsFd, AsRawFd, FromRawFd, IntoRawFd, OwnedFd};
use rustix::fs::{CWD, MemfdFlags, Mode, OFlags, SealFlags, SeekFrom, openat};
use rustix::io::FdFlags;
use rustix::pipe::{PipeFlags, fcntl_setpipe_size, pipe_with};
use tamer_core::errno::Errno;
use tamer_core::proc::FileId;

pub struct Opened {
    number: i32,
    /// What it had before it was vacated.
    flags: Option<(OFlags, FdFlags)>,
}

impl Opened {
    /// # Safety
    /// `number` must be a descriptor that no other thread will close meanwhile. Only one that the program does not
    /// know of yet may be vacated.
    pub unsafe fn new(number: i32) -> Self {
        Self { number, flags: None }
    }

    fn flags(&self) -> Result<(OFlags, FdFlags), Errno> {
        let ask = || {
            Ok((rustix::fs::fcntl_getfl(descriptor(self.number))?, rustix::io::fcntl_getfd(descriptor(self.number))?))
        };
        self.flags.map_or_else(ask, Ok).map_err(errno_of)
    }

    fn take_over(&self, source: OwnedFd) -> Result<(), Errno> {
        let (_, flags) = self.flags()?;
        if source.as_raw_fd() == self.number {
            let _ = source.into_raw_fd();
            return rustix::io::fcntl_setfd(descriptor(self.number), flags).map_err(errno_of);
        }
        let close_on_exec = if flags.contains(FdFlags::CLOEXEC) { libc::O_CLOEXEC } else { 0 };
        // SAFETY: the number stays open throughout, and the file that this closes is one that tamer stands in for.
        unsafe { syscall(libc::SYS_dup3, [source.as_raw_fd(), self.number, close_on_exec].map(|it| it as usize)) }
            .map(drop)
    }

    fn open_alike(&self, path: &CStr) -> Result<OwnedFd, Errno> {
        openat(CWD, path, self.flags()?.0.difference(OFlags::NOFOLLOW) | OFlags::CLOEXEC, Mode::empty())
            .map_err(errno_of)
    }

    fn in_memory(&self, name: &CStr, content: &[u8]) -> Result<OwnedFd, Errno> {
        let file = rustix::fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING).map_err(errno_of)?;
        write_quietly(file.as_fd(), content)?;
        rustix::fs::fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK).map_err(errno_of)?;
        rustix::fs::seek(&file, SeekFrom::Start(0)).map_err(errno_of)?;
        Ok(self.open_alike(this_process().numbered("fd/", file.as_raw_fd()).as_c_str()).unwrap_or(file))
    }
}

/// `ulimit -f` binds a file in memory too, but not a pipe. That can't be rewound, so it comes second.
fn in_pipe(content: &[u8]) -> Result<OwnedFd, Errno> {
    let (reader, writer) = pipe_with(PipeFlags::CLOEXEC).map_err(errno_of)?;
    fcntl_setpipe_size(&writer, content.len()).map_err(errno_of)?;
    rustix::fs::fcntl_setfl(&writer, OFlags::NONBLOCK).map_err(errno_of)?;
    write_quietly(writer.as_fd(), content).map(|()| reader)
}

impl tamer_core::view::files::Opened for Opened {
    fn id_if_read_only(&self) -> Option<FileId> {
        let (flags, stat) = (self.flags().ok()?.0, rustix::fs::fstat(descriptor(self.number)).ok()?);
        (!flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::PATH)).then_some((stat.st_dev, stat.st_ino))
    }

    fn number(&self) -> i32 {
        self.number
    }

    #[inline(never)]
    fn replace(&mut self, name: &CStr, content: &[u8]) -> Result<(), Errno> {
        self.take_over(self.in_memory(name, content).or_else(|_| in_pipe(content))?)
    }

    fn vacate(&mut self) {
        self.flags = self.flags().ok();
        // SAFETY: nobody else knows the number yet.
        drop(unsafe { OwnedFd::from_raw_fd(self.number) });
    }

    fn reopen(&mut self, path: &CStr) {
        let _ = self.open_alike(path).and_then(|file| self.take_over(file));
    }
}
