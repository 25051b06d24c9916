//! How a hook is exported, and finds the real function.

use tamer_core::errno::Errno;
use tamer_sys::process;

/// Every entry point starts with a landing pad, which does nothing unless the process enforces them: CET's or BTI's.
#[cfg(target_arch = "x86_64")]
macro_rules! instructions {
    (landing_pad) => {
        "endbr64"
    };
    (note_return_address) => {
        "movq xmm0, qword ptr [rsp]"
    };
    (jump_to_body) => {
        "jmp {body}"
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! instructions {
    (landing_pad) => {
        "hint #34"
    };
    (note_return_address) => {
        "fmov d0, x30"
    };
    (jump_to_body) => {
        "b {body}"
    };
}

/// Exports functions under their own names. Each takes a `ReturnAddress`, then C's arguments.
macro_rules! export {
    ($($name:ident),* $(,)?) => {$(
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
    )*};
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
