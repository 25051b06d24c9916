//! What libc knows of this process: `errno`, its names and its environment.

use crate::raw::{address, syscall};
use crate::{next, this_process};
use core::ffi::{CStr, c_char, c_int};
use tamer_core::errno::Errno;
use tamer_core::text::file_name;

unsafe extern "C" {
    static environ: *const *const c_char;
    static program_invocation_short_name: *const c_char;
}

#[inline]
pub fn errno() -> Errno {
    // SAFETY: it is this thread's own `int`.
    Errno(unsafe { *libc::__errno_location() })
}

#[inline]
pub fn set_errno(Errno(number): Errno) {
    // SAFETY: it is this thread's own `int`.
    unsafe { *libc::__errno_location() = number };
}

pub fn is_set_id() -> bool {
    // SAFETY: the kernel always gives this entry, so errno is left alone.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// Lends `take` the name of the file that was run, and `argv[0]`'s. Programs overwrite both, so this is for start-up.
pub fn with_names(take: impl FnOnce([&[u8]; 2])) {
    // SAFETY: both are null or strings that the kernel put on the first stack.
    take(unsafe {
        [libc::getauxval(libc::AT_EXECFN) as *const c_char, program_invocation_short_name]
            .map(|name| if name.is_null() { b"" } else { file_name(CStr::from_ptr(name).to_bytes()) })
    });
}

/// Visits each `NAME=VALUE` whose first two bytes are `wanted`. For start-up, before any thread can call `setenv`.
pub fn for_each_variable(wanted: impl Fn([u8; 2]) -> bool, visit: &mut dyn FnMut(&[u8])) {
    // SAFETY: `environ` is null, or a null-ended array of strings that nobody is changing. A string that is not
    // empty has a second byte.
    unsafe {
        let mut entry = environ;
        if entry.is_null() {
            // A hook called from `.preinit_array` runs before glibc has set it.
            this_process().for_each_variable(visit);
            return;
        }
        while !entry.read().is_null() {
            let text = entry.read();
            if text.read() != 0 && wanted(text.cast::<[u8; 2]>().read()) {
                visit(CStr::from_ptr(text).to_bytes());
            }
            entry = entry.add(1);
        }
    }
}

/// Allocates, so it is for the constructor alone. It calls libc's `setenv`: bash exports one that is not ready yet.
pub fn set_variable(name: &CStr, value: &CStr) {
    let saved = errno();
    let setenv = next!("setenv", fn(*const c_char, *const c_char, c_int) -> c_int);
    if let Some(setenv) = setenv {
        // SAFETY: it copies both strings, and no other thread reads the environment yet.
        unsafe { setenv(name.as_ptr(), value.as_ptr(), 1) };
    }
    set_errno(saved);
}

pub fn working_directory(buffer: &mut [u8]) -> Option<&[u8]> {
    // SAFETY: the kernel writes at most the length given.
    let len = unsafe { syscall(libc::SYS_getcwd, [address(buffer.as_mut_ptr()), buffer.len()]) }.ok()?;
    buffer.get(..len.checked_sub(1)?).filter(|path| path.starts_with(b"/"))
}
