//! Calls whose failure is logged with its cause. Their results are libc's own.

use super::real_syscall;
use crate::process::call;
use crate::results::{from_errno, from_result, to_errno, to_pthread_result};
use core::ffi::{c_int, c_long};
use libc::{pid_t, pthread_t, sched_param};
use tamer_core::errno::Errno;
use tamer_core::kernel::Probed;
use tamer_core::policy::denial::Watched;
use tamer_core::steps::{mpi, watch};
use tamer_sys::memory;
use tamer_sys::site::ReturnAddress;

export!(process_vm_readv, process_vm_writev, mlock, mlockall, sched_setscheduler, pthread_setschedparam);
export!(mbind, set_mempolicy);

unsafe extern "C" fn process_vm_readv(
    from: ReturnAddress,
    pid: pid_t,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
) -> c_long {
    // SAFETY: these are the caller's own arguments.
    let result = unsafe { real!("process_vm_readv", pid, a, b, c, d, e) };
    watched("process_vm_readv", from, result, || Watched::ReadMemory(pid as u32))
}

unsafe extern "C" fn process_vm_writev(
    from: ReturnAddress,
    pid: pid_t,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
) -> c_long {
    if call("process_vm_writev", from).is_some_and(|call| mpi::must_fail_trial(&call, pid as u32)) {
        return to_errno(Err(Errno::EPERM)).into();
    }
    // SAFETY: these are the caller's own arguments.
    let result = unsafe { real!("process_vm_writev", pid, a, b, c, d, e) };
    watched("process_vm_writev", from, result, || Watched::WriteMemory(pid as u32))
}

unsafe extern "C" fn mlock(from: ReturnAddress, start: usize, len: usize) -> c_int {
    // SAFETY: these are the caller's own arguments.
    watched("mlock", from, unsafe { real!("mlock", start, len) }, || Watched::Lock(Some(len)))
}

unsafe extern "C" fn mlockall(from: ReturnAddress, flags: c_int) -> c_int {
    // SAFETY: this is the caller's own argument.
    watched("mlockall", from, unsafe { real!("mlockall", flags) }, || Watched::Lock(None))
}

unsafe extern "C" fn sched_setscheduler(
    from: ReturnAddress,
    pid: pid_t,
    policy: c_int,
    parameters: *const sched_param,
) -> c_int {
    // SAFETY: these are the caller's own arguments.
    let result = unsafe { real!("sched_setscheduler", pid, policy, parameters) };
    watched("sched_setscheduler", from, result, || scheduler(policy, parameters))
}

unsafe extern "C" fn pthread_setschedparam(
    from: ReturnAddress,
    thread: pthread_t,
    policy: c_int,
    parameters: *const sched_param,
) -> c_int {
    // SAFETY: these are the caller's own arguments.
    let result = unsafe { real!("pthread_setschedparam", thread, policy, parameters) };
    let (Err(error), Some(call)) = (from_result(result), call("pthread_setschedparam", from)) else { return result };
    watch::failed(&call, || scheduler(policy, parameters), error);
    to_pthread_result(&call, Err(error))
}

/// This and the next are libnuma's, which may be loaded late or never. There too they are bare system calls.
unsafe extern "C" fn mbind(
    from: ReturnAddress,
    start: usize,
    len: usize,
    mode: c_int,
    nodes: usize,
    max: usize,
    flags: u32,
) -> c_long {
    // SAFETY: these are the caller's own arguments.
    let result =
        unsafe { real_syscall::forward(libc::SYS_mbind, [start, len, mode as usize, nodes, max, flags as usize]) };
    watched("mbind", from, result, || Watched::MemoryPolicy(Probed::Mbind))
}

unsafe extern "C" fn set_mempolicy(from: ReturnAddress, mode: c_int, nodes: usize, max: usize) -> c_long {
    // SAFETY: these are the caller's own arguments.
    let result = unsafe { real_syscall::forward(libc::SYS_set_mempolicy, [mode as usize, nodes, max, 0, 0, 0]) };
    watched("set_mempolicy", from, result, || Watched::MemoryPolicy(Probed::SetMempolicy))
}

#[inline]
pub fn watched<T: Copy + Into<i64>>(
    name: &'static str,
    from: ReturnAddress,
    result: T,
    describe: impl FnOnce() -> Watched,
) -> T {
    if let Err(error) = from_errno(result)
        && error != Errno::EFAULT
        && let Some(call) = call(name, from)
    {
        watch::failed(&call, describe, error);
    }
    result
}

pub fn scheduler(policy: c_int, parameters: *const sched_param) -> Watched {
    // SAFETY: the bytes are copied at once. The priority is the struct's first field.
    let priority = unsafe { memory::readable(parameters.cast(), size_of::<c_int>()) }.and_then(<[u8]>::first_chunk);
    Watched::Scheduler { policy, priority: priority.map_or(0, |bytes| c_int::from_ne_bytes(*bytes)) }
}
