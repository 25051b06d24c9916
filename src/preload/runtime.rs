//! What std would provide. std itself doubles the library's cost at process start (see `docs/architecture.md`).

use core::alloc::{GlobalAlloc, Layout};

#[link(name = "c")]
unsafe extern "C" {}

// Before glibc 2.34 the real `pthread_*` functions are here, and must be loaded even into a program that gets them
// only through a later `dlopen`.
#[link(name = "pthread")]
unsafe extern "C" {}

/// `tracing-core` needs an allocator to link, and never calls it.
struct NoHeap;

// SAFETY: an allocator may always fail.
unsafe impl GlobalAlloc for NoHeap {
    unsafe fn alloc(&self, _: Layout) -> *mut u8 {
        core::ptr::null_mut()
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[global_allocator]
static NO_HEAP: NoHeap = NoHeap;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: it takes no arguments.
    unsafe { libc::abort() }
}

// Without LTO, `core` refers to this. Nothing unwinds through `core`, so it is never called.
#[cfg(debug_assertions)]
core::arch::global_asm!(".hidden rust_eh_personality", ".globl rust_eh_personality", "rust_eh_personality: ret");
