//! Whether MPI ranks may read each other's memory, and the switches that make them do without.

use super::denial::Denial;
use super::{ProbeResult, Probed, Trials};
use crate::call::Call;
use crate::call::callers::{self, CallerFlag};
use crate::log::{Cause, Event, Explainer, Kind, Logger, System};
use crate::proc::launcher::starts_ranks;
use crate::proc::process::Capability;
use crate::proc::{Files, Process, host};
use crate::state::State;
use crate::status::Activity;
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
pub fn obstacle(process: &Process<impl Files>, probes: &impl Trials) -> Option<Denial> {
    // Where the trial can't be made, the slower path is the safe one.
    let is_filtered = |call| probes.try_in_child(call) != Some(ProbeResult::Allowed);
    if process.has_seccomp_filter() && [Probed::ProcessVmReadv, Probed::ProcessVmWritev].into_iter().any(is_filtered) {
        return Some(Denial::Seccomp { capability: "SYS_PTRACE" });
    }
    match host::yama_scope(process.files) {
        3.. => Some(Denial::YamaForbidsAll),
        // At scope 1, MPI libraries let their peers in with PR_SET_PTRACER.
        2 if !process.can(Capability::SysPtrace) => Some(Denial::Yama { scope: 2 }),
        _ => (process.in_user_namespace() && !shares_namespace_with_launcher(process)).then_some(Denial::UserNamespace),
    }
}

/// `mpirun apptainer exec` gives each rank a user namespace of its own; `apptainer exec mpirun` does not.
fn shares_namespace_with_launcher(process: &Process<impl Files>) -> bool {
    let namespace = process.user_namespace();
    let mut inside = process.ancestors().take(64).take_while(|(ancestor, _)| ancestor.user_namespace() == namespace);
    inside.any(|(_, life)| starts_ranks(&life.name))
}

/// `None` where the variable is not set.
fn user_insists(kernel: &impl System, switch: &Switch) -> Option<bool> {
    kernel.with_environment(|environment| environment.get(switch.name.to_str().ok()?).map(switch.insists))
}

/// For the constructor of an MPI rank alone: it changes the environment.
#[inline(never)]
pub fn switch_if_denied(state: &State, kernel: &(impl System + Trials), set: &dyn Fn(&CStr, &CStr)) {
    let is_unset = |switch: &Switch| switch.value.is_some() && user_insists(kernel, switch).is_none();
    // A process that started this one has done it.
    let is_done = !SWITCHES.iter().any(|switch| is_unset(switch) && (switch.is_for)(&Denial::NotInKernel));
    let is_on = matches!(state.status.activity, Activity::Observing | Activity::Acting);
    if !is_on || is_done || callers::program_sees_host(&state.settings, state.names()) {
        return;
    }
    let Some(denial) = obstacle(&Process::this(kernel), kernel) else { return };
    for switch in SWITCHES.iter().filter(|switch| state.acts() && is_unset(switch) && (switch.is_for)(&denial)) {
        switch.value.inspect(|value| set(switch.name, value));
    }
    let insisted = SWITCHES.iter().find(|switch| user_insists(kernel, switch) == Some(true));
    let is_fatal = matches!(denial, Denial::Seccomp { .. })
        && kernel.try_in_child(Probed::ProcessVmWritev) == Some(ProbeResult::Killed);
    // The host's ranks would all say the same. But one that is killed ends the job, perhaps before the first has spoken.
    if state.launch.local_rank == 0 || (is_fatal && insisted.is_some()) {
        let uses_ucx = kernel.with_environment(|environment| environment.get("OMPI_MCA_pml") == Some(b"ucx"));
        let copes = uses_ucx && !is_fatal && !matches!(denial, Denial::UserNamespace);
        announce(&Logger::new(state, kernel), &denial, insisted.and_then(|it| it.name.to_str().ok()), copes);
    }
}

/// A cure is a notice only where the library in use will take it, and does not find the denial by itself.
#[inline(never)]
fn announce(logger: &Logger<impl System>, denial: &Denial, insisted: Option<&str>, copes: bool) {
    let write = |kind, outcome: core::fmt::Arguments, first: &str| {
        let cause = |to: Explainer| denial.explain(&mut |code, why, fix| to(code, why, format_args!("{first} {fix}")));
        logger.write(&Event::new(kind, format_args!("process_vm_readv would get EPERM, {outcome}"), &cause));
    };
    let slower = "Large messages are slower.";
    match insisted {
        _ if copes => write(Kind::Budget, format_args!("so UCX will do without it"), slower),
        Some(name) => write(Kind::Failed, format_args!("and {name} asks for it"), "Unset that to do without it."),
        None if logger.state.acts() => write(Kind::Switched, format_args!("so told MPI to do without it"), slower),
        None => write(Kind::Observed, format_args!("so would tell MPI to do without it"), slower),
    }
}

/// Whether a `process_vm_writev` to `pid` is UCX finding out if it may use that call. A failure is then no news.
pub(crate) fn is_self_test(call: &Call<impl System + Trials>, pid: u32) -> bool {
    call.caller_has(CallerFlag::TriesMemoryAccess) && !call.state.is_sandboxed() && pid == call.kernel.pid()
}

/// A process may always write to itself, so that test would miss a user namespace; and some profiles kill for it.
pub fn must_fail_self_test(call: &Call<impl System + Trials>, pid: u32) -> bool {
    call.state.launch.is_mpi_rank
        && call.state.acts()
        && is_self_test(call, pid)
        && user_insists(call.kernel, &UCX_TRANSPORTS) != Some(true)
        && obstacle(&call.process(), call.kernel).is_some()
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
