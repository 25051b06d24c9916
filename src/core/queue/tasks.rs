//! Each libc call that makes a task, and how it says that the kernel refused.

use super::refusal::{Failure, Refusal, is_clone3_denied};
use super::{Creation, Demands, System, Tried, retry};
use crate::budget::arenas;
use crate::call::Call;
use crate::errno::Errno;
use crate::kernel::PerThread;
use crate::pins::hand_on::with_mask_handed_on;
use crate::pins::team;
use crate::start::{self, preload_list};
use crate::text::Text;
use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;

/// `create` gives `Tried::Refused` by [`thread_refused`].
pub fn thread(
    call: &Call<impl System>,
    demands: &dyn Fn() -> Demands,
    create: impl FnMut() -> Tried,
) -> Result<(), Errno> {
    arenas::before_thread(call);
    retry::create(call, Creation::Thread(demands), create)
}

/// `thrd_create` takes no attribute that could carry a mask, and its result does not tell a refusal from other errors.
/// glibc leaves that in `errno`, and musl has only the one.
pub fn c11_thread(call: &Call<impl System>, demands: &dyn Fn() -> Demands, real: impl Fn() -> i32) -> i32 {
    const THRD_ERROR: i32 = 2;
    const THRD_NOMEM: i32 = 3;
    let mut result = THRD_ERROR;
    let _ = thread(call, demands, || {
        result = if team::is_in_force(call) { with_mask_handed_on(call, None, &real) } else { real() };
        match (result, call.kernel.errno()) {
            (0, _) => Tried::Made,
            (THRD_NOMEM, _) | (_, Errno::ENOMEM) => thread_refused(call, Errno::EAGAIN),
            (_, error) => thread_refused(call, error),
        }
    });
    result
}

pub fn thread_refused(call: &Call<impl System>, error: Errno) -> Tried {
    Tried::Refused(Failure { error, underlying: call.kernel.errno() })
}

/// `fork`, `forkpty` and `daemon`, which give a pid, -1, or in the child 0. The child of `daemon` may fail too.
pub fn fork(call: &Call<impl System>, mut real: impl FnMut() -> i32) -> i32 {
    let (pid, mut result) = (call.outside_sandbox().ok().map(|()| call.kernel.pid()), -1);
    call.logger().before_fork();
    call.kernel.with_thread(|thread| thread.forking_from.store(pid.unwrap_or(0), Relaxed));
    let _ = retry::create(call, Creation::Fork, || {
        result = real();
        match (result, call.kernel.errno()) {
            _ if result == 0 || (result == -1 && pid.is_some_and(|parent| parent != call.kernel.pid())) => {
                call.become_child();
                Tried::Forked
            }
            (-1, error @ (Errno::EAGAIN | Errno::ENOMEM | Errno::EPERM | Errno::ENOSYS)) => Tried::refused(error),
            (-1, error) => Tried::Failed(error),
            _ => Tried::Made,
        }
    });
    call.kernel.with_thread(|thread| thread.forking_from.store(0, Relaxed));
    result
}

/// Marks the thread as inside `vfork`. False if it already is: this is such a child, or a signal handler.
pub fn enter_vfork(call: &Call<impl System>) -> bool {
    if call.kernel.is_in_vfork() || call.state.is_sandboxed() {
        return false;
    }
    call.logger().before_child();
    call.kernel.with_thread(|thread| thread.is_in_vfork.store(true, Relaxed));
    true
}

pub fn leave_vfork(thread: &PerThread) {
    thread.is_in_vfork.store(false, Relaxed);
    thread.is_child_sandboxed.store(false, Relaxed);
}

/// `posix_spawn`, which gives the child's pid or its error.
pub fn spawn(call: &Call<impl System>, mut real: impl FnMut() -> Result<i32, Errno>) -> Result<i32, Errno> {
    let mut last = Err(Errno::EAGAIN);
    let _ = retry::create(call, Creation::Spawn, || {
        last = real();
        let Err(error) = last else { return Tried::Made };
        match (error, call.kernel.errno()) {
            // glibc 2.28 negates clone's -1, and so reports every refusal as error 1, which is EPERM.
            (refusal @ (Errno::EAGAIN | Errno::ENOMEM), _)
            | (Errno::EPERM, refusal @ (Errno::EAGAIN | Errno::ENOMEM)) => Tried::refused(refusal),
            // Otherwise it may come from a spawn attribute, or from exec.
            (Errno::EPERM, _) if retry::may_wait(call) && is_clone3_denied(&call.process(), call.kernel) => {
                Tried::refused(error)
            }
            _ => Tried::Failed(error),
        }
    });
    last
}

