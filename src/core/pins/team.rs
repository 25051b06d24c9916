//! The pin that an OpenMP runtime, or OpenBLAS, gives the thread that starts it.
//!
//! It is meant for the runtime's own team. All else that the thread starts gets the mask from before it, and never more.

use super::System;
use crate::budget::count;
use crate::call::Call;
use crate::call::callers::{CallerFlag, Rule};
use crate::cpus::Cpus;
use crate::errno::Errno;
use crate::kernel::{Code, Kernel};
use crate::log::Kind;
use crate::state::State;
use bytemuck::Zeroable;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

/// Makes the program's call, with another mask if given one.
pub type Apply<'a> = &'a mut dyn FnMut(Option<&[u8]>) -> Result<(), Errno>;

fn is_on(call: &Call<impl System>) -> bool {
    call.state.settings.move_pins && !call.state.is_sandboxed() && !call.program_sees_host()
}

/// Has `pin` make a pin, unless it is one that is dropped. `key` is the thread's id, or its `pthread_t`.
pub fn around_pin(call: &Call<impl System>, key: u64, request: &[u8], apply: Apply, pin: &mut dyn FnMut(Apply)) {
    let (Call { state, kernel, .. }, flags) = (call, call.caller_flags());
    // `openblas_setaffinity` is the program's own pin, and takes another call.
    let is_runtime =
        flags.has(CallerFlag::IsOpenMp) || (flags.has(CallerFlag::Binds) && call.name == "sched_setaffinity");
    if is_runtime && is_on(call) && (key == kernel.pthread_self() || key == u64::from(kernel.tid())) {
        if is_dropped(call, kernel.tid() == kernel.pid()) && visit(call, request, apply).is_some() {
            return;
        } else if flags.has(CallerFlag::Binds) && begin(call).is_some() {
            state.runtime_pin.has_blas_pinned.fetch_or(!flags.has(CallerFlag::IsOpenMp), Relaxed);
            pin(apply);
            return after_pin(call);
        }
    }
    // MKL and hwloc go to each CPU in turn, and then back.
    let comes_back =
        flags.sees_host() || (matches!(flags.count_rule(), Some(Rule::Spins(_))) && !flags.has(CallerFlag::Binds));
    if state.runtime_pin.is_for(key) && !comes_back {
        state.runtime_pin.forget();
    }
    pin(apply);
}

#[inline(never)]
fn after_pin(call: &Call<impl System>) {
    end(call);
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
pub fn is_in_force(call: &Call<impl System>) -> bool {
    call.state.runtime_pin.is_in_force.load(Relaxed)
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
    undo(call.state, call.kernel.pthread_self(), mask)
}

/// An interpreter, or a pool that is loaded later, counts by the earlier mask. Other code is checking its binding.
#[inline(never)]
pub(crate) fn look_past(call: &Call<impl System>, tid: i32, mask: &mut [u8]) {
    let (state, flags) = (call.state, call.caller_flags());
    let counts = flags.is_interpreter()
        || flags.has(CallerFlag::CountsPastPin)
        || (flags.has(CallerFlag::Binds) && !is_the_runtime(call));
    let key = if tid == 0 { call.kernel.pthread_self() } else { tid as u64 };
    if counts && !flags.has(CallerFlag::SeesHost) {
        undo(state, key, mask);
    }
}

/// From 16 until a fix in 18, LLVM's runtime binds each forked child, unasked. These functions came in 16 and 19.
pub fn pins_forked_children(defines: impl Fn(&str) -> bool) -> bool {
    defines("__kmpc_omp_taskwait_deps_51") && !defines("__kmpc_dispatch_deinit")
}

/// Only the pinned thread reads and writes the masks, so relaxed ordering is enough.
#[derive(Zeroable)]
pub struct RuntimePin {
    /// That thread is now on fewer CPUs than it had.
    is_in_force: AtomicBool,
    /// The process was forked from such a thread.
    is_freed: AtomicBool,
    has_blas_pinned: AtomicBool,
    pub(super) has_judged_binding: AtomicBool,
    /// Its id and its `pthread_t`, and a fingerprint of the mask that they last gave it.
    tid: AtomicU32,
    thread: AtomicU64,
    print: AtomicU64,
}

impl RuntimePin {
    pub fn has_bound_the_job(&self) -> bool {
        self.is_in_force.load(Relaxed) || self.is_freed.load(Relaxed)
    }

    /// `key` is a thread id or a `pthread_t`.
    fn is_for(&self, key: u64) -> bool {
        key == self.thread.load(Relaxed) || key == u64::from(self.tid.load(Relaxed))
    }

    /// The program has pinned the thread itself, and that passes on.
    fn forget(&self) {
        self.is_in_force.store(false, Relaxed);
        self.print.store(0, Relaxed);
    }
}

/// A runtime is about to pin the calling thread. `None` for a thread of its team, which pins itself too.
#[inline(never)]
fn begin(call: &Call<impl System>) -> Option<()> {
    let (kernel, pin, mut buffer) = (call.kernel, &call.state.runtime_pin, [0; _]);
    let (thread, tid) = (kernel.pthread_self(), kernel.tid());
    let is_known = pin.thread.load(Relaxed) == thread;
    let mask =
        (is_known || pin.thread.load(Relaxed) == 0 || tid == kernel.pid()).then(|| kernel.affinity(&mut buffer))??;
    if !is_known || mask.fingerprint() != pin.print.load(Relaxed) {
        pin.forget();
        call.state.before_pin.store(mask);
    }
    pin.thread.store(thread, Relaxed);
    pin.tid.store(tid, Relaxed);
    Some(())
}

#[inline(never)]
fn end(Call { state, kernel, .. }: &Call<impl System>) {
    if let Some(mask) = kernel.affinity(&mut [0; _]) {
        state.runtime_pin.print.store(mask.fingerprint(), Relaxed);
        state.runtime_pin.is_in_force.store(mask.count() < state.before_pin.count(), Relaxed);
    }
}

/// Turns the pinned thread's `mask` into the earlier one, unless someone else has changed it since.
fn undo(state: &State, thread: u64, mask: &mut [u8]) -> bool {
    let pin = &state.runtime_pin;
    let is_in_force = state.acts() && pin.is_in_force.load(Relaxed) && pin.is_for(thread);
    let is_the_pin = is_in_force && mask.fingerprint() == pin.print.load(Relaxed);
    if is_the_pin {
        let bytes = (0..).flat_map(|index| state.before_pin.word(index).to_le_bytes());
        mask.iter_mut().zip(bytes).for_each(|(byte, earlier)| *byte = earlier);
    }
    is_the_pin
}

/// A forked child gets the earlier mask.
#[inline(never)]
pub fn after_fork(state: &State, kernel: &impl Kernel) {
    if state.runtime_pin.is_in_force.load(Relaxed) && state.acts() {
        let widen = |mask: &mut [u8]| undo(state, kernel.pthread_self(), mask) && kernel.set_affinity(mask).is_ok();
        state.runtime_pin.is_freed.fetch_or(kernel.affinity(&mut [0; _]).is_some_and(widen), Relaxed);
        state.runtime_pin.forget();
    }
}
