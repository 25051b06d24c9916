//! Whether MPI ranks may read each other's memory, and the switches that make them do without.

use super::denial::Denial;
use crate::kernel::{Probed, Probes};
use crate::limits::launcher::starts_ranks;
use crate::limits::process::Capability;
use crate::limits::{Files, Process, host};
use crate::text::{contains, is_among};
use core::ffi::CStr;

/// A variable that makes an MPI library do without `process_vm_readv`. A value of the user's stands.
pub struct Switch {
    pub name: &'static CStr,
    /// `None` where tamer sets nothing, and only looks at the user's.
    pub value: Option<&'static CStr>,
    /// Whether a value of the user's asks for the call outright.
    pub insists: fn(&[u8]) -> bool,
    pub is_for: fn(&Denial) -> bool,
}

const fn switch(name: &'static CStr, value: &'static CStr) -> Switch {
    Switch { name, value: Some(value), insists: names_cma, is_for: |_| true }
}

fn names_cma(list: &[u8]) -> bool {
    !list.starts_with(b"^") && contains(list, "cma")
}

/// UCX leaves the call out when its own trial fails, so tamer has that fail. A variable of ours would override the
/// site's `ucx.conf`, and UCX warns of one that names a transport which it has left out.
pub const UCX_TRANSPORTS: Switch = Switch { value: None, ..switch(c"UCX_TLS", c"") };

/// Each library ignores the others' variables.
pub const SWITCHES: [Switch; 5] = [
    switch(c"OMPI_MCA_btl_vader_single_copy_mechanism", c"none"), // Open MPI 4
    switch(c"OMPI_MCA_smsc", c"^cma"),                            // Open MPI 5
    // MPICH 5
    Switch { insists: |value| is_among("1 true yes on", value), ..switch(c"MPIR_CVAR_CH4_CMA_ENABLE", c"0") },
    UCX_TRANSPORTS,
    // UCX opens a peer's shared memory through `/proc/PID/fd`, which is closed to another user namespace.
    Switch { is_for: |denial| matches!(denial, Denial::UserNamespace), ..switch(c"UCX_POSIX_USE_PROC_LINK", c"n") },
];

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
    let namespace = process.user_namespace();
    let mut inside = process.ancestors().take(64).take_while(|(ancestor, _)| ancestor.user_namespace() == namespace);
    inside.any(|(_, life)| starts_ranks(&life.name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{Answers, Task, Tree, code};

    fn found(tree: &Tree, filtered: bool) -> Option<&'static str> {
        obstacle(&Process::this(tree), &Answers { filtered, ..Answers::default() }).map(|denial| code(&denial))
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
