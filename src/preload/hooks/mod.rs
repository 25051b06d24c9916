//! The exported symbols. Each takes its arguments, asks, and forwards.
//!
//! A hook's caller keeps the contract of the libc function of that name. The `SAFETY` comments here lean on that.

#[macro_use]
mod entry;

mod affinity;
mod count;
mod create;
mod current_cpu;
mod files;
mod lifetime;
mod spawn;
mod syscall;
mod watched;

pub use entry::Site;
pub use lifetime::is_first_copy;

use crate::call::Call;
use core::ffi::c_int;
use tamer_core::errno::Errno;
use tamer_sys::process;

/// For a function that returns -1 and sets `errno`.
fn from_errno(result: impl Into<i64>) -> Result<(), Errno> {
    if result.into() == -1 { Err(process::errno()) } else { Ok(()) }
}

fn to_errno(result: Result<(), Errno>) -> c_int {
    result.map_err(process::set_errno).map_or(-1, |()| 0)
}

/// For a function that returns its error, as `pthread_*` do.
fn from_result(result: c_int) -> Result<(), Errno> {
    if result == 0 { Ok(()) } else { Err(Errno(result)) }
}

/// Sets `errno` too, so that a caller which reads that prints the truth and not "Success".
fn to_pthread_result(call: &Call, result: Result<(), Errno>) -> c_int {
    let Err(error) = result else { return 0 };
    if call.startup.acts() {
        process::set_errno(error);
    }
    error.0
}
