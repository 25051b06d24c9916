//! Calls that a sandbox or a limit denies, and whose errors programs ignore.
//!
//! The result stays the kernel's, and the cause is logged. Only an MPI library is told to do without such a call.

pub mod denial;
pub mod mpi;

/// Harmless trials of the system calls that may be denied.
pub trait Trials {
    /// Whether a filter answers `call` with an error. Only for a call that the program has just made and survived.
    fn is_filtered(&self, call: Probed) -> bool;

    /// `None` if there can be no child.
    fn try_in_child(&self, call: Probed) -> Option<ProbeResult>;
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

use crate::call::Call;
use crate::errno::Errno;
use crate::log::{Kind, System};
use denial::Watched;

/// For a failure that tamer explains and does not mend.
#[cold]
pub fn failed(call: &Call<impl System + Trials>, describe: impl FnOnce() -> Watched, error: Errno) {
    let Ok(watched) = call.outside_sandbox().map(|()| describe()) else { return };
    if matches!(watched, Watched::Memory(Probed::ProcessVmWritev, pid) if mpi::is_self_test(call, pid)) {
        return;
    }
    // libnuma makes these calls for the program, which is left with "mbind: Operation not permitted".
    let is_for_program = matches!(watched, Watched::MemoryPolicy(_)) && error == Errno::EPERM;
    if watched.is_news(error) && !(if is_for_program { call.program_sees_host() } else { call.sees_host() }) {
        call.log(Kind::Failed, Some(error), Some(0), &mut |say| {
            say(format_args!("{error}"), &watched.diagnose(&call.process(), call.kernel, error));
        });
    }
}
