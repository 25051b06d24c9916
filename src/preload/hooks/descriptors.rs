//! The limit on open files. On a 64-bit machine each `64` form takes the same as the plain one.

use crate::process::{Call, Hook};
use core::ffi::{c_int, c_long};
use core::ptr::{null, null_mut};
use libc::pid_t;
use tamer_core::kernel::Kernel;
use tamer_core::view::descriptors::{self, NO_LIMIT, REPORTED};
use tamer_sys::memory;

/// The soft limit and the hard one.
pub type Limits = [u64; 2];

// The rows of the plain forms are with the other system calls.
hooks! {
    getrlimit64 or getrlimit(resource: c_int, old: *mut Limits) -> c_int
        => limits(real(_new), [0, resource], null(), old);
    setrlimit64 or setrlimit(resource: c_int, new: *const Limits) -> c_int
        => limits(real(new), [0, resource], new, null_mut());
    prlimit64 or prlimit(pid: pid_t, resource: c_int, new: *const Limits, old: *mut Limits) -> c_int
        => limits(real(new), [pid, resource], new, old);
    getdtablesize() -> c_int => soft_limit(real());
}

pub fn soft_limit<T: Copy + From<c_int> + Into<c_long>>(hook: Hook, real: &impl Fn() -> T) -> T {
    let limit = real();
    let call = (limit.into() >= NO_LIMIT as c_long).then(|| hook.call()).flatten();
    let is_hidden = call.is_some_and(|call| descriptors::report(&call, limit.into() as u64, false) == REPORTED);
    if is_hidden { T::from(REPORTED as c_int) } else { limit }
}

/// `real` is the program's `prlimit`, or a part of it.
#[inline(never)]
pub unsafe fn limits(
    hook: Hook,
    real: &dyn Fn(*const Limits) -> c_int,
    [pid, resource]: [c_int; 2],
    new: *const Limits,
    old: *mut Limits,
) -> c_int {
    let is_own = |call: &Call| pid == 0 || (!call.state.is_sandboxed() && call.kernel.pid() == pid as u32);
    let Some(call) = (resource == libc::RLIMIT_NOFILE as c_int).then(|| hook.call()).flatten().filter(is_own) else {
        return real(new);
    };
    // SAFETY: the program keeps it for the call. In a sandbox a bad pointer can't be told from a good one, and faults.
    let asked = unsafe {
        if call.state.is_sandboxed() && !new.is_null() { Some(new.read_unaligned()) } else { memory::read(new) }
    };
    let mut result = -1;
    match asked {
        Some(asked) => descriptors::set(&call, asked, &mut |other| {
            result = real(other.as_ref().map_or(new, core::ptr::from_ref));
            result == 0
        }),
        None => result = real(new),
    }
    if result == 0 && !old.is_null() {
        let report = |real, is_hard| if real < NO_LIMIT { real } else { descriptors::report(&call, real, is_hard) };
        // SAFETY: the kernel has just filled it in.
        unsafe {
            let [soft, hard] = old.read_unaligned();
            // A soft limit that somebody has raised must not seem to be above the hard one.
            if soft <= REPORTED || soft >= NO_LIMIT {
                old.write_unaligned([report(soft, false), report(hard, new.is_null())]);
            }
        }
    }
    result
}
