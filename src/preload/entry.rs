//! How a hook is exported, and finds the real function.

use tamer_core::errno::Errno;
use tamer_sys::process;

/// Assembly for x86-64, and then the same for AArch64.
#[cfg(target_arch = "x86_64")]
macro_rules! per_architecture {
    ($x86_64:expr, $aarch64:expr) => {
        $x86_64
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! per_architecture {
    ($x86_64:expr, $aarch64:expr) => {
        $aarch64
    };
}

/// Every entry point starts with a landing pad, which does nothing unless the process enforces them: CET's or BTI's.
macro_rules! instructions {
    (landing_pad) => {
        per_architecture!("endbr64", "hint #34")
    };
    (note_return_address) => {
        per_architecture!("movq xmm0, qword ptr [rsp]", "fmov d0, x30")
    };
    (jump_to_body) => {
        per_architecture!("jmp {body}", "b {body}")
    };
}

/// Exports a hook for each row, which is C's signature and a call of the hook's handler.
///
/// The handler gets a [`Hook`](crate::process::Hook), then `real` as a closure, then the rest. That closure takes the
/// arguments that the row names after `real`, and passes the program's own for the others. `A or B` has it call B where
/// libc lacks A, and `kernel::NUMBER` in place of `real` has it make that system call.
macro_rules! hooks {
    ($($name:ident $(or $other:ident)?($($argument:ident: $type:ty),*) -> $result:ty
        => $($handler:ident)::+($maker:ident $(::$number:ident)?($($changed:ident),*) $(, $more:expr)*);)*) => {$(
        const _: () = {
            #[unsafe(export_name = stringify!($name))]
            #[unsafe(naked)]
            unsafe extern "C" fn entry() {
                core::arch::naked_asm!(
                    instructions!(landing_pad),
                    instructions!(note_return_address),
                    instructions!(jump_to_body),
                    body = sym $name,
                )
            }
        };

        unsafe extern "C" fn $name(from: tamer_sys::site::ReturnAddress, $($argument: $type),*) -> $result {
            // SAFETY: these are the caller's own arguments, or those that the handler puts in their place.
            unsafe {
                $($handler)::+(
                    $crate::process::Hook { name: stringify!($name), from },
                    &|$($changed),*| hooks!(@$maker $($number)?, stringify!($name $($other)?) $(, $argument)*),
                    $($more),*
                )
            }
        }
    )*};
    (@real, $($call:tt)*) => { real!($($call)*) };
    (@kernel $number:ident, $names:expr $(, $argument:ident)*) => { kernel!($number $(, $argument)*) };
}

/// Makes a system call by libc's `syscall`. Variadic integers arrive in the usual registers on both architectures.
macro_rules! kernel {
    ($number:ident $(, $argument:ident)*) => {{
        let result: core::ffi::c_long = real!("syscall", libc::$number $(, $argument as usize)*);
        result as _
    }};
}

/// Calls the function that the program would have called without tamer; its signature is that of the arguments given.
/// After a space, the name may have another to use where libc lacks the first.
macro_rules! real {
    ($names:expr $(, $argument:expr)* $(,)?) => {
        tamer_sys::next!($names, fn($(real!(@infer $argument)),*) -> _).unwrap_or_else(|| {
            // In these calling conventions a function may ignore its arguments.
            core::mem::transmute::<extern "C" fn() -> isize, unsafe extern "C" fn($(real!(@infer $argument)),*) -> _>(
                $crate::entry::missing,
            )
        })($($argument),*)
    };
    (@infer $argument:expr) => {
        _
    };
}

/// Stands in for a function that this libc lacks, and that a program found because tamer exports it.
pub extern "C" fn missing() -> isize {
    process::set_errno(Errno::ENOSYS);
    -1
}
