//! Has an MPI rank do without `process_vm_readv` where that would be denied.

use super::journal::Journal;
use super::state::State;
use crate::kernel::{Kernel, Probed, Trial};
use crate::limits::Process;
use crate::log::{Cause, Event, Kind, Tell};
use crate::policy::callers;
use crate::policy::denial::Denial;
use crate::policy::mpi::{SWITCHES, Setting, Switch, UCX_MODULES, obstacle};
use crate::record::Standing;
use core::ffi::CStr;

/// For the constructor alone: it changes the environment. `has_ucx` says whether UCX has been loaded already.
#[inline]
pub fn switch_if_denied(state: &State, kernel: &impl Kernel, has_ucx: &dyn Fn() -> bool, set: &dyn Fn(&CStr, &CStr)) {
    if state.launch.is_mpi_rank && matches!(state.record.standing, Standing::Observing | Standing::Acting) {
        switch(state, kernel, has_ucx(), set);
    }
}

#[inline(never)]
fn switch(state: &State, kernel: &impl Kernel, has_ucx: bool, set: &dyn Fn(&CStr, &CStr)) {
    let setting = |switch: &Switch| {
        let name = switch.name.to_str().unwrap_or_default();
        let of_users =
            kernel.with_environment(|environment| environment.get(name).map(|value| switch.setting(Some(value))));
        of_users.unwrap_or_else(|| switch.setting(None))
    };
    // A process that started this one has done it.
    let is_done = !SWITCHES.iter().any(|switch| matches!(setting(switch), Setting::Set(_)));
    if is_done || callers::program_sees_host(&state.settings, state.names()) {
        return;
    }
    let Some(denial) = obstacle(&Process::this(kernel), kernel) else { return };
    let is_fatal =
        matches!(denial, Denial::Seccomp { .. }) && kernel.try_in_child(Probed::ProcessVmWritev) == Some(Trial::Killed);
    let mut insisted = None;
    for switch in SWITCHES.iter().chain((is_fatal && !has_ucx).then_some(&UCX_MODULES)) {
        match setting(switch) {
            Setting::Set(value) if state.acts() => set(switch.name, value.as_c_str()),
            Setting::Insisted => insisted = switch.name.to_str().ok(),
            Setting::Set(_) | Setting::Leave => {}
        }
    }
    let ucx_will_try = is_fatal && has_ucx && setting(&UCX_MODULES) != Setting::Leave;
    let may_be_killed = ucx_will_try || (is_fatal && insisted.is_some());
    // The host's ranks would all say the same. But one that is killed ends the job, perhaps before the first has spoken.
    if state.launch.local_rank == 0 || may_be_killed {
        announce(&Journal::new(state, kernel), &denial, insisted, ucx_will_try);
    }
}

/// A cure is logged only where the library in use will take it.
#[inline(never)]
fn announce(journal: &Journal<impl Kernel>, denial: &Denial, insisted: Option<&str>, ucx_will_try: bool) {
    let write = |kind, outcome: core::fmt::Arguments, first: &str| {
        let cause = |to: Tell| denial.tell(&mut |code, why, fix| to(code, why, format_args!("{first} {fix}")));
        journal.write(&Event::at_start(kind, format_args!("process_vm_readv would get EPERM, {outcome}"), &cause));
    };
    let slower = "Large messages are slower.";
    match insisted {
        Some(name) => write(Kind::Failed, format_args!("and {name} asks for it"), "Unset that to do without it."),
        None if ucx_will_try => {
            write(Kind::Failed, format_args!("and UCX is loaded already"), "If the job uses it, set UCX_MODULES=^cma.")
        }
        None if journal.state.acts() => write(Kind::Switched, format_args!("so told MPI to do without it"), slower),
        None => write(Kind::Observed, format_args!("so would tell MPI to do without it"), slower),
    }
}
