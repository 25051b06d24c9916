//! libc's `syscall`, for the hooks whose own function it may lack.

use core::ffi::c_long;

/// # Safety
/// The arguments must be right for `number`.
pub unsafe fn forward(number: c_long, [a, b, c, d, e, f]: [usize; 6]) -> c_long {
    // SAFETY: as the caller says. Variadic integers arrive in the usual registers on both architectures.
    unsafe { real!("syscall", number, a, b, c, d, e, f) }
}
