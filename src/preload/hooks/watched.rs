//! Calls whose failure is logged with its cause. Their results are libc's own.

use super::real_syscall;
use crate::process::call;
use crate::results::{from_errno, from_result, to_errno, to_pthread_result};
use core::ffi::{c_int, c_long};
use libc::{pid_t, pthread_t, sched_param};
use tamer_core::denials::denial::Watched;
use tamer_core::denials::trials::Probed;
use tamer_core::denials::{mpi, watch};
use tamer_core::errno::Errno;
use tamer_sys::memory;
use tamer_sys::site::ReturnAddress;

/// The table of watched calls, which it hands to a macro. A row gives both the exported function and its route through
/// `syscall()`. It has the signature, the system call, who makes that, and what explains a failure.
///
/// `libc` is the next function of that name. `kernel` is for libnuma's, which may be loaded late or never, and which
/// are bare system calls there too.
macro_rules! watched_calls {
    ($user:ident) => {
        $user! {
            process_vm_readv(pid: pid_t, a: usize, b: usize, c: usize, d: usize, e: usize) -> c_long,
                SYS_process_vm_readv, libc, Watched::ReadMemory(pid as u32);
            process_vm_writev(pid: pid_t, a: usize, b: usize, c: usize, d: usize, e: usize) -> c_long,
                SYS_process_vm_writev, libc, Watched::WriteMemory(pid as u32),
                fail if |call| mpi::must_fail_self_test(&call, pid as u32);
            mbind(start: usize, len: usize, mode: c_int, nodes: usize, max: usize, flags: u32) -> c_long,
                SYS_mbind, kernel, Watched::MemoryPolicy(Probed::Mbind);
            set_mempolicy(mode: c_int, nodes: usize, max: usize) -> c_long,
                SYS_set_mempolicy, kernel, Watched::MemoryPolicy(Probed::SetMempolicy);
            mlock(start: usize, len: usize) -> c_int, SYS_mlock, libc, Watched::Lock(Some(len));
            mlockall(flags: c_int) -> c_int, SYS_mlockall, libc, Watched::Lock(None);
            sched_setscheduler(pid: pid_t, policy: c_int, parameters: *const sched_param) -> c_int,
                SYS_sched_setscheduler, libc, scheduler(policy, parameters);
        }
    };
}
pub(super) use watched_calls;

macro_rules! hooks {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty, $number:ident, $maker:ident, $describe:expr
        $(, fail if $must_fail:expr)?;)*) => {
        $(
            export!($name);
            unsafe extern "C" fn $name(from: ReturnAddress, $($argument: $type),*) -> $result {
                $(if call(stringify!($name), from).is_some_and($must_fail) {
                    return to_errno(Err(Errno::EPERM)).into();
                })?
                // SAFETY: these are the caller's own arguments.
                let result = unsafe { hooks!(@$maker $name, $number, $($argument),*) };
                watched(stringify!($name), from, result, || $describe)
            }
        )*

        /// Takes the result of a `syscall()`, and gives it back.
        #[allow(unused_variables, reason = "few arguments explain a failure")]
        pub fn after_syscall(from: ReturnAddress, number: c_long, arguments: [usize; 6], result: c_long) -> c_long {
            let mut arguments = arguments.into_iter();
            match number {
                $(libc::$number => watched(stringify!($name), from, result, || {
                    $(let $argument = arguments.next().unwrap_or(0) as $type;)*
                    $describe
                }),)*
                _ => result,
            }
        }
    };
    (@libc $name:ident, $number:ident, $($argument:ident),*) => {
        real!(stringify!($name), $($argument),*)
    };
    (@kernel $name:ident, $number:ident, $($argument:ident),*) => {{
        let mut given = [$($argument as usize),*].into_iter();
        real_syscall::forward(libc::$number, core::array::from_fn(|_| given.next().unwrap_or(0)))
    }};
}

watched_calls!(hooks);

// It has no system call of its own, and returns its error.
export!(pthread_setschedparam);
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

#[inline]
fn watched<T: Copy + Into<i64>>(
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

fn scheduler(policy: c_int, parameters: *const sched_param) -> Watched {
    // SAFETY: the bytes are copied at once. The priority is the struct's first field.
    let priority = unsafe { memory::readable(parameters.cast(), size_of::<c_int>()) }.and_then(<[u8]>::first_chunk);
    Watched::Scheduler { policy, priority: priority.map_or(0, |bytes| c_int::from_ne_bytes(*bytes)) }
}
