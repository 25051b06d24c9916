//! Calls whose failure is logged with its cause. Their results are libc's own.

use super::{Site, from_errno, from_result, syscall, to_pthread_result};
use crate::watch;
use core::ffi::{c_int, c_long};
use libc::{pid_t, pthread_t, sched_param};
use tamer_core::errno::Errno;
use tamer_core::policy::Probed;
use tamer_core::policy::denial::Watched;
use tamer_sys::memory;

hooks! {
    fn process_vm_readv(pid: pid_t, to: usize, to_n: usize, from: usize, from_n: usize, flags: usize) -> c_long =
        |site, forward, _| watched(site, forward(), || Watched::ReadMemory(pid as u32));

    fn process_vm_writev(pid: pid_t, from: usize, from_n: usize, to: usize, to_n: usize, flags: usize) -> c_long =
        |site, forward, _| watched(site, forward(), || Watched::WriteMemory(pid as u32));

    fn mlock(start: usize, len: usize) -> c_int =
        |site, forward, _| watched(site, forward(), || Watched::Lock(Some(len)));

    fn mlockall(flags: c_int) -> c_int = |site, forward, _| watched(site, forward(), || Watched::Lock(None));

    fn sched_setscheduler(pid: pid_t, policy: c_int, parameters: *const sched_param) -> c_int =
        |site, forward, _| watched(site, forward(), || scheduler(policy, parameters));

    fn pthread_setschedparam(thread: pthread_t, policy: c_int, parameters: *const sched_param) -> c_int =
        |site, forward, _| {
            let result = forward();
            let (Err(error), Some(call)) = (from_result(result), site.call()) else { return result };
            watch::failed(&call, scheduler(policy, parameters), error);
            to_pthread_result(&call, Err(error))
        };

    /// This and the next are libnuma's, which may be loaded late or never. There too they are bare system calls.
    fn mbind(start: usize, len: usize, mode: c_int, nodes: usize, max: usize, flags: u32) -> c_long = |site, _, _| {
        let arguments = [start, len, mode as usize, nodes, max, flags as usize];
        // SAFETY: these are the caller's own arguments.
        let result = unsafe { syscall::forward(libc::SYS_mbind, arguments) };
        watched(site, result, || Watched::MemoryPolicy(Probed::Mbind))
    };

    fn set_mempolicy(mode: c_int, nodes: usize, max_node: usize) -> c_long = |site, _, _| {
        // SAFETY: these are the caller's own arguments.
        let result = unsafe { syscall::forward(libc::SYS_set_mempolicy, [mode as usize, nodes, max_node, 0, 0, 0]) };
        watched(site, result, || Watched::MemoryPolicy(Probed::SetMempolicy))
    };
}

#[inline]
pub fn watched<T: Copy + Into<i64>>(site: Site, result: T, describe: impl FnOnce() -> Watched) -> T {
    if let Err(error) = from_errno(result)
        && error != Errno::EFAULT
        && let Some(call) = site.call()
    {
        watch::failed(&call, describe(), error);
    }
    result
}

pub fn scheduler(policy: c_int, parameters: *const sched_param) -> Watched {
    // SAFETY: the bytes are copied at once. The priority is the struct's first field.
    let priority = unsafe { memory::readable(parameters.cast(), size_of::<c_int>()) }.and_then(<[u8]>::first_chunk);
    Watched::Scheduler { policy, priority: priority.map_or(0, |bytes| c_int::from_ne_bytes(*bytes)) }
}
