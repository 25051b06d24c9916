//! Going back to the start of a file. A monitor does that to read `/proc/loadavg` or `/proc/meminfo` anew.

use crate::process::call;
use core::ffi::{c_int, c_long, c_void};
use libc::{FILE, SEEK_SET};
use tamer_core::view::files;
use tamer_sys::replacement::Opened;
use tamer_sys::site::ReturnAddress;

export!(lseek, lseek64, pread, pread64, rewind, fseek, fseeko, fseeko64);

/// # Safety
/// The program must be using `descriptor` in the call that is hooked.
#[inline(never)]
unsafe fn refresh(name: &'static str, from: ReturnAddress, descriptor: c_int) {
    if let Some(call) = call(name, from) {
        // SAFETY: the program keeps the number open for its own call.
        files::refresh(&call, &mut unsafe { Opened::new(descriptor) });
    }
}

macro_rules! seek {
    ($name:ident, $real:literal, $file:ty, $result:ty, $descriptor:expr) => {
        unsafe extern "C" fn $name(from: ReturnAddress, file: $file, offset: c_long, whence: c_int) -> $result {
            // SAFETY: these are the caller's own arguments.
            unsafe {
                if (offset, whence) == (0, SEEK_SET) {
                    refresh(stringify!($name), from, $descriptor(file));
                }
                real!($real, file, offset, whence)
            }
        }
    };
}

seek!(lseek, "lseek", c_int, c_long, core::convert::identity);
seek!(lseek64, "lseek64 lseek", c_int, c_long, core::convert::identity);
seek!(fseek, "fseek", *mut FILE, c_int, descriptor_of);
seek!(fseeko, "fseeko", *mut FILE, c_int, descriptor_of);
seek!(fseeko64, "fseeko64 fseeko", *mut FILE, c_int, descriptor_of);

macro_rules! read_at {
    ($name:ident, $real:literal) => {
        unsafe extern "C" fn $name(from: ReturnAddress, file: c_int, to: *mut c_void, len: usize, at: c_long) -> isize {
            // SAFETY: these are the caller's own arguments.
            unsafe {
                if at == 0 {
                    refresh(stringify!($name), from, file);
                }
                real!($real, file, to, len, at)
            }
        }
    };
}

read_at!(pread, "pread");
read_at!(pread64, "pread64 pread");

unsafe extern "C" fn rewind(from: ReturnAddress, file: *mut FILE) {
    // SAFETY: this is the caller's own argument.
    unsafe {
        refresh("rewind", from, descriptor_of(file));
        real!("rewind", file)
    }
}

/// A stream in memory has none, and `fileno` then sets `errno`.
///
/// # Safety
/// The stream must be open.
unsafe fn descriptor_of(file: *mut FILE) -> c_int {
    let errno = tamer_sys::process::errno();
    // SAFETY: the stream is open.
    let descriptor = unsafe { libc::fileno(file) };
    tamer_sys::process::set_errno(errno);
    descriptor
}
