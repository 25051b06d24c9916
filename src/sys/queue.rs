//! The real system, for the queue.

use crate::files::Linux;
use crate::memory::Mapping;
use crate::raw::{address, syscall};
use crate::{loader, process};
use rustix::mm::ProtFlags;
use rustix::process::{WaitId, WaitIdOptions, waitid};
use tamer_core::errno::Errno;
use tamer_core::queue::{Probes, System};

const SCHED_DEADLINE: usize = 6;

impl Probes for Linux {
    fn try_map(&self, bytes: usize) -> Result<(), Errno> {
        Mapping::new(bytes, ProtFlags::empty()).map(drop)
    }

    fn children_inherit_deadline(&self) -> bool {
        // SAFETY: it takes no pointer. SCHED_RESET_ON_FORK would be a further bit of the result.
        unsafe { syscall(libc::SYS_sched_getscheduler, [0]) == Ok(SCHED_DEADLINE) }
    }

    fn has_zombie_child(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        matches!(waitid(WaitId::All, options), Ok(Some(_)))
    }

    fn libc_uses_clone3(&self) -> bool {
        // Both came in the same release.
        loader::libc_function("close_range").is_some()
    }
}

impl System for Linux {
    /// Every program that has run has had some page faults.
    fn work_of_children(&self) -> u64 {
        process::usage_of_children().ru_minflt as u64
    }

    fn reaps_unseen(&self) -> bool {
        let [handler, flags, ..] = action(libc::SIGCHLD);
        handler == libc::SIG_IGN || flags & libc::SA_NOCLDWAIT as usize != 0
    }

    /// `system` ignores INT and QUIT, and causes no fault. The first two real-time signals are libc's own.
    fn may_be_interrupted_in_system(&self) -> bool {
        use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGINT, SIGQUIT, SIGSEGV, SIGTRAP};
        let cannot_come = [SIGINT, SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, 32, 33];
        (1..=64).filter(|signal| !cannot_come.contains(signal)).any(|signal| action(signal)[0] > libc::SIG_IGN)
    }
}

/// A signal's handler and the flags come first.
fn action(signal: i32) -> [usize; 4] {
    let mut action = [0usize; 4];
    // SAFETY: that is the size of the kernel's `struct sigaction`, and with no new one the call only reads.
    let _ = unsafe { syscall(libc::SYS_rt_sigaction, [signal as usize, 0, address(&raw mut action), 8]) };
    action
}
