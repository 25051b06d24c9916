//! Writes that never block and never raise a signal.

use crate::files::{Linux, this_process};
use crate::raw::{address, descriptor, errno_of, syscall};
use crate::signals::{self, bit};
use crate::stamps;
use core::ffi::CStr;
use core::time::Duration;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fd::{AsFd, AsRawFd, BorrowedFd};
use rustix::fs::{CWD, FileType, Mode, OFlags, fcntl_getfl, fstat, openat, tell};
use rustix::io::IoSlice;
use rustix::mm::{MapFlags, ProtFlags, mmap};
use rustix::net::{self, AddressFamily, SendFlags, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use tamer_core::errno::Errno;
use tamer_core::log::System;
use tamer_core::proc::{FileId, Files};

const F_SETSIG: usize = 10;
const F_GETSIG: usize = 11;
const AT_ONCE: SendFlags = SendFlags::DONTWAIT.union(SendFlags::NOSIGNAL);
const WRITE: OFlags = OFlags::WRONLY.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC).union(OFlags::NOCTTY);

fn async_signal() -> Result<usize, Errno> {
    // SAFETY: it takes no pointer.
    unsafe { syscall(libc::SYS_fcntl, [2, F_GETSIG]) }
}

impl System for Linux {
    fn stderr(&self) -> Option<FileId> {
        fstat(descriptor(2)).ok().map(|stat| (stat.st_dev, stat.st_ino))
    }

    fn working_directory<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        // SAFETY: the kernel writes at most the length given.
        let len = unsafe { syscall(libc::SYS_getcwd, [address(buffer.as_mut_ptr()), buffer.len()]) }.ok()?;
        buffer.get(..len.checked_sub(1)?).filter(|path| path.starts_with(b"/"))
    }

    /// One write in append mode, so that lines from many processes do not mix.
    fn append(&self, path: &CStr, line: &[u8]) -> Result<(), Errno> {
        let file =
            openat(CWD, path, WRITE | OFlags::APPEND | OFlags::CREATE, Mode::from_raw_mode(0o666)).map_err(errno_of)?;
        write_quietly(file.as_fd(), line)
    }

    fn write_to_descriptor(&self, number: i32, file: FileId, line: &[u8]) -> bool {
        write_to(descriptor(number), file, line).is_some()
    }

    fn write_to_path(&self, path: &CStr, file: FileId, line: &[u8]) -> bool {
        let opened = openat(CWD, path, WRITE | OFlags::APPEND, Mode::empty());
        opened.ok().and_then(|opened| write_to(opened.as_fd(), file, line)).is_some()
    }

    fn write_to_copy(&self, pid: u32, number: i32, file: FileId, line: &[u8]) -> bool {
        let process = Pid::from_raw(pid as i32).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        let copy = process.and_then(|process| pidfd_getfd(process, number, PidfdGetfdFlags::empty()).ok());
        copy.and_then(|copy| write_to(copy.as_fd(), file, line)).is_some()
    }

    /// A datagram of `FIELD=VALUE` lines. The journal finds the unit by the sender's cgroup.
    #[inline(never)]
    fn write_to_journal(&self, line: &[u8]) -> bool {
        let send = || {
            let socket = net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
            net::connect(&socket, &SocketAddrUnix::new(c"/run/systemd/journal/socket")?)?;
            let parts = [b"SYSLOG_IDENTIFIER=tamer\nMESSAGE=", line].map(IoSlice::new);
            net::sendmsg(&socket, &parts, &mut Default::default(), AT_ONCE)
        };
        send().is_ok()
    }

    fn claim(&self, path: &CStr, topic: u64) -> bool {
        stamps::claim(path, topic).unwrap_or(true)
    }

    /// The signal for asynchronous I/O is `SIGIO` whether that is 0, as by default, or its own number.
    fn mark_stderr(&self) {
        if async_signal() == Ok(0) {
            // SAFETY: it takes no pointer.
            let _ = unsafe { syscall(libc::SYS_fcntl, [2, F_SETSIG, libc::SIGIO as usize]) };
        }
    }

    fn is_stderr_marked(&self) -> bool {
        async_signal() == Ok(libc::SIGIO as usize)
    }

    fn map_marker(&self, path: &CStr, offset: u64) {
        if let Ok(file) = self.open(path) {
            // SAFETY: with no address given, the mapping replaces nothing.
            let _ =
                unsafe { mmap(core::ptr::null_mut(), 1, ProtFlags::empty(), MapFlags::PRIVATE, file.as_fd(), offset) };
        }
    }
}

/// `None` if `target` is not `file`, open for writing at its end.
#[inline(never)]
fn write_to(target: BorrowedFd, file: FileId, line: &[u8]) -> Option<()> {
    let stat = fstat(target).ok().filter(|stat| (stat.st_dev, stat.st_ino) == file)?;
    let flags = fcntl_getfl(target).ok().filter(|flags| flags.intersects(OFlags::WRONLY | OFlags::RDWR))?;
    let reopened = match FileType::from_raw_mode(stat.st_mode) {
        FileType::Socket => {
            let _ = net::send(target, line, AT_ONCE);
            return Some(());
        }
        // O_NONBLOCK would be shared with the program, but a pipe can be opened afresh. Otherwise another writer could
        // fill it between the poll and the write.
        FileType::Fifo => {
            let path = this_process().numbered("fd/", target.as_raw_fd());
            openat(CWD, path.as_c_str(), WRITE, Mode::empty()).ok()
        }
        FileType::RegularFile if !flags.contains(OFlags::APPEND) && tell(target).ok()? < stat.st_size as u64 => {
            return None;
        }
        _ => None,
    };
    let target = reopened.as_ref().map_or(target, AsFd::as_fd);
    let mut state = [PollFd::new(&target, PollFlags::OUT)];
    if poll(&mut state, Some(&Timespec::default())).is_ok() && state.iter().all(|it| it.revents() == PollFlags::OUT) {
        let _ = write_quietly(target, line);
    }
    Some(())
}

/// Writes with the signals that a write can raise blocked, and takes back the one that it did raise.
pub(crate) fn write_quietly(file: BorrowedFd, bytes: &[u8]) -> Result<(), Errno> {
    let blocked = bit(libc::SIGPIPE) | bit(libc::SIGXFSZ) | bit(libc::SIGTTOU);
    let before = signals::mask(libc::SIG_BLOCK, blocked)?;
    let pending = if before & blocked == 0 { 0 } else { signals::pending() };
    let result = rustix::io::write(file, bytes).map_err(errno_of);
    let raised = match result {
        Err(Errno::EPIPE) => bit(libc::SIGPIPE) & !pending,
        Err(Errno::EFBIG) => bit(libc::SIGXFSZ) & !pending,
        _ => 0,
    };
    if raised != 0 {
        let _ = signals::take(raised, None, Duration::ZERO);
    }
    let _ = signals::mask(libc::SIG_SETMASK, before);
    if result? == bytes.len() { Ok(()) } else { Err(Errno::ENOSPC) }
}
