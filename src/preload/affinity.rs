//! The CPUs that the process may use, and the masks that it reads.

use crate::budget::{self, Kept};
use crate::call::Call;
use crate::current_cpu;
use crate::startup::Startup;
use tamer_core::cpus::{Cpus, MaskBuffer, SharedCpus, keep_first};
use tamer_core::policy::pin_history::{Pin, PinHistory};
use tamer_core::policy::pins::{Situation, Told};
use tamer_sys::sched;

/// Empty until the mask is changed from outside.
static ALLOWED: SharedCpus = SharedCpus::new();
pub static HISTORY: PinHistory = PinHistory::new();

#[inline]
pub fn situation(startup: &'static Startup) -> Situation<'static, SharedCpus> {
    let (kept, start) = (Kept::now(), &startup.mask);
    let allowed = if ALLOWED.words() == 0 { start } else { &ALLOWED };
    Situation { start, allowed, told: budget::told(), budget: kept.cpus(), first_budget: kept.first_cpus() }
}

fn note_allowed(mask: &[u8]) {
    ALLOWED.store(mask);
    current_cpu::forget_answers();
}

/// Cuts a mask that the kernel has just written down to the view. `tid` is 0 for any thread known to be ours.
#[inline]
pub fn narrow(call: &Call, tid: i32, mask: &mut [u8]) {
    if !sched::is_own_thread(tid) {
        return;
    }
    let Some(cpus) = budget::ask(call) else { return };
    let (keep, count) = if ALLOWED.words() == 0 && call.startup.mask.is_stored_from(mask) {
        (cpus, call.startup.mask_cpus)
    } else {
        (how_many_to_keep(call.startup, mask), mask.count())
    };
    if keep < count {
        budget::note_told(call, Told::Mask);
        if call.startup.acts() {
            keep_first(mask, keep);
        }
    }
}

#[inline(never)]
fn how_many_to_keep(startup: &'static Startup, mask: &[u8]) -> usize {
    let report = situation(startup).report(mask, HISTORY.source_of(mask).is_some_and(Pin::stood_as_asked));
    if report.is_allowed_now {
        note_allowed(mask);
    }
    report.keep_first
}

/// A CPU in this thread's mask that is neither allowed nor pinned to shows that the cpuset has been changed.
pub fn look_at_own_mask<'a>(startup: &'static Startup, buffer: &'a mut MaskBuffer) -> Option<&'a [u8]> {
    let mask = &*sched::affinity(0, buffer)?;
    if !mask.is_within(situation(startup).allowed) && HISTORY.source_of(mask).is_none() {
        note_allowed(mask);
    }
    Some(mask)
}
