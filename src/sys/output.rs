//! Writes that never block and never raise a signal.

use crate::raw::{address, errno_of, syscall};
use core::ffi::CStr;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fd::{AsFd, BorrowedFd};
use rustix::fs::{CWD, FileType, Mode, OFlags, fstat, openat};
use rustix::net::{SendFlags, send};
use tamer_core::errno::Errno;
use tamer_core::limits::FileId;

const WRITE: OFlags = OFlags::WRONLY.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC).union(OFlags::NOCTTY);

fn descriptor(number: i32) -> BorrowedFd<'static> {
    // SAFETY: it is only handed to the kernel, which answers EBADF if it is closed.
    unsafe { BorrowedFd::borrow_raw(number) }
}

pub fn is_terminal(descriptor: i32) -> bool {
    let mut settings = [0u8; 64];
    // SAFETY: the kernel's `struct termios` is smaller than the buffer.
    unsafe { syscall(libc::SYS_ioctl, [descriptor as usize, libc::TCGETS as usize, address(settings.as_mut_ptr())]) }
        .is_ok()
}

/// The file that descriptor 2 is now.
pub fn stderr() -> Option<(FileId, FileType)> {
    let stat = fstat(descriptor(2)).ok()?;
    Some(((stat.st_dev, stat.st_ino), FileType::from_raw_mode(stat.st_mode)))
}

/// Drops the line if descriptor 2 is no longer `file`, or is broken or full.
pub fn write_stderr(file: FileId, line: &[u8]) {
    let Some((_, kind)) = stderr().filter(|&(now, _)| now == file) else { return };
    let stderr = descriptor(2);
    if kind == FileType::Socket {
        let _ = send(stderr, line, SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
        return;
    }
    // O_NONBLOCK on descriptor 2 would be shared with the program, but a pipe can be opened afresh. Otherwise
    // another writer could fill it between the poll and the write.
    let own = (kind == FileType::Fifo).then(|| openat(CWD, c"/proc/self/fd/2", WRITE, Mode::empty()).ok()).flatten();
    let target = own.as_ref().map_or(stderr, AsFd::as_fd);
    let mut state = [PollFd::new(&target, PollFlags::OUT)];
    if poll(&mut state, Some(&Timespec::default())).is_ok() && state.iter().all(|it| it.revents() == PollFlags::OUT) {
        let _ = write_quietly(target, line);
    }
}

/// One write in append mode, so that lines from many processes do not mix.
pub fn append(path: &CStr, line: &[u8]) -> Result<(), Errno> {
    let file =
        openat(CWD, path, WRITE | OFlags::APPEND | OFlags::CREATE, Mode::from_raw_mode(0o666)).map_err(errno_of)?;
    write_quietly(file.as_fd(), line)
}

/// Writes with the signals that a write can raise blocked, and takes back the one that it did raise.
pub(crate) fn write_quietly(file: BorrowedFd, bytes: &[u8]) -> Result<(), Errno> {
    let bit = |signal: i32| 1u64 << (signal - 1);
    let (blocked, mut before, mut pending) = (bit(libc::SIGPIPE) | bit(libc::SIGXFSZ) | bit(libc::SIGTTOU), 0u64, 0u64);
    // SAFETY: each pointer is to one kernel signal set.
    unsafe {
        syscall(
            libc::SYS_rt_sigprocmask,
            [libc::SIG_BLOCK as usize, address(&raw const blocked), address(&raw mut before), 8],
        )?;
        if before & blocked != 0 {
            let _ = syscall(libc::SYS_rt_sigpending, [address(&raw mut pending), 8]);
        }
    }
    let result = rustix::io::write(file, bytes).map_err(errno_of);
    let raised = match result {
        Err(Errno::EPIPE) => bit(libc::SIGPIPE) & !pending,
        Err(Errno::EFBIG) => bit(libc::SIGXFSZ) & !pending,
        _ => 0,
    };
    let no_time = Timespec::default();
    // SAFETY: the pointers are to one kernel signal set each, and one timespec.
    unsafe {
        if raised != 0 {
            let _ = syscall(libc::SYS_rt_sigtimedwait, [address(&raw const raised), 0, address(&raw const no_time), 8]);
        }
        let _ = syscall(libc::SYS_rt_sigprocmask, [libc::SIG_SETMASK as usize, address(&raw const before), 0, 8]);
    }
    if result? == bytes.len() { Ok(()) } else { Err(Errno::ENOSPC) }
}
