//! The calls that run a command through the shell.

use crate::process::{Call, call_to_start_a_program};
use core::ffi::{c_char, c_int};
use libc::FILE;
use tamer_core::queue::shell;
use tamer_sys::environment;
use tamer_sys::site::ReturnAddress;

export!(system, popen);

fn prepare(name: &'static str, from: ReturnAddress) -> Option<Call> {
    let call = call_to_start_a_program(name, from)?;
    // SAFETY: both functions may allocate, and the variable is set already.
    shell::prepare(&call, &|name, value| unsafe { environment::set(name, value) });
    Some(call)
}

unsafe extern "C" fn system(from: ReturnAddress, command: *const c_char) -> c_int {
    // SAFETY: this is the caller's own argument.
    let real = || unsafe { real!("system", command) };
    prepare("system", from).map_or_else(real, |call| shell::system(&call, real))
}

unsafe extern "C" fn popen(from: ReturnAddress, command: *const c_char, mode: *const c_char) -> *mut FILE {
    // SAFETY: these are the caller's own arguments.
    let real = || unsafe { real!("popen", command, mode) };
    let (Some(call), mut stream) = (prepare("popen", from), core::ptr::null_mut()) else { return real() };
    shell::popen(&call, || {
        stream = real();
        !stream.is_null()
    });
    stream
}
