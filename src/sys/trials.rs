//! Harmless trials of system calls.

use crate::files::Linux;
use crate::raw::{address, syscall};
use crate::signals;
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use tamer_core::denials::{ProbeResult, Probed, Trials};
use tamer_core::errno::Errno;

impl Trials for Linux {
    /// Each call gets an argument that the kernel rejects with `EINVAL` or `EFAULT` before it checks any permission.
    fn is_filtered(&self, call: Probed) -> bool {
        const INVALID: usize = usize::MAX;
        let (number, arguments) = match call {
            Probed::Clone3 => (libc::SYS_clone3, [0; 6]),
            Probed::ProcessVmReadv => (libc::SYS_process_vm_readv, [0, 0, 0, 0, 0, INVALID]),
            Probed::ProcessVmWritev => (libc::SYS_process_vm_writev, [0, 0, 0, 0, 0, INVALID]),
            Probed::Mbind => (libc::SYS_mbind, [0, 0, INVALID, 0, 0, 0]),
            Probed::SetMempolicy => (libc::SYS_set_mempolicy, [INVALID, 0, 0, 0, 0, 0]),
            Probed::SchedSetaffinity => (libc::SYS_sched_setaffinity, [0, 8, 0, 0, 0, 0]),
            Probed::SchedSetscheduler => (libc::SYS_sched_setscheduler, [0; 6]),
        };
        // SAFETY: the kernel rejects each of these before it acts.
        match unsafe { syscall(number, arguments) } {
            Ok(_) | Err(Errno::EINVAL | Errno::EFAULT) => false,
            // For the others it is an old or a small kernel, or a profile that libc knows how to live with.
            Err(Errno::ENOSYS) => matches!(call, Probed::ProcessVmReadv | Probed::ProcessVmWritev),
            Err(_) => true,
        }
    }

    fn try_in_child(&self, call: Probed) -> Option<ProbeResult> {
        // SAFETY: with no flags this is a fork that sends no SIGCHLD and that the program's own `wait` does not see.
        // The child makes only raw system calls, and never returns.
        let child = unsafe { syscall(libc::SYS_clone, []) }.ok()?;
        if child == 0 {
            // With SIGSYS blocked, a trap kills the child and runs no handler of the program's. It leaves no core.
            let _ = (signals::mask(libc::SIG_BLOCK, u64::MAX), set_dumpable_behavior(DumpableBehavior::NotDumpable));
            // SAFETY: it takes no pointer.
            let _ = unsafe { syscall(libc::SYS_exit_group, [usize::from(self.is_filtered(call))]) };
        }
        let mut status = 0i32;
        loop {
            // SAFETY: the kernel writes one `int`.
            match unsafe { syscall(libc::SYS_wait4, [child, address(&raw mut status), libc::__WALL as usize]) } {
                Err(Errno::EINTR) => {}
                Err(_) => return None,
                Ok(_) if libc::WIFSIGNALED(status) => return Some(ProbeResult::Killed),
                Ok(_) => return Some(if status == 0 { ProbeResult::Allowed } else { ProbeResult::Refused }),
            }
        }
    }
}
