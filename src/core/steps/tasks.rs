//! Each libc call that makes a task, and how it says that the kernel refused.

use super::arenas;
use super::call::Call;
use super::hand_on::with_mask_handed_on;
use super::queue::{self, Task, Tried};
use crate::errno::Errno;
use crate::kernel::{Demands, Kernel};
use crate::limits::census::TaskLimit;
use crate::policy::refusal::{Failure, is_clone3_denied};
use core::sync::atomic::Ordering::Relaxed;

/// `create` gives `Tried::Refused` by [`thread_refused`].
#[inline]
pub fn thread(
    call: &Call<impl Kernel>,
    demands: &dyn Fn() -> Demands,
    create: impl FnMut() -> Tried,
) -> Result<(), Errno> {
    arenas::before_thread(call);
    queue::create(call, Task::Thread(demands), create)
}

pub fn thread_refused(call: &Call<impl Kernel>, error: Errno) -> Tried {
    Tried::Refused(Failure { error, underlying: call.kernel.errno() })
}

/// `fork` and `forkpty`, which give a pid, 0 or -1.
pub fn fork(call: &Call<impl Kernel>, mut real: impl FnMut() -> i32) -> i32 {
    forking(call, |_| {
        let result = real();
        (result, result == 0)
    })
}

/// Only the child returns from `daemon`, and it may fail too.
pub fn daemon(call: &Call<impl Kernel>, mut real: impl FnMut() -> i32) -> i32 {
    forking(call, |parent| {
        let result = real();
        (result, result == 0 || parent.is_some_and(|parent| parent != call.kernel.pid()))
    })
}

/// `real` is given the pid, and gives its result and whether this is the child.
fn forking(call: &Call<impl Kernel>, mut real: impl FnMut(Option<u32>) -> (i32, bool)) -> i32 {
    let (pid, mut result) = (call.outside_sandbox().ok().map(|()| call.kernel.pid()), -1);
    call.journal().share_with_children();
    call.kernel.with_thread(|thread| thread.forking_from.store(pid.unwrap_or(0), Relaxed));
    let _ = queue::create(call, Task::Fork, || {
        let is_child;
        (result, is_child) = real(pid);
        match (result, call.kernel.errno()) {
            _ if is_child => {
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

/// Marks the thread as lent to a `vfork` child. False if it already is: this is such a child, or a signal handler.
pub fn lend_thread(call: &Call<impl Kernel>) -> bool {
    if call.kernel.with_thread(|thread| thread.is_lent.load(Relaxed)) || call.state.is_sandboxed() {
        return false;
    }
    call.journal().share_with_children();
    call.kernel.with_thread(|thread| thread.is_lent.store(true, Relaxed));
    true
}

pub fn take_thread_back(kernel: &impl Kernel) {
    kernel.with_thread(|thread| [&thread.is_lent, &thread.is_child_sandboxed].map(|flag| flag.store(false, Relaxed)));
}

/// `posix_spawn`, which gives its error.
pub fn spawn(call: &Call<impl Kernel>, mut real: impl FnMut() -> Result<(), Errno>) -> Result<(), Errno> {
    let mut last = Errno::EAGAIN;
    let created = queue::create(call, Task::Spawn, || {
        let Err(error) = real() else { return Tried::Made };
        last = error;
        match (error, call.kernel.errno()) {
            // glibc 2.28 negates clone's -1, and so reports every refusal as error 1, which is EPERM.
            (refusal @ (Errno::EAGAIN | Errno::ENOMEM), _)
            | (Errno::EPERM, refusal @ (Errno::EAGAIN | Errno::ENOMEM)) => Tried::refused(refusal),
            // Otherwise it may come from a spawn attribute, or from exec.
            (Errno::EPERM, _) if queue::may_wait(call) && is_clone3_denied(&call.process(), call.kernel) => {
                Tried::refused(error)
            }
            _ => Tried::Failed(error),
        }
    });
    created.map_err(|_| last)
}

/// `real` says whether it gave a stream. glibc 2.29 to 2.36 reports every failure to start the shell as `ENOMEM`.
pub fn popen(call: &Call<impl Kernel>, mut real: impl FnMut() -> bool) {
    let _ =
        queue::create(call, Task::Spawn, || match (with_mask_handed_on(call, None, &mut real), call.kernel.errno()) {
            (true, _) => Tried::Made,
            (false, Errno::EAGAIN | Errno::ENOMEM) => Tried::refused(Errno::EAGAIN),
            (false, error) => Tried::Failed(error),
        });
}

/// `system`. A shell that could not be started is -1, or from glibc 2.29 an exit status of 127, with `errno` set.
pub fn system(call: &Call<impl Kernel>, mut real: impl FnMut() -> i32) -> i32 {
    const NOT_FOUND: i32 = 127 << 8;
    if !queue::may_wait(call) {
        return with_mask_handed_on(call, None, &mut real);
    }
    let mut status = -1;
    let _ = queue::create(call, Task::Command, || {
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
/// If a child was reaped meanwhile, only other threads and a task limit can explain that away.
#[inline(never)]
fn may_have_run(call: &Call<impl Kernel>, work_before: u64) -> bool {
    let process = call.process();
    let is_limited = || TaskLimit::of_cgroup(&process).limit.is_some() || process.limited_user().is_some();
    call.kernel.work_of_children() != work_before && (process.has_one_thread() || !is_limited())
}
