//! `posix_spawn` and `posix_spawnp`.

use super::builds::starting_a_child;
use super::exec::{Program, prepare};
use crate::process::call_to_start_a_program;
use crate::results::{from_result, to_result};
use core::ffi::{c_char, c_int};
use tamer_core::builds::killed;
use tamer_core::errno::Errno;
use tamer_core::kernel::Site;
use tamer_core::queue::tasks;
use tamer_core::start;
use tamer_core::text::contains;
use tamer_sys::elf::Version;
use tamer_sys::environment::List;
use tamer_sys::loader;
use tamer_sys::site::ReturnAddress;

type Path = *const c_char;
type Spawn = unsafe extern "C" fn(usize, Path, usize, usize, List, List) -> c_int;

export!(posix_spawn, posix_spawnp);

unsafe extern "C" fn posix_spawn(
    from: ReturnAddress,
    pid: usize,
    path: Path,
    actions: usize,
    attr: usize,
    argv: List,
    envp: List,
) -> c_int {
    let real = tamer_sys::next!("posix_spawn", fn(usize, Path, usize, usize, List, List) -> c_int);
    // SAFETY: these are the caller's own arguments.
    unsafe { spawn("posix_spawn", from, real, Program::at(path), [pid, actions, attr], [argv, envp]) }
}

unsafe extern "C" fn posix_spawnp(
    from: ReturnAddress,
    pid: usize,
    name: Path,
    actions: usize,
    attr: usize,
    argv: List,
    envp: List,
) -> c_int {
    let real = tamer_sys::next!("posix_spawnp", fn(usize, Path, usize, usize, List, List) -> c_int);
    // SAFETY: these are the caller's own arguments.
    unsafe { spawn("posix_spawnp", from, real, Program::named(name), [pid, actions, attr], [argv, envp]) }
}

/// # Safety
/// The arguments must be right for `real`.
unsafe fn spawn(
    name: &'static str,
    from: ReturnAddress,
    real: Option<Spawn>,
    program: Program,
    [pid, actions, attr]: [usize; 3],
    lists: [List; 2],
) -> c_int {
    // The caller may not want the pid.
    let mut own_place: libc::pid_t = 0;
    let pid = if pid == 0 { (&raw mut own_place).expose_provenance() } else { pid };
    let attempt = |[argv, envp]: [List; 2]| {
        // SAFETY: as the caller says. Both versions of each function take the same arguments.
        let run = |function: Spawn| from_result(unsafe { function(pid, program.path, actions, attr, argv, envp) });
        match real.map_or(Err(Errno::ENOSYS), run) {
            Err(Errno::ENOEXEC) => old_version(name, from).map_or(Err(Errno::ENOEXEC), run),
            result => result,
        }
    };
    let Some(call) = call_to_start_a_program(name, from) else { return to_result(attempt(lists)) };
    // SAFETY: as the caller says.
    let (mut lists, confine) = unsafe { prepare(&call, program, lists) };
    // SAFETY: libc has just written it.
    let child = |()| unsafe { core::ptr::with_exposed_provenance::<libc::pid_t>(pid).read() };
    let spawn =
        || tasks::spawn(&call, || start::launch(&call, confine, &mut lists, |lists| attempt(lists.get())).map(child));
    let made = starting_a_child(&call, spawn, |made| made.unwrap_or(-1));
    to_result(made.map(|child| killed::spawned(&call, child as u32, &lists)))
}

/// Before glibc 2.15 these ran a script that lacks `#!` with the shell, and a program built then still gets that
/// version. Ours has no version and so catches those calls too.
#[cold]
#[inline(never)]
fn old_version(name: &str, from: ReturnAddress) -> Option<Spawn> {
    let symbols = from.code(true)?.symbols?;
    let mentions = |name| contains(symbols.strings(), name);
    (mentions(name) && mentions("GLIBC_2.2.5\0") && !mentions("GLIBC_2.15\0")).then_some(())?;
    // SAFETY: it is another version of the same function.
    loader::next_function(name, Version::Compatibility).map(|address| unsafe { core::mem::transmute(address) })
}
