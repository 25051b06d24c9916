//! The calls that a program may also make through `syscall()`, as LLVM's OpenMP runtime and libseccomp do.

use super::descriptors::{Limits, limits};
use super::lifetime::sandboxing;
use super::pins;
use crate::process::Hook;
use crate::results::{from_errno, from_result, to_errno, to_pthread_result};
use core::ffi::{c_int, c_long};
use core::ptr::{null, null_mut};
use libc::{pid_t, pthread_t, sched_param};
use tamer_core::denials::{self, Probed, denial::Watched, mpi};
use tamer_core::errno::Errno;
use tamer_sys::loader::{Next, OnceNonZeroUsize};
use tamer_sys::memory;
use tamer_sys::site::ReturnAddress;

/// Each row is one of [`hooks!`], after its system call. It gives both the exported function and its route through
/// `syscall()`.
macro_rules! system_calls {
    ($($number:ident: $name:ident($($argument:ident: $type:ty),*) -> $result:ty
        => $($handler:ident)::+($maker:ident $(::$own:ident)?($($changed:ident),*) $(, $more:expr)*);)*) => {
        hooks! {
            $($name($($argument: $type),*) -> $result => $($handler)::+($maker $(::$own)?($($changed),*) $(, $more)*);)*
        }
        export_syscall!(SYS_getcpu, SYS_seccomp, SYS_prctl, $($number),*);

        #[allow(clippy::too_many_arguments, clippy::useless_conversion, reason = "each has six, and gives a long")]
        unsafe extern "C" fn body(
            from: ReturnAddress, number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize,
        ) -> c_long {
            let mut given = [a, b, c, d, e, f].into_iter();
            // SAFETY: these are the caller's own arguments, or those that the handler puts in their place.
            unsafe {
                match c_long::from(number as c_int) {
                    $(libc::$number => {
                        $(let $argument = given.next().unwrap_or(0) as $type;)*
                        let hook = Hook { name: stringify!($name), from };
                        $($handler)::+(hook, &|$($changed),*| -> $result { kernel!($number $(, $argument)*) } $(, $more)*)
                            .into()
                    })*
                    number => other(from, number, [a, b, c], &|| real!("syscall", number, a, b, c, d, e, f)),
                }
            }
        }
    };
}

/// Exports `syscall`, with `body` for each number listed. Any other number leaves by a jump, with no frame of ours: it
/// may be a `vfork` or a `clone`, whose child would wreck one.
macro_rules! export_syscall {
    ($($number:ident),* $(,)?) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn syscall() {
            core::arch::naked_asm!(
                instructions!(landing_pad),
                $(concat!(per_architecture!("cmp edi, {", "cmp w0, #{"), stringify!($number), "}"),
                    per_architecture!("je 2f", "b.eq 2f"),)*
                per_architecture!(
                    "mov r11, [rip + {real}]; cmp r11, 1; jbe 3f; jmp r11",
                    "adrp x16, {real}; ldr x16, [x16, :lo12:{real}]; cmp x16, #1; b.ls 3f; br x16"
                ),
                "2:", instructions!(note_return_address), instructions!(jump_to_body),
                per_architecture!(
                    "3: push rdi; push rsi; push rdx; push rcx; push r8; push r9; push rax
                     call {resolve}; mov r11, rax
                     pop rax; pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi; jmp r11",
                    "3: stp x0, x1, [sp, #-64]!; stp x2, x3, [sp, #16]; stp x4, x5, [sp, #32]; stp x6, x30, [sp, #48]
                     bl {resolve}; mov x16, x0
                     ldp x6, x30, [sp, #48]; ldp x4, x5, [sp, #32]; ldp x2, x3, [sp, #16]; ldp x0, x1, [sp], #64; br x16"
                ),
                $($number = const libc::$number,)* real = sym REAL, resolve = sym resolve, body = sym body,
            );
        }
    };
}

