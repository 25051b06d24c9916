//! `syscall()`, through which LLVM's OpenMP runtime, libseccomp and others make the same calls.

use super::affinity::{narrow, pin};
use super::current_cpu;
use super::descriptors::limits;
use super::lifetime::sandboxing;
use super::real_syscall::forward;
use super::watched::{self, watched_calls};
use crate::process::call;
use crate::results::{from_errno, to_errno};
use core::ffi::{c_int, c_long};
use core::ptr::{null, null_mut};
use tamer_core::pins::Thread;
use tamer_sys::loader::Next;
use tamer_sys::site::ReturnAddress;

/// The entry point reads it as a word, which is 0 before the first call.
#[unsafe(link_section = ".data")]
static REAL: Next = Next::new();

extern "C" fn resolve() -> usize {
    let missing: extern "C" fn() -> isize = crate::entry::missing;
    REAL.get("syscall").map_or(missing as usize, |address| address.get())
}

/// Exports `syscall`, with `body` for each number listed. Any other number leaves by a jump, with no frame of ours: it
/// may be a `vfork` or a `clone`, whose child would wreck one.
macro_rules! export_syscall {
    ($($number:ident),* $(,)?) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn syscall() {
            #[cfg(target_arch = "x86_64")]
            core::arch::naked_asm!(
                instructions!(landing_pad),
                $(concat!("cmp edi, {", stringify!($number), "}; je 2f"),)*
                "mov r11, [rip + {real}]; cmp r11, 1; jbe 3f; jmp r11",
                "2:", instructions!(note_return_address), instructions!(jump_to_body),
                "3: push rdi; push rsi; push rdx; push rcx; push r8; push r9; push rax",
                "call {resolve}; mov r11, rax",
                "pop rax; pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi; jmp r11",
                $($number = const libc::$number,)* real = sym REAL, resolve = sym resolve, body = sym body,
            );
            #[cfg(target_arch = "aarch64")]
            core::arch::naked_asm!(
                instructions!(landing_pad),
                $(concat!("cmp w0, #{", stringify!($number), "}; b.eq 2f"),)*
                "adrp x16, {real}; ldr x16, [x16, :lo12:{real}]; cmp x16, #1; b.ls 3f; br x16",
                "2:", instructions!(note_return_address), instructions!(jump_to_body),
                "3: stp x0, x1, [sp, #-64]!; stp x2, x3, [sp, #16]; stp x4, x5, [sp, #32]; stp x6, x30, [sp, #48]",
                "bl {resolve}; mov x16, x0",
                "ldp x6, x30, [sp, #48]; ldp x4, x5, [sp, #32]; ldp x2, x3, [sp, #16]; ldp x0, x1, [sp], #64; br x16",
                $($number = const libc::$number,)* real = sym REAL, resolve = sym resolve, body = sym body,
            );
        }
    };
}

macro_rules! export_with_watched_calls {
    ($($name:ident $arguments:tt -> $result:ty, $number:ident, $maker:ident, $describe:expr $(, fail if $test:expr)?;)*) => {
        export_syscall!(SYS_sched_getaffinity, SYS_sched_setaffinity, SYS_getcpu, SYS_seccomp, SYS_prctl,
            SYS_getrlimit, SYS_setrlimit, SYS_prlimit64, $($number),*);
    };
}

watched_calls!(export_with_watched_calls);

#[allow(clippy::too_many_arguments, reason = "a system call has six")]
unsafe extern "C" fn body(
    from: ReturnAddress,
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    // SAFETY: these are the caller's own arguments.
    let real = || unsafe { forward(number, [a, b, c, d, e, f]) };
    match c_long::from(number as c_int) {
        libc::SYS_sched_getaffinity => {
            let len = real();
            if let (1.., Some(call)) = (len, call("sched_getaffinity", from)) {
                // SAFETY: the kernel has just written that many bytes.
                unsafe { narrow(&call, a as c_int, c as *mut u8, len as usize) };
            }
            len
        }
        libc::SYS_sched_setaffinity => {
            let Some(call) = call("sched_setaffinity", from) else { return real() };
            // SAFETY: the mask is the caller's, or one of ours with its own length.
            let result = unsafe {
                let apply = |len, mask: *const u8| from_errno(forward(number, [a, len, mask as usize, 0, 0, 0]));
                pin(&call, Thread::Id(a as c_int), b as u32 as usize, c as *const u8, &apply)
            };
            to_errno(result).into()
        }
        libc::SYS_getcpu => {
            let result = real();
            if result == 0 {
                // SAFETY: the kernel has just filled it in, unless it is null.
                unsafe { current_cpu::translate_in_place(a as *mut u32) };
            }
            result
        }
        // SAFETY: these are the caller's own arguments, or other limits.
        libc::SYS_getrlimit => unsafe {
            limits("getrlimit", from, [0, a as c_int], null(), b as *mut _, &|_| real() as c_int).into()
        },
        // SAFETY: as above.
        libc::SYS_setrlimit => unsafe {
            let real = |new| forward(number, [a, new as usize, 0, 0, 0, 0]) as c_int;
            limits("setrlimit", from, [0, a as c_int], b as *const _, null_mut(), &real).into()
        },
        // SAFETY: as above.
        libc::SYS_prlimit64 => unsafe {
            let real = |new| forward(number, [a, b, new as usize, d, 0, 0]) as c_int;
            limits("prlimit", from, [a as c_int, b as c_int], c as *const _, d as *mut _, &real).into()
        },
        // libseccomp learns what the kernel can do from calls with a stray flag, or with no filter.
        libc::SYS_seccomp => match (a as u32, b as u32, c) {
            (libc::SECCOMP_SET_MODE_STRICT, 0, _) | (libc::SECCOMP_SET_MODE_FILTER, _, 1..) => {
                sandboxing("seccomp", from, real)
            }
            _ => real(),
        },
        libc::SYS_prctl if a as c_int == libc::PR_SET_SECCOMP => sandboxing("prctl", from, real),
        number => watched::after_syscall(from, number, [a, b, c, d, e, f], real()),
    }
}
