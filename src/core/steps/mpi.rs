//! Has an MPI rank do without `process_vm_readv` where that would be denied.

use super::call::Call;
use super::logger::Logger;
use super::state::State;
use crate::kernel::{Kernel, ProbeResult, Probed};
use crate::limits::Process;
use crate::log::{Cause, Event, Explainer, Kind};
use crate::policy::callers::{self, CallerFlag};
use crate::policy::denial::Denial;
use crate::policy::mpi::{SWITCHES, Switch, UCX_TRANSPORTS, obstacle};
use crate::status::Activity;
use core::ffi::CStr;

/// For the constructor alone: it changes the environment.
#[inline]
pub fn switch_if_denied(state: &State, kernel: &impl Kernel, set: &dyn Fn(&CStr, &CStr)) {
    if state.launch.is_mpi_rank && matches!(state.status.activity, Activity::Observing | Activity::Acting) {
        switch(state, kernel, set);
    }
}

/// `None` where the variable is not set.
fn user_insists(kernel: &impl Kernel, switch: &Switch) -> Option<bool> {
    kernel.with_environment(|environment| environment.get(switch.name.to_str().ok()?).map(switch.insists))
}

#[inline(never)]
fn switch(state: &State, kernel: &impl Kernel, set: &dyn Fn(&CStr, &CStr)) {
    let is_unset = |switch: &Switch| switch.value.is_some() && user_insists(kernel, switch).is_none();
    // A process that started this one has done it.
    let is_done = !SWITCHES.iter().any(|switch| is_unset(switch) && (switch.is_for)(&Denial::NotInKernel));
    if is_done || callers::program_sees_host(&state.settings, state.names()) {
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
fn announce(logger: &Logger<impl Kernel>, denial: &Denial, insisted: Option<&str>, copes: bool) {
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
#[inline]
pub(super) fn is_self_test(call: &Call<impl Kernel>, pid: u32) -> bool {
    call.caller_has(CallerFlag::TriesMemoryAccess) && !call.state.is_sandboxed() && pid == call.kernel.pid()
}

/// A process may always write to itself, so that test would miss a user namespace; and some profiles kill for it.
#[inline]
pub fn must_fail_self_test(call: &Call<impl Kernel>, pid: u32) -> bool {
    call.state.launch.is_mpi_rank
        && call.state.acts()
        && is_self_test(call, pid)
        && user_insists(call.kernel, &UCX_TRANSPORTS) != Some(true)
        && obstacle(&call.process(), call.kernel).is_some()
}
