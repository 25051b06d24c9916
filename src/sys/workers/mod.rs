//! The real system, for dividing the CPUs among a pool's workers.

mod library;

pub use library::Loaded;

use crate::files::Linux;
use crate::memory::WRITABLE;
use crate::next;
use bytemuck::Zeroable;
use core::ffi::{CStr, c_int};
use core::ptr::null_mut;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, statat, utimensat};
use rustix::mm::{MapFlags, mmap_anonymous};
use tamer_core::workers::system::{Addresses, Controls, System};

/// A file is marked by this time stamp. Nothing else reads those in `/proc`.
const MARK: Timespec = Timespec { tv_sec: 0x7a3e, tv_nsec: 0 };

impl System for Linux {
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

    fn mark(&self, path: &CStr) {
        let _ = utimensat(CWD, path, &Timestamps { last_access: MARK, last_modification: MARK }, AtFlags::empty());
    }

    fn is_marked(&self, path: &CStr) -> bool {
        statat(CWD, path, AtFlags::empty()).is_ok_and(|stat| stat.st_mtime == MARK.tv_sec)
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
