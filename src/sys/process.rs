//! What libc knows of this process: `errno` and its names.

use crate::raw::{address, syscall};
use core::ffi::{CStr, c_char};
use tamer_core::errno::Errno;
use tamer_core::text::file_name;

unsafe extern "C" {
    static mut program_invocation_short_name: *const c_char;
}

pub fn errno() -> Errno {
    // SAFETY: it is this thread's own `int`.
    Errno(unsafe { *libc::__errno_location() })
}

pub fn set_errno(Errno(number): Errno) {
    // SAFETY: it is this thread's own `int`.
    unsafe { *libc::__errno_location() = number };
}

pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    let (saved, result) = (errno(), work());
    set_errno(saved);
    result
}

pub fn is_set_id() -> bool {
    // SAFETY: the kernel always gives this entry, so errno is left alone.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

pub fn page_size() -> u64 {
    // SAFETY: the kernel always gives this entry, so errno is left alone.
    unsafe { libc::getauxval(libc::AT_PAGESZ) }.max(1)
}

/// The name of the file that was run, and `argv[0]`'s.
///
/// # Safety
/// Programs overwrite both, so they may be used only while the process is starting.
pub unsafe fn names<'a>() -> [&'a [u8]; 2] {
    // SAFETY: both are null or strings that the kernel put on the first stack.
    unsafe {
        [libc::getauxval(libc::AT_EXECFN) as *const c_char, program_invocation_short_name]
            .map(|name| if name.is_null() { b"" } else { file_name(CStr::from_ptr(name).to_bytes()) })
    }
}

/// Of all the children that have been reaped.
pub(crate) fn usage_of_children() -> libc::rusage {
    // SAFETY: it is made of integers, and the kernel writes one.
    unsafe {
        let mut usage = core::mem::zeroed();
        let _ = syscall(libc::SYS_getrusage, [libc::RUSAGE_CHILDREN as usize, address(&raw mut usage)]);
        usage
    }
}
