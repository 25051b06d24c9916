//! The calls that run a command through the shell.

use crate::process::call;
use core::ffi::{c_char, c_int};
use libc::FILE;
use tamer_core::steps::shell;
use tamer_sys::site::ReturnAddress;

export!(system, popen);

unsafe extern "C" fn system(from: ReturnAddress, command: *const c_char) -> c_int {
    // SAFETY: this is the caller's own argument.
    let real = || unsafe { real!("system", command) };
    call("system", from).map_or_else(real, |call| shell::system(&call, real))
}

unsafe extern "C" fn popen(from: ReturnAddress, command: *const c_char, mode: *const c_char) -> *mut FILE {
    // SAFETY: these are the caller's own arguments.
    let real = || unsafe { real!("popen", command, mode) };
    let (Some(call), mut stream) = (call("popen", from), core::ptr::null_mut()) else { return real() };
    shell::popen(&call, || {
        stream = real();
        !stream.is_null()
    });
    stream
}
