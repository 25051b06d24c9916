//! `posix_spawn` and `posix_spawnp`.

use super::{Site, from_result};
use crate::queue::{self, Tried};
use core::ffi::c_int;
use tamer_core::errno::Errno;
use tamer_core::policy::refusal::is_clone3_denied;
use tamer_core::text::contains;
use tamer_sys::elf::Version;
use tamer_sys::{Linux, loader, process, this_process};

type Spawn = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> c_int;

hooks! {
    fn posix_spawn(pid: usize, path: usize, actions: usize, attr: usize, argv: usize, envp: usize) -> c_int =
        // SAFETY: these are the caller's own arguments.
        |site, _, real| unsafe { spawn(site, real(), [pid, path, actions, attr, argv, envp]) };

    fn posix_spawnp(pid: usize, file: usize, actions: usize, attr: usize, argv: usize, envp: usize) -> c_int =
        // SAFETY: these are the caller's own arguments.
        |site, _, real| unsafe { spawn(site, real(), [pid, file, actions, attr, argv, envp]) };
}

/// # Safety
/// The arguments must be right for `real`.
unsafe fn spawn(site: Site, real: Spawn, [a, b, c, d, e, f]: [usize; 6]) -> c_int {
    // SAFETY: as the caller says. Both versions of each function take the same arguments.
    let run = |function: Spawn| from_result(unsafe { function(a, b, c, d, e, f) });
    let attempt = || match run(real) {
        Err(Errno::ENOEXEC) => old_version(site).map_or(Err(Errno::ENOEXEC), run),
        result => result,
    };
    let Some(call) = site.call() else { return attempt().err().map_or(0, |error| error.0) };
    let mut last = Errno::EAGAIN;
    let created = queue::create(&call, None, || {
        let Err(error) = attempt() else { return Tried::Made };
        last = error;
        match (error, process::errno()) {
            // glibc 2.28 negates clone's -1, and so reports every refusal as error 1, which is EPERM.
            (refusal @ (Errno::EAGAIN | Errno::ENOMEM), _)
            | (Errno::EPERM, refusal @ (Errno::EAGAIN | Errno::ENOMEM)) => Tried::Refused(refusal),
            // Otherwise it may come from a spawn attribute, or from exec.
            (Errno::EPERM, _) if is_clone3_denied(&this_process(), &Linux) => Tried::Refused(error),
            _ => Tried::Failed(error),
        }
    });
    created.map_or(last.0, |()| 0)
}

/// Before glibc 2.15 these ran a script that lacks `#!` with the shell, and a program built then still gets that
/// version. Ours has no version and so catches those calls too.
#[cold]
fn old_version(site: Site) -> Option<Spawn> {
    let symbols = site.caller()?.symbols?;
    let mentions = |name| contains(symbols.strings(), name);
    (mentions(site.name) && mentions("GLIBC_2.2.5\0") && !mentions("GLIBC_2.15\0")).then_some(())?;
    // SAFETY: it is another version of the same function.
    loader::next_function(site.name, Version::Compatibility).map(|address| unsafe { core::mem::transmute(address) })
}
