//! C's ways to report an error.

use crate::process::Hook;
use core::ffi::c_int;
use tamer_core::errno::Errno;
use tamer_sys::process;

/// For a function that returns -1 and sets `errno`.
pub fn from_errno(result: impl Into<i64>) -> Result<(), Errno> {
    if result.into() == -1 { Err(process::errno()) } else { Ok(()) }
}

pub fn to_errno(result: Result<(), Errno>) -> c_int {
    result.map_err(process::set_errno).map_or(-1, |()| 0)
}

/// For a function that returns its error, as `pthread_*` do.
pub fn from_result(result: c_int) -> Result<(), Errno> {
    if result == 0 { Ok(()) } else { Err(Errno(result)) }
}

pub fn to_result(result: Result<(), Errno>) -> c_int {
    result.err().map_or(0, |error| error.0)
}

/// Sets `errno` too, so that a caller which reads that prints the truth and not "Success".
pub fn to_pthread_result(hook: Hook, result: Result<(), Errno>) -> c_int {
    if let Some(error) = result.err().filter(|_| hook.call().is_some_and(|call| call.state.acts())) {
        process::set_errno(error);
    }
    to_result(result)
}
