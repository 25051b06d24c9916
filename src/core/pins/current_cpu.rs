//! What `sched_getcpu` and `getcpu` say. They are called often, so each thread keeps its last answer. They never read a
//! limit, and need not know their caller.

use super::history::{Pin, key_of};
use super::reading::Situation;
use crate::cpus::KernelCpu;
use crate::kernel::Kernel;
use crate::state::State;
use core::sync::atomic::{AtomicU64, Ordering::Acquire, Ordering::Relaxed};

#[inline]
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
    let may_be_pinned = !state.history.is_empty() && !state.is_sandboxed();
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
