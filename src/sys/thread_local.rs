//! A few words for each thread.
//!
//! `thread_local!` in a shared library goes through `__tls_get_addr`, which may call `malloc` after a `dlopen`, and
//! allocators call `sched_getcpu`. These words are at a fixed offset from the thread pointer (the initial-exec model).

use core::arch::{asm, global_asm};
use core::ffi::c_void;
use core::sync::atomic::{AtomicPtr, AtomicUsize};
use tamer_core::kernel::PerThread;

/// They are atomic for the sake of signal handlers.
#[derive(bytemuck::Zeroable)]
pub struct Words {
    pub per_thread: PerThread,
    /// Where `vfork` returns to, and its place in the queue. The child overwrites what is on the stack.
    pub vfork_caller: AtomicUsize,
    pub vfork_wait: AtomicPtr<c_void>,
    /// A mapping that the child has made.
    pub(crate) left_behind: AtomicPtr<c_void>,
    pub(crate) left_behind_len: AtomicUsize,
}

global_asm!(
    ".hidden tamer_thread_words",
    ".globl tamer_thread_words",
    ".type tamer_thread_words, %object",
    ".pushsection .tbss.tamer_thread_words, \"awT\", %nobits",
    ".balign 8",
    "tamer_thread_words: .zero {size}",
    ".popsection",
    size = const size_of::<Words>(),
);

/// They start as 0.
pub fn with_words<T>(work: impl FnOnce(&Words) -> T) -> T {
    let words: *const Words;
    // SAFETY: this is the ABI's sequence for the address of an initial-exec variable, which lives as long as the
    // thread, and so longer than the call.
    work(unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {0}, fs:[0]", "add {0}, [rip + tamer_thread_words@GOTTPOFF]",
            out(reg) words, options(nostack, pure, nomem));
        #[cfg(target_arch = "aarch64")]
        asm!("adrp {0}, :gottprel:tamer_thread_words", "ldr {0}, [{0}, :gottprel_lo12:tamer_thread_words]",
            "mrs {1}, tpidr_el0", "add {0}, {0}, {1}", out(reg) words, out(reg) _, options(nostack, pure, nomem));
        &*words
    })
}
