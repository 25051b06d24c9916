//! Starting a program: the `exec` family, and `posix_spawn`.

use super::builds::starting_a_child;
use crate::process::{Call, Hook};
use crate::results::{from_errno, from_result, to_errno, to_result};
use core::ffi::{CStr, c_char, c_int};
use libc::{AT_FDCWD, pid_t};
use tamer_core::builds::{self, killed, runner};
use tamer_core::kernel::Site;
use tamer_core::queue::tasks;
use tamer_core::start;
use tamer_core::text::contains;
use tamer_sys::environment::{List, current, strings};
use tamer_sys::lists::Lists;
use tamer_sys::site::ReturnAddress;
use tamer_sys::{elf::Version, loader, memory};

type Path = *const c_char;

/// A path, and the folder that it starts from. With none, the name is looked for in `PATH`.
type Program = (Option<c_int>, Path);
const HERE: Option<c_int> = Some(AT_FDCWD);

hooks! {
    execve(path: Path, argv: List, envp: List) -> c_int => exec(real(argv, envp), (HERE, path), [argv, envp]);
    execvpe(name: Path, argv: List, envp: List) -> c_int => exec(real(argv, envp), (None, name), [argv, envp]);
    execv(path: Path, argv: List) -> c_int => exec_with_own_environment(real(argv), (HERE, path), argv);
    execvp(name: Path, argv: List) -> c_int => exec_with_own_environment(real(argv), (None, name), argv);
    fexecve(file: c_int, argv: List, envp: List) -> c_int => exec_file(real(argv, envp), file, [argv, envp]);
    execveat(folder: c_int, path: Path, argv: List, envp: List, flags: c_int) -> c_int
        => exec_at(real(argv, envp), [folder, flags], path, [argv, envp]);
    posix_spawn(pid: *mut pid_t, path: Path, actions: usize, attr: usize, argv: List, envp: List) -> c_int
        => spawn(real(pid, argv, envp), pid, (HERE, path), [actions, attr], [argv, envp]);
    posix_spawnp(pid: *mut pid_t, name: Path, actions: usize, attr: usize, argv: List, envp: List) -> c_int
        => spawn(real(pid, argv, envp), pid, (None, name), [actions, attr], [argv, envp]);
}

/// Exports a variadic function. Its body gets the path, and the rest as one array: the arguments that came in
/// registers are put just below those that came on the stack.
macro_rules! export_with_list {
    ($($name:ident => $body:ident),*) => {$(
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                instructions!(landing_pad),
                instructions!(note_return_address),
                per_architecture!(
                    "pop rax; push r9; push r8; push rcx; push rdx; push rsi; mov rsi, rsp
                     push rax; call {body}; pop rcx; add rsp, 40; push rcx; ret",
                    "stp x30, x1, [sp, #-64]!; stp x2, x3, [sp, #16]; stp x4, x5, [sp, #32]; stp x6, x7, [sp, #48]
                     add x1, sp, #8; bl {body}; ldr x30, [sp], #64; ret"
                ),
                body = sym $body,
            );
        }
    )*};
}

export_with_list!(execl => execv, execlp => execvp, execle => exec_with_environment_last);

unsafe extern "C" fn exec_with_environment_last(from: ReturnAddress, path: Path, argv: List) -> c_int {
    // SAFETY: the caller gave an environment after the null that ends the arguments.
    unsafe { execve(from, path, argv, argv.add(strings(argv).count() + 1).cast::<List>().read()) }
}

trait Exec: Fn(List, List) -> c_int {}
impl<F: Fn(List, List) -> c_int> Exec for F {}

unsafe fn exec_with_own_environment(hook: Hook, real: &impl Fn(List) -> c_int, program: Program, argv: List) -> c_int {
    // SAFETY: these are the caller's own arguments, or its lists' copies.
    unsafe {
        let real = &|argv, envp| match program {
            _ if envp == current() => real(argv),
            (Some(_), path) => real!("execve", path, argv, envp),
            (None, name) => real!("execvpe", name, argv, envp),
        };
        exec(hook, real, program, [argv, current()])
    }
}

/// glibc refuses a null environment, and must still get to.
unsafe fn exec_file(hook: Hook, real: &impl Exec, file: c_int, [argv, envp]: [List; 2]) -> c_int {
    if envp.is_null() {
        return real(argv, envp);
    }
    // SAFETY: these are the caller's own arguments.
    unsafe { exec(hook, real, (Some(file), c"".as_ptr()), [argv, envp]) }
}

