//! The compiler's calls to `memcpy` and the like, answered here and not by libc.
//!
//! ThreadSanitizer watches libc's, but not the system calls that map our scratch memory. So it took two threads that
//! were given the same address, one after the other, for a race.

use core::ffi::c_int;

const WORD: usize = size_of::<u64>();

macro_rules! hidden {
    ($($name:literal => $body:ident),*) => {$(
        core::arch::global_asm!(
            concat!(".hidden ", $name, "\n.globl ", $name, "\n.type ", $name, ", %function"),
            concat!(".pushsection .text.", $name, ", \"ax\"\n.balign 4\n", $name, ":"),
            instructions!(jump_to_body),
            ".popsection",
            body = sym $body,
        );
    )*};
}

hidden!("memcpy" => copy, "memmove" => copy, "memset" => fill, "memcmp" => compare, "bcmp" => compare);

/// Keeps the compiler from turning a loop back into the call that it stands for.
#[inline(always)]
fn barrier() {
    // SAFETY: it is no instruction at all.
    unsafe { core::arch::asm!("", options(nostack, preserves_flags)) };
}

unsafe extern "C" fn copy(to: *mut u8, from: *const u8, len: usize) -> *mut u8 {
    let is_forward = to.addr().wrapping_sub(from.addr()) >= len;
    let whole = if is_forward { len - len % WORD } else { 0 };
    // SAFETY: both have `len` bytes, and where they overlap each byte is read before it is overwritten.
    unsafe {
        for at in (0..whole / WORD).map(|index| index * WORD) {
            to.add(at).cast::<u64>().write_unaligned(from.add(at).cast::<u64>().read_unaligned());
            barrier();
        }
        for at in (whole..len).map(|at| if is_forward { at } else { len - 1 - at }) {
            to.add(at).write(from.add(at).read());
            barrier();
        }
    }
    to
}

unsafe extern "C" fn fill(to: *mut u8, byte: c_int, len: usize) -> *mut u8 {
    // SAFETY: it has `len` bytes.
    unsafe {
        for at in (0..len / WORD).map(|index| index * WORD) {
            to.add(at).cast::<u64>().write_unaligned(u64::from(byte as u8) * 0x0101_0101_0101_0101);
            barrier();
        }
        for at in len - len % WORD..len {
            to.add(at).write(byte as u8);
            barrier();
        }
    }
    to
}

unsafe extern "C" fn compare(left: *const u8, right: *const u8, len: usize) -> c_int {
    // SAFETY: both have `len` bytes.
    let difference = |at| unsafe { c_int::from(left.add(at).read_volatile()) - c_int::from(right.add(at).read()) };
    (0..len).map(difference).find(|&difference| difference != 0).unwrap_or(0)
}
