//! Why a call gets libc's own answer.

use crate::errno::Errno;
use crate::explain;
use crate::log::{Cause, Explainer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    SeesHost,
    WholeHost,
    Observing,
    NoMask,
    OtherProcess,
    Sandboxed,
    /// The path only looked like a virtual file's, or is open for writing.
    OtherFile,
    LiveFile,
    NoDescriptor,
    /// The real file lacks the view's CPUs, as under lxcfs, or is not in the kernel's format.
    OddFile,
    Failed(Errno),
    HostsMemory,
    NoMemoryLimit,
    ReadsMemoryLimit,
}

impl Cause for Pass {
    fn explain(&self, to: Explainer) {
        let why = match self {
            Self::SeesHost => "this caller gets the real machine",
            Self::WholeHost => "the budget is the whole host",
            Self::Observing => "TAMER_MODE is observe",
            Self::NoMask => "the kernel would not give the affinity mask",
            Self::OtherProcess => "the thread is another process's",
            Self::Sandboxed => "the program has put in a seccomp filter",
            Self::OtherFile => "it is not the kernel's file, open for reading",
            Self::LiveFile => "this caller may read the file again and again",
            Self::NoDescriptor => "there is no descriptor to spare",
            Self::OddFile => "the real file does not list the view's CPUs",
            Self::Failed(error) => return explain!(to, "libc", ("the file could not be made ({error})"), ("")),
            Self::HostsMemory => "TAMER_MEMORY leaves this program the host's memory",
            Self::NoMemoryLimit => "no memory limit is below the host's memory",
            Self::ReadsMemoryLimit => "this caller reads the cgroup itself",
        };
        explain!(to, "libc", ("{why}"), (""));
    }
}
