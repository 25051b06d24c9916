//! `system` and `popen`. libc starts their shell where no hook reaches, and reports a refusal as it does other failures.

use super::refusal::{Failure, Refusal};
use super::{Creation, System, Tried, retry};
use crate::call::Call;
use crate::errno::Errno;
use crate::pins::hand_on::with_mask_handed_on;
use crate::start::{self, preload_list};
use crate::text::Text;
use core::ffi::CStr;

/// Other threads reap children too, but not during each of this many tries in a row.
const TRIES_THAT_MADE_A_CHILD: usize = 8;

/// The shell gets the process's own environment, so that is where the library is left out if its loader can't find it.
#[inline(never)]
pub fn prepare(call: &Call<impl System>, set: &dyn Fn(&CStr, &CStr)) -> Option<()> {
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
        return matches!(
            Refusal::diagnose(&call.process(), call.kernel, failure, Creation::Spawn),
            Refusal::NoLimitVisible { .. }
        );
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
