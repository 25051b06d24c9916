//! Affinity masks and threads, as the kernel has them.

use crate::files::Linux;
use crate::raw::{address, syscall};
use tamer_core::cpus::MaskBuffer;
use tamer_core::errno::Errno;
use tamer_core::kernel::Kernel;
use tamer_core::pins::System;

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

impl System for Linux {
    fn is_own_thread(&self, tid: i32) -> bool {
        let pid = self.pid() as usize;
        // SAFETY: signal 0 sends nothing.
        tid as usize == pid || unsafe { syscall(libc::SYS_tgkill, [pid, tid as usize, 0]) }.is_ok()
    }

    fn current_cpu(&self) -> usize {
        let mut cpu = 0u32;
        // SAFETY: the kernel writes one `unsigned`.
        let _ = unsafe { syscall(libc::SYS_getcpu, [address(&raw mut cpu)]) };
        cpu as usize
    }
}
