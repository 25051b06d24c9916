//! Time, for the slow paths.

use crate::files::Linux;
use crate::raw::{address, syscall};
use core::time::Duration;
use tamer_core::errno::Errno;
use tamer_core::kernel::{Kernel, Woken};

pub fn read(clock: libc::clockid_t) -> Option<Duration> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the kernel writes one timespec.
    unsafe { syscall(libc::SYS_clock_gettime, [clock as usize, address(&raw mut time)]) }.ok()?;
    Some(Duration::from_secs(time.tv_sec as u64).saturating_add(Duration::from_nanos(time.tv_nsec as u64)))
}

/// The signals that stop a program.
const STOP: u64 =
    1 << (libc::SIGHUP - 1) | 1 << (libc::SIGINT - 1) | 1 << (libc::SIGQUIT - 1) | 1 << (libc::SIGTERM - 1);

/// One of those that has come, and that the thread is blocking.
pub fn pending_stop() -> Option<i32> {
    let mut pending = 0u64;
    // SAFETY: the kernel writes one signal set.
    unsafe { syscall(libc::SYS_rt_sigpending, [address(&raw mut pending), 8]) }.ok()?;
    (pending & STOP != 0).then(|| (pending & STOP).trailing_zeros() as i32 + 1)
}

fn timespec(duration: Duration) -> libc::timespec {
    libc::timespec { tv_sec: duration.as_secs() as _, tv_nsec: duration.subsec_nanos().into() }
}

pub fn nap(duration: Duration) {
    let time = timespec(duration);
    // SAFETY: the kernel reads one timespec.
    let _ =
        unsafe { syscall(libc::SYS_clock_nanosleep, [libc::CLOCK_MONOTONIC as usize, 0, address(&raw const time)]) };
}

/// Any signal ends it early. It is no cancellation point.
///
/// A plain sleep can't tell which signal came. So this waits for those that stop a program, and sends one that it has
/// taken back to the thread, as it was. One that the thread blocks is left pending.
pub fn sleep(duration: Duration) -> Woken {
    let (time, mut blocked, mut info) = (timespec(duration), 0u64, [0u64; 16]);
    let (time, info) = (address(&raw const time), address(&raw mut info));
    // SAFETY: the pointers are to kernel signal sets, one timespec, and the 128 bytes of one siginfo.
    unsafe {
        let _ = syscall(libc::SYS_rt_sigprocmask, [libc::SIG_BLOCK as usize, 0, address(&raw mut blocked), 8]);
        if blocked & STOP != 0 && pending_stop().is_some() {
            return Woken::ToStop;
        }
        let awaited = STOP & !blocked;
        match syscall(libc::SYS_rt_sigtimedwait, [address(&raw const awaited), info, time, 8]) {
            Ok(signal) => {
                let again = [Linux.pid() as usize, Linux.tid() as usize, signal, info];
                let _ = syscall(libc::SYS_rt_tgsigqueueinfo, again).or_else(|_| syscall(libc::SYS_tgkill, again));
                return Woken::ToStop;
            }
            Err(Errno::EAGAIN | Errno::EINTR) => {}
            Err(_) => nap(duration),
        }
    }
    Woken::InTime
}
