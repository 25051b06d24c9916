//! Two words for each thread.
//!
//! `thread_local!` in a shared library goes through `__tls_get_addr`, which may call `malloc` after a `dlopen`, and
//! allocators call `sched_getcpu`. These words are at a fixed offset from the thread pointer (the initial-exec model).

use core::arch::{asm, global_asm};
use core::sync::atomic::AtomicU64;

global_asm!(
    ".hidden tamer_thread_words",
    ".globl tamer_thread_words",
    ".type tamer_thread_words, %object",
    ".pushsection .tbss.tamer_thread_words, \"awT\", %nobits",
    ".balign 8",
    "tamer_thread_words: .zero 16",
    ".popsection",
);

/// They start as 0. They are atomic for the sake of signal handlers.
#[inline]
pub fn with_words<T>(work: impl FnOnce(&[AtomicU64; 2]) -> T) -> T {
    let words: *const [AtomicU64; 2];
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
