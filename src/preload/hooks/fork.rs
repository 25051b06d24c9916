//! `fork`, and the calls that libc builds on it.

use super::builds::starting_a_child;
use crate::process::{WORKERS, call};
use core::ffi::{c_int, c_void};
use libc::pid_t;
use tamer_core::queue::tasks;
use tamer_sys::site::ReturnAddress;

/// An argument that is only passed on.
type Opaque = *const c_void;

export!(fork, forkpty, daemon);

unsafe extern "C" fn fork(from: ReturnAddress) -> pid_t {
    // SAFETY: it takes no arguments.
    let real = || unsafe { real!("fork") };
    forked(
        call("fork", from).map_or_else(real, |call| starting_a_child(&call, || tasks::fork(&call, real), |&pid| pid)),
    )
}

unsafe extern "C" fn forkpty(from: ReturnAddress, master: Opaque, name: Opaque, modes: Opaque, size: Opaque) -> pid_t {
    // SAFETY: these are the caller's own arguments.
    let real = || unsafe { real!("forkpty", master, name, modes, size) };
    forked(
        call("forkpty", from)
            .map_or_else(real, |call| starting_a_child(&call, || tasks::fork(&call, real), |&pid| pid)),
    )
}

unsafe extern "C" fn daemon(from: ReturnAddress, stays_in_folder: c_int, keeps_files: c_int) -> c_int {
    // SAFETY: it takes any integers.
    let real = || unsafe { real!("daemon", stays_in_folder, keeps_files) };
    forked(call("daemon", from).map_or_else(real, |call| tasks::daemon(&call, real)))
}

/// Each of them gives 0 in the child.
#[inline]
fn forked(result: c_int) -> c_int {
    if result == 0 {
        WORKERS.after_fork();
    }
    result
}
