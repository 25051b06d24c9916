//! Harmless trials of the system calls that may be denied.

pub trait Trials {
    /// Whether a filter answers `call` with an error. Only for a call that the program has just made and survived.
    fn is_filtered(&self, call: Probed) -> bool;

    /// `None` if there can be no child.
    fn try_in_child(&self, call: Probed) -> Option<ProbeResult>;

    /// Whether a filter stops `call`, by an error or by killing.
    fn is_filtered_in_child(&self, call: Probed) -> Option<bool> {
        self.try_in_child(call).map(|result| result != ProbeResult::Allowed)
    }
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeResult {
    Allowed,
    Refused,
    Killed,
}
