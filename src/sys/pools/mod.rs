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
use core::fmt::Write;
use core::mem::MaybeUninit;
use core::ptr::null_mut;
use rustix::fs::{CWD, Mode, OFlags, RawDir, openat};
use rustix::mm::{MapFlags, mmap_anonymous};
use tamer_core::kernel::pools::PoolControl;
use tamer_core::text::{Text, number};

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

    #[inline(never)]
    fn for_each_thread(&self, pid: u32, visit: &mut dyn FnMut(u32) -> bool) {
        let mut path = Text::<24>::new();
        let _ = write!(path, "/proc/{pid}/task");
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::DIRECTORY;
        let Ok(folder) = openat(CWD, path.as_c_str(), flags, Mode::empty()) else { return };
        let mut buffer = [MaybeUninit::uninit(); 256];
        let mut entries = RawDir::new(folder, &mut buffer);
        while let Some(Ok(entry)) = entries.next()
            && number(entry.file_name().to_bytes()).is_none_or(&mut *visit)
        {}
    }
}
