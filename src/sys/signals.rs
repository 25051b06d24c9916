//! What the program does with signals.

use crate::raw::{address, syscall};

/// The handler and the flags.
fn action(signal: i32) -> [usize; 2] {
    let mut action = [0usize; 4];
    // SAFETY: that is the size of the kernel's `struct sigaction`, and with no new one the call only reads.
    let _ = unsafe { syscall(libc::SYS_rt_sigaction, [signal as usize, 0, address(&raw mut action), 8]) };
    let [handler, flags, ..] = action;
    [handler, flags]
}

pub fn reaps_unseen() -> bool {
    let [handler, flags] = action(libc::SIGCHLD);
    handler == libc::SIG_IGN || flags & libc::SA_NOCLDWAIT as usize != 0
}

/// `system` ignores INT and QUIT, and causes no fault. The first two real-time signals are libc's own.
pub fn may_interrupt_system() -> bool {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGINT, SIGQUIT, SIGSEGV, SIGTRAP};
    let cannot_come = [SIGINT, SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, 32, 33];
    (1..=64).filter(|signal| !cannot_come.contains(signal)).any(|signal| action(signal)[0] > libc::SIG_IGN)
}