// libnuma, which has `mbind` and `set_mempolicy`, may be loaded late or never. They are bare system calls there too.
system_calls! {
    SYS_sched_getaffinity: sched_getaffinity(tid: pid_t, len: usize, mask: *mut u8) -> c_int
        => pins::get(real(), tid, len, mask);
    SYS_sched_setaffinity: sched_setaffinity(tid: pid_t, len: usize, mask: *const u8) -> c_int
        => pins::set(real(len, mask), tid, len, mask);
    SYS_getrlimit: getrlimit(resource: c_int, old: *mut Limits) -> c_int
        => limits(real(_new), [0, resource], null(), old);
    SYS_setrlimit: setrlimit(resource: c_int, new: *const Limits) -> c_int
        => limits(real(new), [0, resource], new, null_mut());
    SYS_prlimit64: prlimit(pid: pid_t, resource: c_int, new: *const Limits, old: *mut Limits) -> c_int
        => limits(real(new), [pid, resource], new, old);
    SYS_process_vm_readv: process_vm_readv(pid: pid_t, a: usize, b: usize, c: usize, d: usize, e: usize) -> c_long
        => watched(real(), || Watched::Memory(Probed::ProcessVmReadv, pid as u32));
    SYS_process_vm_writev: process_vm_writev(pid: pid_t, a: usize, b: usize, c: usize, d: usize, e: usize) -> c_long
        => write_memory(real(), pid as u32);
    SYS_mbind: mbind(start: usize, len: usize, mode: c_int, nodes: usize, max: usize, flags: u32) -> c_long
        => watched(kernel::SYS_mbind(), || Watched::MemoryPolicy(Probed::Mbind));
    SYS_set_mempolicy: set_mempolicy(mode: c_int, nodes: usize, max: usize) -> c_long
        => watched(kernel::SYS_set_mempolicy(), || Watched::MemoryPolicy(Probed::SetMempolicy));
    SYS_mlock: mlock(start: usize, len: usize) -> c_int => watched(real(), || Watched::Lock(Some(len)));
    SYS_mlockall: mlockall(flags: c_int) -> c_int => watched(real(), || Watched::Lock(None));
    SYS_sched_setscheduler: sched_setscheduler(pid: pid_t, policy: c_int, parameters: *const sched_param) -> c_int
        => watched(real(), || scheduler(policy, parameters));
}

hooks! {
    pthread_setschedparam(thread: pthread_t, policy: c_int, parameters: *const sched_param) -> c_int
        => set_scheduler(real(), || scheduler(policy, parameters));
}

/// The entry point reads it as a word, which is 0 before the first call.
#[unsafe(link_section = ".data")]
static REAL: Next = Next(OnceNonZeroUsize::new());

extern "C" fn resolve() -> usize {
    REAL.get("syscall").map_or(crate::entry::missing as *const () as usize, |address| address.get())
}

/// The system calls that are unlike libc's function, or have none.
unsafe fn other(from: ReturnAddress, number: c_long, [a, b, c]: [usize; 3], real: &impl Fn() -> c_long) -> c_long {
    match (number, a as u32, b as u32, c) {
        // SAFETY: this is the caller's own argument.
        (libc::SYS_getcpu, ..) => unsafe { pins::translated(real() as c_int, a as *mut u32) }.into(),
        (libc::SYS_prctl, ..) => sandboxing(Hook { name: "prctl", from }, real, a as c_int == libc::PR_SET_SECCOMP),
        // libseccomp learns what the kernel can do from calls with a stray flag, or with no filter.
        (_, libc::SECCOMP_SET_MODE_STRICT, 0, _) | (_, libc::SECCOMP_SET_MODE_FILTER, _, 1..) => {
            sandboxing(Hook { name: "seccomp", from }, real, true)
        }
        _ => real(),
    }
}

/// A failure is logged with its cause. The result is libc's own.
fn watched<T: Copy + Into<i64>>(hook: Hook, real: &impl Fn() -> T, describe: impl FnOnce() -> Watched) -> T {
    let result = real();
    if let Some(error) = from_errno(result).err().filter(|&error| error != Errno::EFAULT) {
        hook.call().inspect(|call| denials::failed(call, describe, error));
    }
    result
}

fn write_memory(hook: Hook, real: &impl Fn() -> c_long, pid: u32) -> c_long {
    if hook.call().is_some_and(|call| mpi::must_fail_self_test(&call, pid)) {
        return to_errno(Err(Errno::EPERM)).into();
    }
    watched(hook, real, || Watched::Memory(Probed::ProcessVmWritev, pid))
}

/// It has no system call of its own, and returns its error.
fn set_scheduler(hook: Hook, real: &impl Fn() -> c_int, describe: impl FnOnce() -> Watched) -> c_int {
    let explain = |&error: &Errno| _ = hook.call().inspect(|call| denials::failed(call, describe, error));
    to_pthread_result(hook, from_result(real()).inspect_err(explain))
}

fn scheduler(policy: c_int, parameters: *const sched_param) -> Watched {
    // SAFETY: the program keeps it for the call. The priority is the struct's first field.
    Watched::Scheduler { policy, priority: unsafe { memory::read(parameters.cast()) }.unwrap_or(0) }
}
