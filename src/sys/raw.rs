//! The system call instruction, for the calls that rustix lacks or makes through the vDSO.

use core::arch::asm;
use core::ffi::c_long;
use core::time::Duration;
use rustix::fd::BorrowedFd;
use rustix::fs::Timespec;
use tamer_core::errno::Errno;

/// # Safety
/// The arguments must be what the kernel expects for `number`. Missing ones are 0.
#[inline]
pub unsafe fn syscall<const N: usize>(number: c_long, given: [usize; N]) -> Result<usize, Errno> {
    let [a, b, c, d, e, f] = core::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    let result: isize;
    // SAFETY: this is the kernel's calling convention; the caller answers for the call itself.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
            in("r8") e, in("r9") f, lateout("rcx") _, lateout("r11") _, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c, in("x3") d, in("x4") e,
            in("x5") f, options(nostack));
    }
    if (-4095..0).contains(&result) { Err(Errno(-result as i32)) } else { Ok(result as usize) }
}

/// An address for the kernel to read or write.
pub fn address<T: ?Sized>(pointer: *const T) -> usize {
    pointer.expose_provenance()
}

pub fn timespec(duration: Duration) -> Timespec {
    Timespec { tv_sec: duration.as_secs() as _, tv_nsec: duration.subsec_nanos().into() }
}

pub fn descriptor(number: i32) -> BorrowedFd<'static> {
    // SAFETY: it is only handed to the kernel, which answers EBADF if it is closed.
    unsafe { BorrowedFd::borrow_raw(number) }
}

pub fn errno_of(error: rustix::io::Errno) -> Errno {
    Errno(error.raw_os_error())
}
