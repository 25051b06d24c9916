//! The start and the end of a child: a job runner counts its jobs, and any parent explains an OOM kill.

use crate::process::{Call, Hook};
use core::ffi::c_int;
use libc::{id_t, idtype_t, pid_t, rusage, siginfo_t};
use tamer_core::builds::{self, killed, runner};

hooks! {
    wait(status: *mut c_int) -> pid_t => reap(real(), -1, status);
    waitpid(pid: pid_t, status: *mut c_int, options: c_int) -> pid_t => reap(real(), pid, status);
    wait3(status: *mut c_int, options: c_int, usage: *mut rusage) -> pid_t => reap(real(), -1, status);
    wait4(pid: pid_t, status: *mut c_int, options: c_int, usage: *mut rusage) -> pid_t => reap(real(), pid, status);
    waitid(kind: idtype_t, id: id_t, info: *mut siginfo_t, options: c_int) -> c_int => wait_for(real(), info, options);
}

/// `start` gives the child's pid, or in the child itself or on an error 0 or less.
pub fn starting_a_child<T>(call: &Call, start: impl FnOnce() -> T, pid: impl FnOnce(&T) -> i32) -> T {
    runner::admit(call, false);
    let result = start();
    builds::started(call, pid(&result));
    result
}

unsafe fn reap(hook: Hook, real: &impl Fn() -> pid_t, wanted: pid_t, status: *mut c_int) -> pid_t {
    let Some(call) = hook.call_to_start_a_program() else { return real() };
    let (pid, kept) = runner::wait(call.state, wanted, real);
    // SAFETY: it is null, or a status has just been written there. Only ninja gets a kept one, and passes no bad pointer.
    if let Some(status) = unsafe { if pid > 0 { status.as_mut() } else { None } } {
        kept.inspect(|&kept| *status = kept);
        if *status == libc::SIGKILL {
            killed::killed(&call, pid as u32);
        }
    }
    pid
}

unsafe fn wait_for(hook: Hook, real: &impl Fn() -> c_int, info: *mut siginfo_t, options: c_int) -> c_int {
    let result = real();
    // SAFETY: the kernel has filled it in, as it does for a child.
    let killed = unsafe {
        let info = if result == 0 && options & libc::WNOWAIT == 0 { info.as_ref() } else { None };
        info.filter(|it| it.si_code == libc::CLD_KILLED && it.si_status() == libc::SIGKILL).map(|it| it.si_pid())
    };
    killed.and_then(|pid| killed::killed(&hook.call_to_start_a_program()?, pid as u32));
    result
}
