//! Affinity masks and threads, as the kernel has them.

use crate::raw::{address, syscall};
use tamer_core::cpus::MaskBuffer;
use tamer_core::errno::Errno;

/// The mask of thread `tid`, or of the caller for 0, at the kernel's own length.
pub fn affinity(tid: u32, buffer: &mut MaskBuffer) -> Option<&mut [u8]> {
    // SAFETY: the kernel writes at most the length given.
    let len =
        unsafe { syscall(libc::SYS_sched_getaffinity, [tid as usize, buffer.len(), address(buffer.as_mut_ptr())]) };
    buffer.get_mut(..len.ok()?)
}

pub fn set_affinity(tid: u32, mask: &[u8]) -> Result<(), Errno> {
    // SAFETY: the kernel reads at most the length given.
    unsafe { syscall(libc::SYS_sched_setaffinity, [tid as usize, mask.len(), address(mask)]) }.map(drop)
}

pub fn current_cpu() -> Result<u32, Errno> {
    let mut cpu = 0u32;
    // SAFETY: the kernel writes one `unsigned`.
    unsafe { syscall(libc::SYS_getcpu, [address(&raw mut cpu)]) }.map(|_| cpu)
}

pub fn pid() -> u32 {
    // SAFETY: no arguments.
    unsafe { syscall(libc::SYS_getpid, []) }.unwrap_or(0) as u32
}

pub fn tid() -> u32 {
    // SAFETY: no arguments.
    unsafe { syscall(libc::SYS_gettid, []) }.unwrap_or(0) as u32
}

pub fn pthread_self() -> u64 {
    // SAFETY: it only reads the thread pointer.
    unsafe { libc::pthread_self() }
}

/// Whether `tid`, as the affinity calls take it, is a thread of this process.
pub fn is_own_thread(tid: i32) -> bool {
    tid == 0 || {
        let pid = pid() as usize;
        // SAFETY: signal 0 sends nothing.
        tid as usize == pid || unsafe { syscall(libc::SYS_tgkill, [pid, tid as usize, 0]) }.is_ok()
    }
}
