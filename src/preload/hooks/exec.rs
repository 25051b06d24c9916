//! The `exec` family.

use super::real_syscall;
use crate::process::{BUILDS, Call, call_to_start_a_program};
use crate::results::{from_errno, to_errno};
use core::ffi::{CStr, c_char, c_int};
use tamer_core::builds::{hold, killed, runner};
use tamer_core::start::{self, Target};
use tamer_sys::environment::{List, current, strings};
use tamer_sys::lists::Lists;
use tamer_sys::memory;
use tamer_sys::site::ReturnAddress;

type Path = *const c_char;

export!(execve, execv, execvp, execvpe, fexecve, execveat);

/// How a call names its program.
#[derive(Clone, Copy)]
pub struct Program {
    pub path: Path,
    pub is_in_path: bool,
    folder: c_int,
    flags: c_int,
}

impl Program {
    pub fn at(path: Path) -> Self {
        Self { path, is_in_path: false, folder: libc::AT_FDCWD, flags: 0 }
    }

    pub fn named(name: Path) -> Self {
        Self { is_in_path: true, ..Self::at(name) }
    }
}

unsafe extern "C" fn execve(from: ReturnAddress, path: Path, argv: List, envp: List) -> c_int {
    // SAFETY: these are the caller's own arguments, or its lists' copies.
    unsafe {
        exec("execve", from, Program::at(path), [argv, envp], |it, [argv, envp]| real!("execve", it.path, argv, envp))
    }
}

unsafe extern "C" fn execv(from: ReturnAddress, path: Path, argv: List) -> c_int {
    // SAFETY: these are the caller's own arguments, or its lists' copies.
    unsafe {
        exec("execv", from, Program::at(path), [argv, current()], |Program { path, .. }, [argv, envp]| {
            if envp == current() { real!("execv", path, argv) } else { real!("execve", path, argv, envp) }
        })
    }
}

unsafe extern "C" fn execvp(from: ReturnAddress, name: Path, argv: List) -> c_int {
    // SAFETY: these are the caller's own arguments, or its lists' copies.
    unsafe {
        exec("execvp", from, Program::named(name), [argv, current()], |Program { path, .. }, [argv, envp]| {
            if envp == current() { real!("execvp", path, argv) } else { real!("execvpe", path, argv, envp) }
        })
    }
}

unsafe extern "C" fn execvpe(from: ReturnAddress, name: Path, argv: List, envp: List) -> c_int {
    // SAFETY: these are the caller's own arguments, or its lists' copies.
    unsafe {
        exec("execvpe", from, Program::named(name), [argv, envp], |it, [argv, envp]| {
            real!("execvpe", it.path, argv, envp)
        })
    }
}

unsafe extern "C" fn fexecve(from: ReturnAddress, file: c_int, argv: List, envp: List) -> c_int {
    let program = Program { folder: file, ..Program::at(c"".as_ptr()) };
    // SAFETY: these are the caller's own arguments, or its lists' copies.
    let real: Real = |it, [argv, envp]| unsafe { real!("fexecve", it.folder, argv, envp) };
    // SAFETY: as above. glibc refuses a null environment, and must still get to.
    unsafe {
        if envp.is_null() { real(program, [argv, envp]) } else { exec("fexecve", from, program, [argv, envp], real) }
    }
}

/// glibc has it from 2.34, and musl does not.
unsafe extern "C" fn execveat(
    from: ReturnAddress,
    folder: c_int,
    path: Path,
    argv: List,
    envp: List,
    flags: c_int,
) -> c_int {
    let program = Program { folder, flags, ..Program::at(path) };
    // SAFETY: these are the caller's own arguments, or its lists' copies.
    unsafe {
        exec("execveat", from, program, [argv, envp], |Program { path, folder, flags, .. }, [argv, envp]| {
            let arguments = [folder as usize, path as usize, argv as usize, envp as usize, flags as usize, 0];
            match tamer_sys::next!("execveat", fn(c_int, Path, List, List, c_int) -> c_int) {
                Some(real) => real(folder, path, argv, envp, flags),
                None => real_syscall::forward(libc::SYS_execveat, arguments) as c_int,
            }
        })
    }
}

/// Exports a variadic function. Its body gets the path, and the rest as one array: the arguments that came in
/// registers are put just below those that came on the stack.
macro_rules! export_with_list {
    ($($name:ident => $body:ident),*) => {$(
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            core::arch::naked_asm!(
                instructions!(landing_pad),
                instructions!(note_return_address),
                "pop rax; push r9; push r8; push rcx; push rdx; push rsi; mov rsi, rsp",
                "push rax; call {body}; pop rcx; add rsp, 40; push rcx; ret",
                body = sym $body,
            );
            #[cfg(target_arch = "aarch64")]
            core::arch::naked_asm!(
                instructions!(landing_pad),
                instructions!(note_return_address),
                "stp x30, x1, [sp, #-64]!; stp x2, x3, [sp, #16]; stp x4, x5, [sp, #32]; stp x6, x7, [sp, #48]",
                "add x1, sp, #8; bl {body}; ldr x30, [sp], #64; ret",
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

type Real = unsafe fn(Program, [List; 2]) -> c_int;

/// # Safety
/// As for `prepare_lists`, and `real` must take those lists or their copies.
unsafe fn exec(name: &'static str, from: ReturnAddress, program: Program, lists: [List; 2], real: Real) -> c_int {
    // SAFETY: as the caller says.
    unsafe {
        let Some(call) = call_to_start_a_program(name, from) else { return real(program, lists) };
        let (mut lists, confine) = prepare_lists(&call, program, lists, &|path, lists| {
            hold::before_exec(&call, &BUILDS, lists);
            killed::before_exec(&call, path);
            call.logger().before_exec();
        });
        to_errno(start::launch(&call, confine, &mut lists, |lists| from_errno(real(program, lists.get()))))
    }
}

/// For a program that starts in a child.
///
/// # Safety
/// As for `prepare_lists`.
pub unsafe fn prepare(call: &Call, program: Program, lists: [List; 2]) -> (Lists, Option<usize>) {
    start::before_child(call);
    // SAFETY: as the caller says.
    unsafe { prepare_lists(call, program, lists, &|_, _| {}) }
}

/// A pointer that the kernel would refuse is left for it to refuse.
///
/// # Safety
/// The string and the lists must each be valid, or start at an address that can't be read.
unsafe fn prepare_lists(
    call: &Call,
    program: Program,
    [argv, envp]: [List; 2],
    note: &dyn Fn(&[u8], &Lists),
) -> (Lists, Option<usize>) {
    // SAFETY: as the caller says. Nothing reads the lists unless `start::prepare` is called.
    unsafe {
        let is_there = |pointer: *const u8| memory::readable(pointer, 1).is_some();
        let mut lists = Lists::new(argv, envp);
        let are_there =
            || memory::is_path(program.path) && [argv, envp].iter().all(|it| it.is_null() || is_there(it.cast()));
        let is_trusted = runner::needs_no_checks(call, &BUILDS);
        let is_valid = call.may_look_at_programs() && (is_trusted || are_there());
        let target = |path| if program.is_in_path { Target::Name(path) } else { Target::At(program.folder, path) };
        let confine = is_valid.then(|| {
            let path = CStr::from_ptr(program.path).to_bytes();
            note(path, &lists);
            start::prepare(call, target(path), is_trusted, &mut lists)
        });
        (lists, confine.flatten())
    }
}
