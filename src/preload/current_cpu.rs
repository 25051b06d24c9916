//! What `sched_getcpu` and `getcpu` say. They are called often, so each thread keeps its last answer.

use crate::affinity::{self, HISTORY};
use crate::startup;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use tamer_core::cpus::KernelCpu;
use tamer_core::policy::pin_history::{Pin, ThreadKey};
use tamer_sys::{sched, thread_local};

/// 0 while every answer is the kernel's. After that it is odd, and changes whenever a kept answer may be wrong. It is
/// written with release after the change, and read with acquire, so an answer is never kept under a newer epoch.
static EPOCH: AtomicU32 = AtomicU32::new(0);
static STAYS_REAL: AtomicBool = AtomicBool::new(false);

pub fn start_translating() {
    EPOCH.fetch_or(1, Ordering::Release);
    forget_answers();
}

pub fn forget_answers() {
    if EPOCH.load(Ordering::Relaxed) != 0 {
        EPOCH.fetch_add(2, Ordering::Release);
    }
}

/// A library is loaded that looks the number up in the real topology.
pub fn keep_real() {
    STAYS_REAL.store(true, Ordering::Relaxed);
    forget_answers();
}

#[inline]
pub fn translate(cpu: u32) -> u32 {
    let epoch = EPOCH.load(Ordering::Acquire);
    if epoch == 0 {
        return cpu;
    }
    thread_local::with_words(|[last_answer, last_pin]| {
        let (question, last) = (u64::from(epoch) << 16 | u64::from(cpu as u16), last_answer.load(Ordering::Relaxed));
        if last >> 16 == question {
            return u32::from(last as u16);
        }
        let answer = work_out(cpu, last_pin);
        last_answer.store(question << 16 | u64::from(answer as u16), Ordering::Relaxed);
        answer
    })
}

#[cold]
#[inline(never)]
fn work_out(cpu: u32, last_pin: &AtomicU64) -> u32 {
    let Some(startup) = startup::get().filter(|_| !STAYS_REAL.load(Ordering::Relaxed)) else { return cpu };
    let pinned_to = if HISTORY.is_empty() { None } else { own_pin(last_pin).and_then(Pin::number) };
    pinned_to.unwrap_or_else(|| affinity::situation(startup).number_of(KernelCpu(cpu as usize))).0 as u32
}

#[inline(never)]
fn own_pin(last_pin: &AtomicU64) -> Option<Pin> {
    let names = [sched::pthread_self(), sched::tid().into()].map(ThreadKey::of);
    let known = Some(Pin(last_pin.load(Ordering::Relaxed))).filter(|pin| pin.0 != 0);
    let pin = HISTORY.pin_of(names, sched::affinity(0, &mut [0; _])?, known);
    last_pin.store(pin.map_or(0, |pin| pin.0), Ordering::Relaxed);
    pin
}
