//! The `wait` family: a job runner counts the jobs that end, and any parent explains an OOM kill.

use crate::process::{BUILDS, call_to_start_a_program};
use core::ffi::c_int;
use libc::{id_t, idtype_t, pid_t, rusage, siginfo_t};
use tamer_core::builds::{killed, runner};
use tamer_sys::site::ReturnAddress;

export!(wait, waitpid, wait3, wait4, waitid);

unsafe extern "C" fn wait(from: ReturnAddress, status: *mut c_int) -> pid_t {
    // SAFETY: these are the caller's own arguments.
    unsafe { reap("wait", from, -1, status, || real!("wait", status)) }
}

unsafe extern "C" fn waitpid(from: ReturnAddress, pid: pid_t, status: *mut c_int, options: c_int) -> pid_t {
    // SAFETY: these are the caller's own arguments.
    unsafe { reap("waitpid", from, pid, status, || real!("waitpid", pid, status, options)) }
}

unsafe extern "C" fn wait3(from: ReturnAddress, status: *mut c_int, options: c_int, usage: *mut rusage) -> pid_t {
    // SAFETY: these are the caller's own arguments.
    unsafe { reap("wait3", from, -1, status, || real!("wait3", status, options, usage)) }
}

unsafe extern "C" fn wait4(
    from: ReturnAddress,
    pid: pid_t,
    status: *mut c_int,
    options: c_int,
    usage: *mut rusage,
) -> pid_t {
    // SAFETY: these are the caller's own arguments.
    unsafe { reap("wait4", from, pid, status, || real!("wait4", pid, status, options, usage)) }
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
        call_to_start_a_program("waitid", from).and_then(|call| killed::killed(&call, &BUILDS, pid as u32));
    }
    result
}

/// # Safety
/// `real` must wait for `wanted`, as `waitpid` takes that, and write its status to `status` unless that is null.
#[inline]
unsafe fn reap(
    name: &'static str,
    from: ReturnAddress,
    wanted: pid_t,
    status: *mut c_int,
    real: impl Fn() -> pid_t,
) -> pid_t {
    let Some(call) = call_to_start_a_program(name, from) else { return real() };
    let pid = match runner::take_reaped(&BUILDS, wanted) {
        Some((pid, kept)) => {
            // SAFETY: only ninja gets here, and it passes no bad pointer.
            unsafe { status.as_mut() }.into_iter().for_each(|status| *status = kept);
            pid as pid_t
        }
        None => {
            let pid = real();
            if pid > 0 {
                runner::reaped(&BUILDS);
            }
            pid
        }
    };
    // SAFETY: it is null, or a status has just been written there.
    if pid > 0 && unsafe { status.as_ref() } == Some(&libc::SIGKILL) {
        killed::killed(&call, &BUILDS, pid as u32);
    }
    pid
}
