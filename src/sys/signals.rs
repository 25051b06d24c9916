//! This thread's signals, as sets of one bit each.

use crate::files::Linux;
use crate::raw::{address, syscall, timespec};
use core::time::Duration;
use libc::{SIG_BLOCK, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use tamer_core::errno::Errno;
use tamer_core::kernel::{Kernel, Woken};

pub const fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

/// The signals that stop a program.
pub const STOP: u64 = bit(SIGHUP) | bit(SIGINT) | bit(SIGQUIT) | bit(SIGTERM);

/// As `sigprocmask`. It gives those that were blocked before.
pub fn mask(how: i32, set: u64) -> Result<u64, Errno> {
    let mut old = 0u64;
    // SAFETY: each pointer is to one kernel signal set.
    unsafe { syscall(libc::SYS_rt_sigprocmask, [how as usize, address(&raw const set), address(&raw mut old), 8]) }?;
    Ok(old)
}

/// Those that have come, and that the thread is blocking.
pub fn pending() -> u64 {
    let mut pending = 0u64;
    // SAFETY: the kernel writes one signal set.
    unsafe { syscall(libc::SYS_rt_sigpending, [address(&raw mut pending), 8]) }.map_or(0, |_| pending)
}

/// As `sigtimedwait`.
pub fn take(set: u64, info: Option<&mut [u64; 16]>, duration: Duration) -> Result<usize, Errno> {
    let (info, time) = (info.map_or(0, |info| address(&raw mut *info)), timespec(duration));
    // SAFETY: the pointers are to one kernel signal set, the 128 bytes of one siginfo, and one timespec.
    unsafe { syscall(libc::SYS_rt_sigtimedwait, [address(&raw const set), info, address(&raw const time), 8]) }
}

/// Any signal ends it early. It is no cancellation point.
///
/// A plain sleep can't tell which signal came. So this waits for those that stop a program, and sends one that it has
/// taken back to the thread, as it was. One that the thread blocks is left pending.
pub fn sleep(duration: Duration) -> Woken {
    let (blocked, mut info) = (mask(SIG_BLOCK, 0).unwrap_or(0), [0; _]);
    if blocked & STOP != 0 && pending() & STOP != 0 {
        return Woken::ToStop;
    }
    match take(STOP & !blocked, Some(&mut info), duration) {
        Ok(signal) => {
            let again = [Linux.pid() as usize, Linux.tid() as usize, signal, address(&raw const info)];
            // SAFETY: the first reads one siginfo, and the second takes no pointer.
            let _ =
                unsafe { syscall(libc::SYS_rt_tgsigqueueinfo, again).or_else(|_| syscall(libc::SYS_tgkill, again)) };
            return Woken::ToStop;
        }
        Err(Errno::EAGAIN | Errno::EINTR) => {}
        Err(_) => Linux.nap(duration),
    }
    Woken::InTime
}