/// glibc has it from 2.34, and musl does not.
unsafe fn exec_at(hook: Hook, real: &impl Exec, [folder, flags]: [c_int; 2], path: Path, lists: [List; 2]) -> c_int {
    // SAFETY: these are the caller's own arguments, or its lists' copies.
    unsafe {
        let real = &|argv, envp| match tamer_sys::next!("execveat", fn() -> ()) {
            Some(_) => real(argv, envp),
            None => kernel!(SYS_execveat, folder, path, argv, envp, flags),
        };
        exec(hook, real, (Some(folder), path), lists)
    }
}

unsafe fn exec(hook: Hook, real: &impl Exec, program: Program, lists: [List; 2]) -> c_int {
    let real = |[argv, envp]: [List; 2]| real(argv, envp);
    let Some(call) = hook.call_to_start_a_program() else { return real(lists) };
    let note = &|path: &[u8], lists: &Lists| {
        builds::before_exec(&call, path, lists);
        call.logger().before_exec();
    };
    // SAFETY: these are the caller's own arguments.
    let (mut lists, confine) = unsafe { prepare_lists(&call, program, lists, note) };
    to_errno(start::launch(&call, confine, &mut lists, |lists| from_errno(real(lists.get()))))
}

unsafe fn spawn(
    hook: Hook,
    real: &impl Fn(*mut pid_t, List, List) -> c_int,
    pid: *mut pid_t,
    program: Program,
    [actions, attr]: [usize; 2],
    lists: [List; 2],
) -> c_int {
    // The caller may not want the pid.
    let mut own_place = 0;
    let pid = if pid.is_null() { &raw mut own_place } else { pid };
    let attempt = |[argv, envp]: [List; 2]| match real(pid, argv, envp) {
        error @ libc::ENOEXEC => {
            // SAFETY: both versions of each function take the same arguments.
            old_version(hook).map_or(error, |old| unsafe { old(pid, program.1, actions, attr, argv, envp) })
        }
        result => result,
    };
    let Some(call) = hook.call_to_start_a_program() else { return attempt(lists) };
    start::before_child(&call);
    // SAFETY: these are the caller's own arguments.
    let (mut lists, confine) = unsafe { prepare_lists(&call, program, lists, &|_, _| {}) };
    let mut launch = || start::launch(&call, confine, &mut lists, |lists| from_result(attempt(lists.get())));
    // SAFETY: libc has just written it.
    let spawn = || tasks::spawn(&call, || launch().map(|()| unsafe { pid.read() }));
    let made = starting_a_child(&call, spawn, |made| made.unwrap_or(-1));
    to_result(made.map(|child| killed::spawned(&call, child as u32, &lists)))
}

/// Before glibc 2.15 these ran a script that lacks `#!` with the shell, and a program built then still gets that
/// version. Ours has no version and so catches those calls too.
#[cold]
#[inline(never)]
fn old_version(hook: Hook) -> Option<unsafe extern "C" fn(*mut pid_t, Path, usize, usize, List, List) -> c_int> {
    let symbols = hook.from.code(true)?.symbols?;
    let mentions = |name| contains(symbols.strings(), name);
    (mentions(hook.name) && mentions("GLIBC_2.2.5\0") && !mentions("GLIBC_2.15\0")).then_some(())?;
    // SAFETY: it is another version of the same function.
    loader::next_function(hook.name, Version::Compatibility).map(|address| unsafe { core::mem::transmute(address) })
}

/// A pointer that the kernel would refuse is left for it to refuse.
///
/// # Safety
/// The string and the lists must each be valid, or start at an address that can't be read.
unsafe fn prepare_lists(
    call: &Call,
    (folder, path): Program,
    [argv, envp]: [List; 2],
    note: &dyn Fn(&[u8], &Lists),
) -> (Lists, Option<usize>) {
    // SAFETY: as the caller says. Nothing reads the lists unless `start::prepare` is called.
    unsafe {
        let is_there = |list: &List| list.is_null() || memory::readable(list.cast(), 1).is_some();
        let (mut lists, is_trusted) = (Lists::new(argv, envp), runner::needs_no_checks(call.state));
        let are_there = || memory::is_path(path) && [argv, envp].iter().all(is_there);
        let confine = (call.may_look_at_programs() && (is_trusted || are_there())).then(|| {
            let path = CStr::from_ptr(path).to_bytes();
            note(path, &lists);
            start::prepare(call, (folder, path), is_trusted, &mut lists)
        });
        (lists, confine.flatten())
    }
}
