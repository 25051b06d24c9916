//! The `wait` family: a job runner learns from the jobs that end, and any parent explains an OOM kill.

use crate::process::{Call, call_to_start_a_program};
use core::ffi::c_int;
use core::ptr::null_mut;
use libc::{id_t, idtype_t, pid_t, rusage, siginfo_t};
use tamer_core::steps::{children, jobs};
use tamer_sys::jobs::{no_usage, usage_of};
use tamer_sys::site::ReturnAddress;

export!(wait, waitpid, wait3, wait4, waitid);

unsafe extern "C" fn wait(from: ReturnAddress, status: *mut c_int) -> pid_t {
    // SAFETY: these are the caller's own arguments.
    unsafe { reap("wait", from, (-1, status, 0, null_mut()), &|| real!("wait", status)) }
}

unsafe extern "C" fn waitpid(from: ReturnAddress, pid: pid_t, status: *mut c_int, options: c_int) -> pid_t {
    // SAFETY: these are the caller's own arguments.
    unsafe { reap("waitpid", from, (pid, status, options, null_mut()), &|| real!("waitpid", pid, status, options)) }
}

unsafe extern "C" fn wait3(from: ReturnAddress, status: *mut c_int, options: c_int, usage: *mut rusage) -> pid_t {
    // SAFETY: these are the caller's own arguments.
    unsafe { reap("wait3", from, (-1, status, options, usage), &|| real!("wait3", status, options, usage)) }
}

unsafe extern "C" fn wait4(
    from: ReturnAddress,
    pid: pid_t,
    status: *mut c_int,
    options: c_int,
    usage: *mut rusage,
) -> pid_t {
    // SAFETY: these are the caller's own arguments.
    unsafe { reap("wait4", from, (pid, status, options, usage), &|| real!("wait4", pid, status, options, usage)) }
}

unsafe extern "C" fn waitid(
    from: ReturnAddress,
    kind: idtype_t,
    id: id_t,
    info: *mut siginfo_t,
    options: c_int,
) -> c_int {
    // SAFETY: these are the caller's own arguments.
    let result = unsafe { real!("waitid", kind, id, info, options) };
    // SAFETY: the kernel has filled it in, as it does for a child.
    let killed = unsafe {
        let info = if result == 0 && options & libc::WNOWAIT == 0 { info.as_ref() } else { None };
        info.filter(|it| it.si_code == libc::CLD_KILLED && it.si_status() == libc::SIGKILL).map(|it| it.si_pid())
    };
    if let Some(pid) = killed {
        call_to_start_a_program("waitid", from).and_then(|call| children::killed(&call, pid as u32));
    }
    result
}

/// As `wait4` takes them.
type Arguments = (pid_t, *mut c_int, c_int, *mut rusage);

/// # Safety
/// The arguments must be right for `wait4`, and `real` must do what that would.
#[inline(never)]
unsafe fn reap(name: &'static str, from: ReturnAddress, arguments: Arguments, real: &dyn Fn() -> pid_t) -> pid_t {
    let Some(call) = call_to_start_a_program(name, from) else { return real() };
    // SAFETY: as the caller says.
    let pid = if jobs::is_runner(&call) { unsafe { reap_job(&call, arguments) } } else { real() };
    // SAFETY: it is null, or a status has just been written there.
    if pid > 0 && unsafe { arguments.1.as_ref() } == Some(&libc::SIGKILL) {
        children::killed(&call, pid as u32);
    }
    pid
}

/// Only `wait4` tells how large the job got.
///
/// # Safety
/// As for `reap`. The runners are known programs, which pass no bad pointer.
#[inline(never)]
unsafe fn reap_job(call: &Call, (wanted, status_to, options, usage_to): Arguments) -> pid_t {
    let (mut status, mut usage) = (0, no_usage());
    let pid: pid_t = match jobs::take_reaped(call, wanted) {
        Some((pid, kept)) => {
            status = kept;
            pid as pid_t
        }
        // SAFETY: both pointers are to our own values.
        None => unsafe { real!("wait4", wanted, &raw mut status, options, &raw mut usage) },
    };
    if pid > 0 {
        if libc::WIFEXITED(status) || libc::WIFSIGNALED(status) {
            jobs::reaped(call, pid as u32, usage_of(&usage));
        }
        // SAFETY: as the caller says.
        unsafe {
            status_to.as_mut().into_iter().for_each(|to| *to = status);
            usage_to.as_mut().into_iter().for_each(|to| *to = usage);
        }
    }
    pid
}
