//! Whether MPI ranks may read each other's memory, and the switches that make them do without.

use super::callers::matches_any;
use super::denial::Denial;
use super::{Probed, Probes};
use crate::limits::process::Capability;
use crate::limits::{Files, Process, host};
use crate::text::words;
use core::ffi::CStr;

pub struct Switch {
    pub name: &'static CStr,
    pub value: &'static CStr,
}

/// Each library ignores the others' variables.
pub const SWITCHES: [Switch; 3] = [
    Switch { name: c"OMPI_MCA_btl_vader_single_copy_mechanism", value: c"none" }, // Open MPI 4
    Switch { name: c"OMPI_MCA_smsc", value: c"^cma" },                            // Open MPI 5
    // UCX, and so MPICH on it, finds out about the call by itself, but then needs this to share memory.
    Switch { name: c"UCX_POSIX_USE_PROC_LINK", value: c"n" },
];

/// The processes that start a host's ranks.
const LAUNCHERS: &str = "mpirun* mpiexec* orterun orted prterun prted hydra_* slurmstepd";

/// What would stop this rank from reading another. A process may always read itself, so a trial finds only seccomp.
#[inline(never)]
pub fn obstacle(process: &Process<impl Files>, probes: &impl Probes) -> Option<Denial> {
    // Where the trial can't be made, the slower path is the safe one.
    let is_filtered = |call| probes.is_filtered_in_child(call).unwrap_or(true);
    if process.has_seccomp_filter() && [Probed::ProcessVmReadv, Probed::ProcessVmWritev].into_iter().any(is_filtered) {
        return Some(Denial::Seccomp { capability: "SYS_PTRACE" });
    }
    match host::yama_scope(process.files) {
        // At scope 1, MPI libraries let their peers in with PR_SET_PTRACER.
        scope @ 2.. if scope > 2 || !process.can(Capability::SysPtrace) => Some(Denial::Yama(scope)),
        _ => (process.in_user_namespace() && !shares_namespace_with_launcher(process)).then_some(Denial::UserNamespace),
    }
}

/// `mpirun apptainer exec` gives each rank a user namespace of its own; `apptainer exec mpirun` does not.
fn shares_namespace_with_launcher(process: &Process<impl Files>) -> bool {
    let parent_of = |child: &Process<_>| Some(Process::with_pid(process.files, child.life()?.parent));
    let namespace = process.user_namespace();
    core::iter::successors(parent_of(process), parent_of)
        .take(64)
        .take_while(|ancestor| ancestor.user_namespace() == namespace)
        .any(|ancestor| ancestor.life().is_some_and(|life| matches_any(words(LAUNCHERS.as_bytes()), &life.name)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{Kernel, Task, Tree, code};

    fn found(tree: &Tree, filtered: bool) -> Option<&'static str> {
        obstacle(&Process::this(tree), &Kernel { filtered, ..Kernel::default() }).map(|denial| code(&denial))
    }

    #[test]
    fn a_filter_matters_only_if_it_stops_the_call() {
        let tree = Tree::default().with("/proc/self/status", "Seccomp:\t2");
        assert_eq!([found(&tree, true), found(&tree, false)], [Some("seccomp"), None]);
    }

    #[test]
    fn yama_matters_from_scope_2() {
        let at = |scope| found(&Tree::default().with("/proc/sys/kernel/yama/ptrace_scope", scope), false);
        assert_eq!(["0", "1", "2", "3"].map(at), [None, None, Some("yama"), Some("yama")]);
    }

    #[test]
    fn a_user_namespace_matters_unless_the_launcher_is_inside_it() {
        let rank = Task { pid: 9, parent: 8, namespace: 5, ..Task::default() };
        let under = |namespace| {
            let tree = Tree::default().with("/proc/self/uid_map", "0 1000 1").with_self(rank);
            let tree = tree.with_task(Task { pid: 8, parent: 7, ..rank });
            found(&tree.with_task(Task { pid: 7, parent: 0, name: "mpirun", namespace, ..rank }), false)
        };
        assert_eq!([under(5), under(1)], [None, Some("user_namespace")]);
    }
}
