//! The real system, for dividing the CPUs among a pool's workers.

mod library;

pub use library::Loaded;

use crate::files::Linux;
use tamer_core::workers::{Addresses, Controls, System};

impl System for Linux {
    /// libc reads this clock without a system call.
    #[inline]
    fn coarse_milliseconds(&self) -> u64 {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: it writes one timespec.
        unsafe { try_next!("clock_gettime", libc::CLOCK_MONOTONIC_COARSE, &raw mut time) };
        time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000
    }
}

/// # Safety
/// Each address must be 0, or that of what [`Controls`] has in its place, in a library that stays loaded while the
/// result is used.
#[inline]
pub unsafe fn controls<'a>(addresses: Addresses) -> Controls<'a> {
    // SAFETY: each field is one word, in which 0 is `None`. The libraries read and write those `int`s whole, from any
    // thread.
    unsafe { core::mem::transmute::<Addresses, Controls>(addresses) }
}
