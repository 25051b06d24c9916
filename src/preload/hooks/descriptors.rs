//! The limit on open files. On a 64-bit machine each `64` form takes the same as the plain one.

use crate::process::call;
use core::ffi::{c_int, c_long};
use libc::pid_t;
use tamer_core::kernel::Kernel;
use tamer_core::view::descriptors::{self, NO_LIMIT, REPORTED};
use tamer_sys::memory;
use tamer_sys::site::ReturnAddress;

/// The soft limit and the hard one.
type Limits = [u64; 2];

export!(getrlimit, getrlimit64, setrlimit, setrlimit64, prlimit, prlimit64, getdtablesize);

macro_rules! hooks {
    ($get:ident $set:ident $both:ident) => {
        unsafe extern "C" fn $get(from: ReturnAddress, resource: c_int, old: *mut Limits) -> c_int {
            // SAFETY: these are the caller's own arguments.
            unsafe {
                let real = |_| real!(concat!(stringify!($get), " getrlimit"), resource, old);
                limits(stringify!($get), from, [0, resource], core::ptr::null(), old, &real)
            }
        }

        unsafe extern "C" fn $set(from: ReturnAddress, resource: c_int, new: *const Limits) -> c_int {
            // SAFETY: these are the caller's own arguments, or other limits.
            unsafe {
                let real = |new: *const Limits| real!(concat!(stringify!($set), " setrlimit"), resource, new);
                limits(stringify!($set), from, [0, resource], new, core::ptr::null_mut(), &real)
            }
        }

        unsafe extern "C" fn $both(
            from: ReturnAddress,
            pid: pid_t,
            resource: c_int,
            new: *const Limits,
            old: *mut Limits,
        ) -> c_int {
            // SAFETY: these are the caller's own arguments, or other limits.
            unsafe {
                let real = |new: *const Limits| real!(concat!(stringify!($both), " prlimit"), pid, resource, new, old);
                limits(stringify!($both), from, [pid, resource], new, old, &real)
            }
        }
    };
}

hooks!(getrlimit setrlimit prlimit);
hooks!(getrlimit64 setrlimit64 prlimit64);

unsafe extern "C" fn getdtablesize(from: ReturnAddress) -> c_int {
    // SAFETY: it takes no arguments.
    let real: c_int = unsafe { real!("getdtablesize") };
    soft_limit("getdtablesize", from, real.into()) as c_int
}

#[inline]
pub fn soft_limit(name: &'static str, from: ReturnAddress, real: c_long) -> c_long {
    let call = (real >= NO_LIMIT as c_long).then(|| call(name, from)).flatten();
    call.map_or(real, |call| descriptors::report(&call, real as u64, false) as c_long)
}

/// # Safety
/// `real` must be the program's `prlimit`, or a part of it, with these arguments and the new limits that it is given.
#[inline(never)]
pub unsafe fn limits(
    name: &'static str,
    from: ReturnAddress,
    [pid, resource]: [c_int; 2],
    new: *const Limits,
    old: *mut Limits,
    real: &dyn Fn(*const Limits) -> c_int,
) -> c_int {
    let is_own =
        |call: &crate::process::Call| pid == 0 || (!call.state.is_sandboxed() && call.kernel.pid() == pid as u32);
    let Some(call) = (resource == libc::RLIMIT_NOFILE as c_int).then(|| call(name, from)).flatten().filter(is_own)
    else {
        return real(new);
    };
    // SAFETY: the bytes are copied at once. In a sandbox a bad pointer can't be told from a good one, and faults.
    let asked = unsafe {
        let is_there = !new.is_null()
            && (call.state.is_sandboxed() || memory::readable(new.cast(), size_of::<Limits>()).is_some());
        is_there.then(|| new.read_unaligned())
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