/// Other threads reap children too, but not during each of this many tries in a row.
const TRIES_THAT_MADE_A_CHILD: usize = 8;

/// The shell gets the process's own environment, so that is where the library is left out if its loader can't find it.
#[inline(never)]
pub fn before_shell(call: &Call<impl System>, set: &dyn Fn(&CStr, &CStr)) -> Option<()> {
    call.outside_sandbox().ok()?;
    start::before_child(call);
    let mut others = Text::<1024>::new();
    call.kernel.with_environment(|environment| {
        start::is_library_gone(call, environment).then_some(())?;
        preload_list::push_others(environment, call.kernel.library_path().to_bytes(), &mut others)
    })?;
    set(c"LD_PRELOAD", others.as_c_str());
    Some(())
}

/// libc starts the shell of this and of `system` where no hook reaches, and reports a refusal as it does other failures.
pub fn popen<T>(call: &Call<impl System>, real: impl Fn() -> *mut T) -> *mut T {
    if !retry::may_wait(call) {
        return with_mask_handed_on(call, None, &real);
    }
    let mut stream = core::ptr::null_mut();
    let _ = retry::create(call, Creation::Spawn, || {
        for _ in 0..TRIES_THAT_MADE_A_CHILD {
            let work_before = call.kernel.work_of_children();
            stream = with_mask_handed_on(call, None, &real);
            match (!stream.is_null(), call.kernel.errno()) {
                (true, _) => return Tried::Made,
                // glibc 2.29 to 2.36 says this also where the child was made, and could not run the shell.
                (false, Errno::ENOMEM) if may_have_made_a_child(call, work_before) => {}
                (false, Errno::EAGAIN | Errno::ENOMEM) => return Tried::refused(Errno::EAGAIN),
                (false, error) => return Tried::Failed(error),
            }
        }
        Tried::Failed(Errno::ENOMEM)
    });
    stream
}

#[inline(never)]
fn may_have_made_a_child(call: &Call<impl System>, work_before: u64) -> bool {
    if call.kernel.reaps_unseen() {
        let failure = Failure { error: Errno::EAGAIN, underlying: Errno::EAGAIN };
        let cause = Refusal::diagnose(&call.process(), call.kernel, failure, Creation::Spawn);
        return matches!(cause, Refusal::NoLimitVisible { .. });
    }
    call.kernel.work_of_children() != work_before
}

/// A shell that could not be started is -1, or from glibc 2.29 an exit status of 127, with `errno` set.
pub fn system(call: &Call<impl System>, mut real: impl FnMut() -> i32) -> i32 {
    const NOT_FOUND: i32 = 127 << 8;
    if !retry::may_wait(call) {
        return with_mask_handed_on(call, None, &mut real);
    }
    let mut status = -1;
    let _ = retry::create(call, Creation::Command, || {
        let work_before = call.kernel.work_of_children();
        status = with_mask_handed_on(call, None, &mut real);
        // Where glibc 2.28 has `posix_spawn` do it, a refusal is EPERM.
        let is_refusal = |error| error == Errno::EAGAIN || (error == Errno::EPERM && !call.kernel.libc_uses_clone3());
        let looks_refused = matches!(status, -1 | NOT_FOUND) && is_refusal(call.kernel.errno());
        if looks_refused && !may_have_run(call, work_before) { Tried::refused(Errno::EAGAIN) } else { Tried::Made }
    });
    status
}

/// A command must never run twice, and one that exits with 127 while a signal handler spoils `errno` looks refused.
/// It takes proof to try again: that there is no such handler, or that no child has been reaped meanwhile.
#[inline(never)]
fn may_have_run(call: &Call<impl System>, work_before: u64) -> bool {
    let kernel = call.kernel;
    (kernel.work_of_children() != work_before || kernel.reaps_unseen()) && kernel.may_be_interrupted_in_system()
}
