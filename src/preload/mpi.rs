//! Has an MPI rank do without `process_vm_readv` where that would be denied.

use crate::log;
use crate::startup::Startup;
use tamer_core::log::{Cause, Event, Kind, Tell};
use tamer_core::policy::callers;
use tamer_core::policy::mpi::{SWITCHES, Switch, obstacle};
use tamer_core::text::split_once;
use tamer_sys::{Linux, process, this_process};

/// For the constructor alone: it changes the environment.
#[inline(never)]
pub fn switch_if_denied(startup: &Startup) {
    let unset = || SWITCHES.iter().filter(|switch| !is_set(switch));
    if unset().next().is_none() || callers::program_sees_host(&startup.settings, startup.names()) {
        return;
    }
    let Some(denial) = obstacle(&this_process(), &Linux) else { return };
    if startup.acts() {
        unset().for_each(|switch| process::set_variable(switch.name, switch.value));
    }
    // The host's ranks would all say the same.
    if startup.launch.local_rank == 0 {
        let (kind, verb) = if startup.acts() { (Kind::Switched, "told") } else { (Kind::Observed, "would tell") };
        let cause = |to: Tell| {
            denial.tell(&mut |code, why, fix| to(code, why, format_args!("Large messages are slower. {fix}")))
        };
        log::write(
            startup,
            &Event::at_start(
                kind,
                format_args!("process_vm_readv would get EPERM, so {verb} MPI to do without it"),
                &cause,
            ),
        );
    }
}

fn is_set(switch: &Switch) -> bool {
    let (name, mut found) = (switch.name.to_bytes(), false);
    process::for_each_variable(|start| name.starts_with(&start), &mut |entry| {
        found |= split_once(entry, b'=').is_some_and(|(key, _)| key == name);
    });
    found
}
