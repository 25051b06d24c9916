//! `syscall()`, through which LLVM's OpenMP runtime and others make the same calls.

use super::affinity::{key_of_tid, narrow, pin};
use super::entry::{self, ReturnAddress};
use super::watched::{scheduler, watched};
use super::{Site, current_cpu, from_errno, to_errno};
use core::ffi::{c_int, c_long};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tamer_core::policy::Probed;
use tamer_core::policy::denial::Watched;

type Syscall = unsafe extern "C" fn(c_long, ...) -> c_long;

/// The real function, or 0 before the first call. The entry point reads it.
static REAL: AtomicUsize = AtomicUsize::new(0);

extern "C" fn resolve() -> Syscall {
    // SAFETY: in these calling conventions a function may ignore its arguments.
    let missing = unsafe { core::mem::transmute::<extern "C" fn() -> isize, Syscall>(entry::missing) };
    let real = tamer_sys::next!("syscall", fn(c_long, ...) -> c_long).unwrap_or(missing);
    REAL.store(real as usize, Relaxed);
    real
}

/// # Safety
/// The arguments must be right for `number`.
pub unsafe fn forward(number: c_long, [a, b, c, d, e, f]: [usize; 6]) -> c_long {
    let real = tamer_sys::next!("syscall", fn(c_long, ...) -> c_long).unwrap_or_else(|| resolve());
    // SAFETY: as the caller says.
    unsafe { real(number, a, b, c, d, e, f) }
}

/// Exports `syscall`, with a body for each number listed. Any other number leaves by a jump, with no frame of ours:
/// it may be a `vfork` or a `clone`, whose child would wreck one.
macro_rules! syscalls {
    (|$site:ident, $forward:ident, $arguments:pat_param| $($name:literal $number:ident => $body:expr,)*) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn syscall() {
            #[cfg(target_arch = "x86_64")]
            core::arch::naked_asm!(
                $(concat!("cmp edi, {", stringify!($number), "}; je 2f"),)*
                "mov r11, [rip + {real}]; test r11, r11; jz 3f; jmp r11",
                "2:", jump_with_return_address!(),
                "3: push rdi; push rsi; push rdx; push rcx; push r8; push r9; push rax",
                "call {resolve}; mov r11, rax",
                "pop rax; pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi; jmp r11",
                $($number = const libc::$number,)* real = sym REAL, resolve = sym resolve, body = sym body,
            );
            #[cfg(target_arch = "aarch64")]
            core::arch::naked_asm!(
                $(concat!("cmp w0, #{", stringify!($number), "}; b.eq 2f"),)*
                "adrp x16, {real}; ldr x16, [x16, :lo12:{real}]; cbz x16, 3f; br x16",
                "2:", jump_with_return_address!(),
                "3: stp x0, x1, [sp, #-64]!; stp x2, x3, [sp, #16]; stp x4, x5, [sp, #32]; stp x6, x30, [sp, #48]",
                "bl {resolve}; mov x16, x0",
                "ldp x6, x30, [sp, #48]; ldp x4, x5, [sp, #32]; ldp x2, x3, [sp, #16]; ldp x0, x1, [sp], #64; br x16",
                $($number = const libc::$number,)* real = sym REAL, resolve = sym resolve, body = sym body,
            );
        }

        unsafe extern "C" fn body(
            from: ReturnAddress, number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize,
        ) -> c_long {
            let $arguments = [a, b, c, d, e, f];
            // SAFETY: these are the caller's own arguments.
            let $forward = || unsafe { self::forward(number, [a, b, c, d, e, f]) };
            match c_long::from(number as c_int) {
                $(libc::$number => {
                    #[allow(unused_variables)]
                    let $site = Site::new($name, from);
                    $body
                })*
                _ => $forward(),
            }
        }
    };
}

syscalls! {
    |site, unchanged, [a, b, c, ..]|
    "sched_getaffinity" SYS_sched_getaffinity => {
        let len = unchanged();
        if len > 0 {
            // SAFETY: the kernel has just written that many bytes.
            unsafe { narrow(site.call(), a as c_int, c as *mut u8, len as usize) };
        }
        len
    },
    "sched_setaffinity" SYS_sched_setaffinity => {
        let Some(call) = site.call() else { return unchanged() };
        // SAFETY: the mask is the caller's, or one of ours with its own length.
        to_errno(unsafe {
            pin(&call, key_of_tid(a as c_int), c as *const u8, b as u32 as usize, &mut |other| {
                from_errno(other.map_or_else(unchanged, |mask| {
                    forward(libc::SYS_sched_setaffinity, [a, mask.len(), mask.as_ptr() as usize, 0, 0, 0])
                }))
            })
        })
        .into()
    },
    "getcpu" SYS_getcpu => {
        let result = unchanged();
        if result == 0 {
            // SAFETY: the kernel has just filled it in, unless it is null.
            unsafe { current_cpu::translate_in_place(a as *mut u32) };
        }
        result
    },
    "process_vm_readv" SYS_process_vm_readv => watched(site, unchanged(), || Watched::ReadMemory(a as u32)),
    "process_vm_writev" SYS_process_vm_writev => watched(site, unchanged(), || Watched::WriteMemory(a as u32)),
    "mbind" SYS_mbind => watched(site, unchanged(), || Watched::MemoryPolicy(Probed::Mbind)),
    "set_mempolicy" SYS_set_mempolicy => watched(site, unchanged(), || Watched::MemoryPolicy(Probed::SetMempolicy)),
    "mlock" SYS_mlock => watched(site, unchanged(), || Watched::Lock(Some(b))),
    "mlockall" SYS_mlockall => watched(site, unchanged(), || Watched::Lock(None)),
    "sched_setscheduler" SYS_sched_setscheduler => watched(site, unchanged(), || scheduler(b as c_int, c as *const _)),
}
