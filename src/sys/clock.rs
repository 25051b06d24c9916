//! Time, for the slow paths.

use crate::raw::{address, syscall};
use core::time::Duration;

pub fn monotonic() -> Duration {
    read(libc::CLOCK_MONOTONIC)
}

pub fn since_epoch() -> Duration {
    read(libc::CLOCK_REALTIME)
}

fn read(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the kernel writes one timespec.
    let _ = unsafe { syscall(libc::SYS_clock_gettime, [clock as usize, address(&raw mut time)]) };
    Duration::from_secs(time.tv_sec as u64).saturating_add(Duration::from_nanos(time.tv_nsec as u64))
}

/// A signal ends it early. It is no cancellation point.
pub fn sleep(duration: Duration) {
    let time = libc::timespec { tv_sec: duration.as_secs() as _, tv_nsec: duration.subsec_nanos().into() };
    // SAFETY: the kernel reads one timespec.
    let _ =
        unsafe { syscall(libc::SYS_clock_nanosleep, [libc::CLOCK_MONOTONIC as usize, 0, address(&raw const time)]) };
}
