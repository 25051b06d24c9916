//! Making threads and processes. Nothing is wrapped: what is returned exists, and runs the program's own routine.

use super::builds::starting_a_child;
use crate::process::{Call, Hook, WORKERS};
use crate::results::{from_result, to_pthread_result};
use core::ffi::{c_int, c_void};
use libc::{FILE, pid_t, pthread_attr_t, pthread_t};
use tamer_core::builds::runner;
use tamer_core::errno::Errno;
use tamer_core::pins::{self, NotMade, team};
use tamer_core::queue::Tried;
use tamer_core::queue::tasks::{self, thread_refused};
use tamer_sys::attr::Attr;
use tamer_sys::{environment, loader, memory};

/// An argument that is only passed on.
type Opaque = *const c_void;

hooks! {
    pthread_create(name: *mut pthread_t, attr: *const pthread_attr_t, start: Opaque, argument: Opaque) -> c_int
        => thread(real(attr), name, attr);
    thrd_create(name: Opaque, start: Opaque, argument: Opaque) -> c_int => c11_thread(real());
    fork() -> pid_t => forking(real());
    forkpty(master: Opaque, name: Opaque, modes: Opaque, size: Opaque) -> pid_t => forking(real());
    daemon(stays_in_folder: c_int, keeps_files: c_int) -> c_int => forking(real());
    system(command: Opaque) -> c_int => command_in_shell(real());
    popen(command: Opaque, mode: Opaque) -> *mut FILE => pipe_to_shell(real());
}

type Attribute = *const pthread_attr_t;

unsafe fn thread(hook: Hook, real: &impl Fn(Attribute) -> c_int, name: *mut pthread_t, own: Attribute) -> c_int {
    let Some(call) = hook.call() else { return real(own) };
    runner::admit(&call, true);
    // SAFETY: the attribute is null or initialised.
    let (attr, real) = (unsafe { Attr::new(own) }, |other: Option<_>| from_result(real(other.unwrap_or(own))));
    let created = tasks::thread(&call, &|| attr.demands(), || {
        let is_plain = own.is_null() && !team::is_in_force(&call);
        let pinned = if is_plain { None } else { create_pinned(&call, attr, name, &real) };
        match pinned.unwrap_or_else(|| real(None).map_err(NotMade::Other)) {
            Ok(()) => Tried::Made,
            Err(NotMade::Pin(error)) => Tried::Failed(error),
            Err(NotMade::Other(error)) => thread_refused(&call, error),
        }
    });
    to_pthread_result(hook, created)
}

type Create<'a> = &'a dyn Fn(Option<Attribute>) -> Result<(), Errno>;

#[inline(never)]
fn create_pinned(call: &Call, attr: Attr, thread: *const pthread_t, real: Create) -> Option<Result<(), NotMade>> {
    let create = &mut |mask: Option<&[u8]>| {
        mask.and_then(|mask| attr.with_mask(mask, |copy| real(Some(copy)))).unwrap_or_else(|| real(None))
    };
    // SAFETY: the program keeps it for the call, unless the new thread has already freed its own name.
    pins::create_pinned(call, &|buffer| attr.read_mask(buffer), create, &|| unsafe { memory::read(thread) })
}

/// A library such as TinyCThread has a function of this name with other results. Its `pthread_create` is hooked anyway.
fn c11_thread(hook: Hook, real: &impl Fn() -> c_int) -> c_int {
    let call = hook.call().filter(|_| loader::next_is_libcs(hook.name));
    call.map_or_else(real, |call| tasks::c11_thread(&call, &|| Attr::DEFAULT.demands(), real))
}

fn forking(hook: Hook, real: &impl Fn() -> pid_t) -> pid_t {
    let pid = hook.call().map_or_else(real, |call| starting_a_child(&call, || tasks::fork(&call, real), |&pid| pid));
    if pid == 0 {
        WORKERS.after_fork();
    }
    pid
}

fn before_shell(hook: Hook) -> Option<Call> {
    // SAFETY: both functions may allocate, and the variable is set already.
    let set: &dyn Fn(&_, &_) = &|name, value| unsafe { environment::set(name, value) };
    hook.call_to_start_a_program().inspect(|call| _ = tasks::before_shell(call, set))
}

fn command_in_shell(hook: Hook, real: &impl Fn() -> c_int) -> c_int {
    before_shell(hook).map_or_else(real, |call| tasks::system(&call, real))
}

fn pipe_to_shell(hook: Hook, real: &impl Fn() -> *mut FILE) -> *mut FILE {
    before_shell(hook).map_or_else(real, |call| tasks::popen(&call, real))
}
