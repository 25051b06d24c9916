//! Keeps [a runtime's pin](super::runtime_pin) to its own team.

use super::System;
use super::runtime_pin::pins_forked_children;
use crate::budget::count;
use crate::call::Call;
use crate::call::callers::{CallerFlag, Rule};
use crate::cpus::Cpus;
use crate::errno::Errno;
use crate::kernel::Code;
use crate::log::Kind;
use core::sync::atomic::Ordering::Relaxed;

/// Makes the program's call, with another mask if given one.
pub type Apply<'a> = &'a mut dyn FnMut(Option<&[u8]>) -> Result<(), Errno>;

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Stands,
    /// [`after_pin`] must follow.
    IsKeptToTheTeam,
    IsDropped,
}

fn is_on(call: &Call<impl System>) -> bool {
    call.state.settings.move_pins && !call.state.is_sandboxed() && !call.program_sees_host()
}

/// `key` is the thread's id, or its `pthread_t`.
#[inline(never)]
pub fn before_pin(call: &Call<impl System>, key: u64, request: &[u8], apply: Apply) -> Fate {
    let (Call { state, kernel, .. }, flags) = (call, call.caller_flags());
    // `openblas_setaffinity` is the program's own pin, and takes another call.
    let is_runtime =
        flags.has(CallerFlag::IsOpenMp) || (flags.has(CallerFlag::Binds) && call.name == "sched_setaffinity");
    if is_runtime && is_on(call) && (key == kernel.pthread_self() || key == u64::from(kernel.tid())) {
        if is_dropped(call, kernel.tid() == kernel.pid()) && visit(call, request, apply).is_some() {
            return Fate::IsDropped;
        } else if flags.has(CallerFlag::Binds) && state.runtime_pin.begin(*kernel, &state.before_pin) {
            state.runtime_pin.has_blas_pinned.fetch_or(!flags.has(CallerFlag::IsOpenMp), Relaxed);
            return Fate::IsKeptToTheTeam;
        }
    }
    // MKL and hwloc go to each CPU in turn, and then back.
    let comes_back =
        flags.sees_host() || (matches!(flags.count_rule(), Some(Rule::Spins(_))) && !flags.has(CallerFlag::Binds));
    if state.runtime_pin.is_for(key) && !comes_back {
        state.runtime_pin.forget();
    }
    Fate::Stands
}

#[inline(never)]
pub fn after_pin(call: &Call<impl System>) {
    call.state.runtime_pin.end(call.kernel, &call.state.before_pin);
    if is_in_force(call) {
        let cause = cause!("runtime_pin", ("they would all share its CPU"), ("TAMER_PINS=off lets them inherit it."));
        let what = format_args!("this pin from later threads and programs");
        call.announce(Kind::Fitted, 0, ["keeps", "would keep"], what, cause);
    }
}

/// Each worker's runtime would bind it to the same first places as the others, and so undo the cure.
fn is_dropped(call: &Call<impl System>, is_main_thread: bool) -> bool {
    let pin = &call.state.runtime_pin;
    if !call.state.acts() {
        false
    } else if call.caller_has(CallerFlag::Binds) {
        (pin.is_freed.load(Relaxed) && is_main_thread) || count::freed_copies(call) > 1
    } else {
        call.state.common.is_forked_child.load(Relaxed)
            && call.code().is_some_and(|code| pins_forked_children(|name| code.defines(name)))
    }
}

/// The thread goes there and is let go at once, since a runtime also pins in order to run `cpuid` on each CPU.
#[inline(never)]
fn visit(call: &Call<impl System>, request: &[u8], apply: Apply) -> Option<()> {
    let (view, mut buffer) = (count::of_view(call), [0; _]);
    let own = call.own_mask(&mut buffer).filter(|own| request.count() < own.count() && request.count() != view)?;
    apply(None).ok()?;
    call.kernel.set_affinity(own).ok()
}

/// Whether [`create`] may have work where the attribute has no mask.
#[inline]
pub fn is_in_force(call: &Call<impl System>) -> bool {
    call.state.runtime_pin.is_in_force()
}

/// Makes a thread with another mask than it would get. `None` if it is still to be made.
#[inline(never)]
pub fn create(call: &Call<impl System>, has_own_mask: bool, create: Apply) -> Option<Result<(), Errno>> {
    #[inline(never)]
    fn with_mask<K: System>(call: &Call<K>, has_own_mask: bool, create: Apply) -> Option<Result<(), Errno>> {
        let mut buffer = [0; _];
        let mask = call.own_mask(&mut buffer)?;
        (has_own_mask || undo_own(call, mask)).then_some(())?;
        Some(create(Some(mask))).filter(|&result| result != Err(Errno::EINVAL))
    }
    let is_changed = match has_own_mask {
        true => call.caller_has(CallerFlag::IsOpenMp) && is_on(call) && is_dropped(call, false),
        false => is_in_force(call) && !is_the_runtime(call),
    };
    is_changed.then(|| with_mask(call, has_own_mask, create))?
}

/// An OpenMP runtime that is loaded later keeps its one thread: with more, libgomp would hang in a forked worker.
fn is_the_runtime(call: &Call<impl System>) -> bool {
    call.caller_has(CallerFlag::Binds)
        && (call.caller_has(CallerFlag::IsOpenMp) || call.state.runtime_pin.has_blas_pinned.load(Relaxed))
}

/// Turns this thread's mask into what it passes on, and says whether that is another.
pub(crate) fn undo_own(call: &Call<impl System>, mask: &mut [u8]) -> bool {
    let state = call.state;
    state.acts() && state.runtime_pin.undo_own(call.kernel, mask, &state.before_pin)
}

/// An interpreter, or a pool that is loaded later, counts by the earlier mask. Other code is checking its binding.
#[inline(never)]
pub(crate) fn look_past(call: &Call<impl System>, tid: i32, mask: &mut [u8]) {
    let (state, flags) = (call.state, call.caller_flags());
    let counts = flags.is_interpreter()
        || flags.has(CallerFlag::CountsPastPin)
        || (flags.has(CallerFlag::Binds) && !is_the_runtime(call));
    let key = if tid == 0 { call.kernel.pthread_self() } else { tid as u64 };
    if counts && state.acts() && !flags.has(CallerFlag::SeesHost) && state.runtime_pin.is_for(key) {
        state.runtime_pin.undo(mask, &state.before_pin);
    }
}
