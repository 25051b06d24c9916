//! What the program reads back: its masks, and the CPU that it is on.

use super::history::{Pin, key_of};
use super::reading::Situation;
use super::{System, binding, team};
use crate::budget::count;
use crate::call::callers::CallerFlag;
use crate::call::{Call, Pass};
use crate::cpus::{Cpus, KernelCpu, MaskBuffer, insert, keep_first};
use crate::kernel::Kernel;
use crate::proc::openmp;
use crate::state::State;
use crate::status::Reported;
use core::sync::atomic::{AtomicU64, Ordering::Acquire, Ordering::Relaxed};

/// Cuts a mask that the kernel has just written down to the view. `tid` is 0 for any thread known to be ours.
pub fn narrow(call: &Call<impl System>, tid: i32, mask: &mut [u8]) {
    let _ = count::answered(call, try_to_narrow(call, tid, mask));
}

fn try_to_narrow(call: &Call<impl System>, tid: i32, mask: &mut [u8]) -> Result<usize, Pass> {
    let state = call.state;
    is_ours(call, tid)?;
    if state.launch.threads as usize > state.mask_cpus {
        binding::explain(call);
    }
    if team::is_in_force(call) {
        team::look_past(call, tid, mask);
    }
    if call.sees_host() {
        return narrow_to_named(call, mask);
    }
    let cpus = count::for_caller(call)?;
    let (keep, count) = if state.has_start_mask_still() && state.mask.is_stored_from(mask) {
        (cpus, state.mask_cpus)
    } else {
        (how_many_to_keep(state, cpus, mask), mask.count())
    };
    if keep < count {
        state.note_reported(Reported::Mask);
        if !state.acts() {
            return Err(Pass::Observing);
        }
        keep_first(mask, keep);
    }
    Ok(cpus)
}

/// Another process's mask is never changed.
#[inline]
pub(crate) fn is_ours(call: &Call<impl System>, tid: i32) -> Result<(), Pass> {
    if tid != 0 {
        call.outside_sandbox()?;
        call.kernel.is_own_thread(tid).then_some(()).ok_or(Pass::OtherProcess)?;
    }
    Ok(())
}

#[inline(never)]
fn how_many_to_keep(state: &State, budget: usize, mask: &[u8]) -> usize {
    let (keep, is_allowed_now) =
        Situation { budget, ..Situation::of(state) }.report(mask, state.history.source_of(mask));
    if is_allowed_now {
        state.note_allowed(mask);
    }
    keep
}

/// An OpenMP runtime gets the CPUs that the user has named, and others up to the budget. Its pins stand as asked.
#[inline(never)]
fn narrow_to_named(call: &Call<impl System>, mask: &mut [u8]) -> Result<usize, Pass> {
    #[inline(never)]
    fn keep(call: &Call<impl System>, mask: &mut [u8], budget: usize) {
        let mut kept: MaskBuffer = [0; _];
        let mut keep_named = |cpu| _ = mask.has(cpu).then(|| insert(&mut kept, cpu));
        call.kernel.with_environment(|environment| openmp::for_each_named(environment, &mut keep_named));
        for cpu in mask.cpus() {
            if kept.count() < budget {
                insert(&mut kept, cpu);
            }
        }
        mask.iter_mut().zip(kept).for_each(|(byte, kept)| *byte = kept);
    }
    (call.caller_has(CallerFlag::PlacesThreads) && !call.program_sees_host()).then_some(()).ok_or(Pass::SeesHost)?;
    // A program that was freed from a runtime's pin has no more threads than places.
    let is_freed = count::freed_copies(call) > 0;
    let cpus = if is_freed { count::for_pools(call).ok_or(Pass::NoMask) } else { count::budget(call) }?;
    call.state.acts().then(|| keep(call, mask, cpus)).ok_or(Pass::Observing)?;
    if is_freed {
        keep_first(mask, cpus);
    }
    Ok(cpus)
}

/// This thread's mask, which may show that the cpuset has been changed.
pub(crate) fn look_at_own<'a>(call: &Call<impl System>, buffer: &'a mut MaskBuffer) -> Option<&'a [u8]> {
    let (state, mask) = (call.state, &*call.own_mask(buffer)?);
    if Situation::of(state).is_from_outside(mask, state.history.source_of(mask)) {
        state.note_allowed(mask);
    }
    Some(mask)
}

/// What `sched_getcpu` and `getcpu` say. They are called often, so each thread keeps its last answer. They never read a
/// limit, and need not know their caller.
pub fn translate(state: &State, kernel: &impl Kernel, cpu: u32) -> u32 {
    let epoch = state.common.epoch.load(Acquire);
    if epoch == 0 {
        return cpu;
    }
    kernel.with_thread(|thread| {
        let (question, last) = (u64::from(epoch) << 16 | u64::from(cpu as u16), thread.last_answer.load(Relaxed));
        if last >> 16 == question {
            return u32::from(last as u16);
        }
        let answer = work_out(state, kernel, cpu, &thread.last_pin);
        thread.last_answer.store(question << 16 | u64::from(answer as u16), Relaxed);
        answer
    })
}

#[cold]
#[inline(never)]
fn work_out(state: &State, kernel: &impl Kernel, cpu: u32, last_pin: &AtomicU64) -> u32 {
    if state.common.cpu_stays_real.load(Relaxed) {
        return cpu;
    }
    let may_be_pinned = state.has_pins() && !state.is_sandboxed();
    let pinned_to = may_be_pinned.then(|| own_pin(state, kernel, last_pin)?.number()).flatten();
    pinned_to.unwrap_or_else(|| Situation::of(state).number_of(KernelCpu(cpu as usize))).0 as u32
}

#[inline(never)]
fn own_pin(state: &State, kernel: &impl Kernel, last_pin: &AtomicU64) -> Option<Pin> {
    let names = [kernel.pthread_self(), kernel.tid().into()].map(key_of);
    let known = Some(last_pin.load(Relaxed)).filter(|&bits| bits != 0).map(Pin::from);
    let pin = state.history.pin_of(names, kernel.affinity(&mut [0; _])?, known);
    last_pin.store(pin.map_or(0, Pin::into_bits), Relaxed);
    pin
}
