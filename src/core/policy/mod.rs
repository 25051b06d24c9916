//! Decisions: facts go in, and a decision comes out with its reason.

pub mod budget;
pub mod callers;
pub mod cpu_files;
pub mod denial;
pub mod mpi;
pub mod pin_history;
pub mod pins;
pub mod refusal;
pub mod runtime;
pub mod view;
pub mod waiting;

use crate::errno::Errno;

/// What only a system call can tell, about the calling thread.
pub trait Probes {
    /// Maps and unmaps this much address space.
    fn try_map(&self, bytes: usize) -> Result<(), Errno>;

    /// Whether the thread is under `SCHED_DEADLINE`, without `SCHED_RESET_ON_FORK`.
    fn bequeaths_deadline(&self) -> bool;

    fn has_zombie_child(&self) -> bool;

    /// Whether a filter answers `call` with an error. Only for a call that the program has just made and survived.
    fn is_filtered(&self, call: Probed) -> bool;

    /// Whether a filter stops `call`, by an error or by killing. It is tried in a child; `None` if there can be none.
    fn is_filtered_in_child(&self, call: Probed) -> Option<bool>;
}

/// A call that container runtimes' seccomp profiles are known to deny.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probed {
    Clone3,
    ProcessVmReadv,
    ProcessVmWritev,
    Mbind,
    SetMempolicy,
    SchedSetaffinity,
    SchedSetscheduler,
}

impl Probed {
    pub const ALL: [(Self, &str); 7] = [
        (Self::Clone3, "clone3"),
        (Self::ProcessVmReadv, "process_vm_readv"),
        (Self::ProcessVmWritev, "process_vm_writev"),
        (Self::Mbind, "mbind"),
        (Self::SetMempolicy, "set_mempolicy"),
        (Self::SchedSetaffinity, "sched_setaffinity"),
        (Self::SchedSetscheduler, "sched_setscheduler"),
    ];
}
