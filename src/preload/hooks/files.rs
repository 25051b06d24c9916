//! Opening a file. The variadic `mode` arrives in a register on both architectures, so it is declared outright.

use super::Site;
use crate::cpu_files;
use core::ffi::{CStr, c_char, c_int, c_uint};
use libc::FILE;
use tamer_core::policy::cpu_files::CpuFile;
use tamer_sys::replacement::Opened;

type Path = *const c_char;

/// Each of these opens `path`, and gives a descriptor or a stream.
macro_rules! openers {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $(, or $other:ident)?, opens $path:ident;)*) => {
        hooks! {$(
            fn $name($($argument: $type),*) -> $result $(, or $other)? = |site, forward, _| {
                let result = forward();
                // SAFETY: that is the result of opening that path.
                unsafe { inspect(site, $path, result) };
                result
            };
        )*}
    };
}

openers! {
    fn open(path: Path, flags: c_int, mode: c_uint) -> c_int, opens path;
    fn open64(path: Path, flags: c_int, mode: c_uint) -> c_int, or open, opens path;
    fn __open_2(path: Path, flags: c_int) -> c_int, or open, opens path;
    fn __open64_2(path: Path, flags: c_int) -> c_int, or open, opens path;
    fn openat(folder: c_int, path: Path, flags: c_int, mode: c_uint) -> c_int, opens path;
    fn openat64(folder: c_int, path: Path, flags: c_int, mode: c_uint) -> c_int, or openat, opens path;
    fn __openat_2(folder: c_int, path: Path, flags: c_int) -> c_int, or openat, opens path;
    fn __openat64_2(folder: c_int, path: Path, flags: c_int) -> c_int, or openat, opens path;
    fn fopen(path: Path, mode: *const c_char) -> *mut FILE, opens path;
    fn fopen64(path: Path, mode: *const c_char) -> *mut FILE, or fopen, opens path;
}

trait Handle: Copy {
    fn is_open(self) -> bool;

    /// # Safety
    /// It must be open.
    unsafe fn descriptor(self) -> c_int;
}

impl Handle for c_int {
    fn is_open(self) -> bool {
        self >= 0
    }

    unsafe fn descriptor(self) -> c_int {
        self
    }
}

impl Handle for *mut FILE {
    fn is_open(self) -> bool {
        !self.is_null()
    }

    unsafe fn descriptor(self) -> c_int {
        // SAFETY: the stream is open.
        unsafe { libc::fileno(self) }
    }
}

/// # Safety
/// `handle` must be what opening `path` has just given.
#[inline]
unsafe fn inspect(site: Site, path: Path, handle: impl Handle) {
    // SAFETY: a path that could be opened is a readable string, and the program has not seen the descriptor yet.
    unsafe {
        if handle.is_open()
            && !path.is_null()
            && let Some(file) = CpuFile::suggested_by(CStr::from_ptr(path).to_bytes())
            && let (Some(call), descriptor @ 0..) = (site.call(), handle.descriptor())
        {
            cpu_files::swap(&call, file, Opened::new(descriptor));
        }
    }
}
