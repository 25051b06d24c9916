//! How a hook is exported, learns who called it, and finds the real function.

use crate::call::Call;
use crate::startup;
use tamer_core::errno::Errno;
use tamer_sys::loader::Object;
use tamer_sys::process;

/// Where a hook will return to.
///
/// Stable Rust can't read it, so each entry point copies it into the first floating-point argument register. No hooked
/// function uses that, so the integer arguments stay where they are, however many, and the entry ends in a plain jump.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct ReturnAddress(f64);

/// Which hook was called, and from where.
#[derive(Clone, Copy)]
pub struct Site {
    pub name: &'static str,
    from: ReturnAddress,
}

impl Site {
    pub(super) fn new(name: &'static str, from: ReturnAddress) -> Self {
        Self { name, from }
    }

    /// `None` where tamer is off.
    #[inline]
    pub(super) fn call(self) -> Option<Call> {
        Some(Call { site: self, startup: startup::get()? })
    }

    pub fn address(self) -> usize {
        self.from.0.to_bits() as usize
    }

    pub fn caller(self) -> Option<Object> {
        // SAFETY: only an entry point makes a return address, and no site is kept beyond its call.
        unsafe { Object::running_at(self.address()) }
    }
}

#[cfg(target_arch = "x86_64")]
macro_rules! jump_with_return_address {
    () => {
        "movq xmm0, qword ptr [rsp]; jmp {body}"
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! jump_with_return_address {
    () => {
        "fmov d0, x30; b {body}"
    };
}

/// Stands in for a function that this libc lacks, and that a program found because tamer exports it.
pub extern "C" fn missing() -> isize {
    process::set_errno(Errno::ENOSYS);
    -1
}

/// Exports each function. Its body gets three names of its choosing:
///
/// - the [`Site`];
/// - a closure that forwards the call unchanged;
/// - a closure that gives the real function, for other arguments.
///
/// `or NAME` is a function to forward to where libc lacks this one.
macro_rules! hooks {
    ($(
        $(#[$doc:meta])*
        fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $(, or $other:ident)?
            = |$site:pat_param, $forward:pat_param, $real:pat_param| $body:expr;
    )*) => {$(
        $(#[$doc])*
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            unsafe extern "C" fn body(from: $crate::hooks::entry::ReturnAddress, $($argument: $type),*) -> $result {
                type Real = unsafe extern "C" fn($($type),*) -> $result;
                let real = || {
                    let names = concat!(stringify!($name) $(, " ", stringify!($other))?);
                    let missing: extern "C" fn() -> isize = $crate::hooks::entry::missing;
                    // SAFETY: in these calling conventions a function may ignore its arguments.
                    let missing = unsafe { core::mem::transmute::<extern "C" fn() -> isize, Real>(missing) };
                    tamer_sys::next!(names, fn($($type),*) -> $result).unwrap_or(missing)
                };
                let $site = $crate::hooks::Site::new(stringify!($name), from);
                // SAFETY: these are the caller's own arguments, for the function that it meant to call.
                let $forward = || unsafe { real()($($argument),*) };
                let $real = real;
                $body
            }
            core::arch::naked_asm!(jump_with_return_address!(), body = sym body)
        }
    )*};
}
