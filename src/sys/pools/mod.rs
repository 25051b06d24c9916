//! The real system, for thread pools that spin.

mod library;
mod runtimes;

pub use library::Loaded;
pub use runtimes::{OpenBlas, OpenMpRuntime};

use crate::files::Linux;
use crate::memory::WRITABLE;
use crate::next;
use bytemuck::Zeroable;
use core::ffi::c_int;
use core::ptr::null_mut;
use rustix::mm::{MapFlags, mmap_anonymous};
use tamer_core::kernel::pools::PoolControl;

impl PoolControl for Linux {
    fn private<T: Zeroable + Sync>(&self) -> Option<&'static T> {
        const { assert!(align_of::<T>() <= 4096) };
        // SAFETY: a new mapping replaces nothing, and is aligned and zeroed.
        unsafe { mmap_anonymous(null_mut(), size_of::<T>(), WRITABLE, MapFlags::PRIVATE).ok()?.cast::<T>().as_ref() }
    }

    /// libc reads this clock without a system call.
    #[inline]
    fn milliseconds(&self) -> u64 {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        if let Some(read) = next!("clock_gettime", fn(libc::clockid_t, *mut libc::timespec) -> c_int) {
            // SAFETY: it writes one timespec.
            unsafe { read(libc::CLOCK_MONOTONIC_COARSE, &raw mut time) };
        }
        time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000
    }

    fn give_way(&self) {
        if let Some(sched_yield) = next!("sched_yield", fn() -> c_int) {
            // SAFETY: it takes no arguments, and can't fail.
            unsafe { sched_yield() };
        }
    }
}
