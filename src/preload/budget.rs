//! The process's CPU budget: worked out at the first question, and kept.

use crate::call::Call;
use crate::{current_cpu, log};
use core::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};
use tamer_core::cpus::MAX_CPUS;
use tamer_core::log::{Kind, Tell};
use tamer_core::policy::budget::{Asker, Bound, Budget};
use tamer_core::policy::pins::Told;
use tamer_core::tell;
use tamer_sys::this_process;

/// All in one word, so that threads which race to the first question agree, with relaxed ordering and no lock.
static KEPT: AtomicU32 = AtomicU32::new(0);
static TOLD: AtomicU8 = AtomicU8::new(Told::Nothing as u8);

/// The budget (14 bits; 0 before the first question), the first budget in this line of forks (14), and two flags.
#[derive(Clone, Copy)]
pub struct Kept(u32);

impl Kept {
    const BITS: u32 = 14;
    const WHOLE_HOST: u32 = 1 << 30;
    /// From the parent: the child shares the task limit with its siblings, so it works out its own.
    const INHERITED: u32 = 1 << 31;

    pub fn now() -> Self {
        Self(KEPT.load(Relaxed))
    }

    pub fn cpus(self) -> usize {
        (self.0 % (1 << Self::BITS)) as usize
    }

    pub fn first_cpus(self) -> usize {
        Self(self.0 >> Self::BITS).cpus()
    }
}

pub fn told() -> Told {
    [Told::Nothing, Told::Mask, Told::Count].get(usize::from(TOLD.load(Relaxed))).copied().unwrap_or(Told::Count)
}

#[inline]
pub fn note_told(call: &Call, told: Told) {
    if TOLD.load(Relaxed) < told as u8 {
        TOLD.fetch_max(told as u8, Relaxed);
        if call.startup.acts() {
            current_cpu::start_translating();
        }
    }
}

pub fn after_fork() {
    if Kept::now().0 != 0 {
        KEPT.fetch_or(Kept::INHERITED, Relaxed);
    }
}

/// The budget, or `None` where libc's answer is the right one for this caller.
#[inline]
pub fn ask(call: &Call) -> Option<usize> {
    if call.sees_host() {
        log_question(call, None, "this caller gets the real machine");
        return None;
    }
    let kept = match Kept::now() {
        kept if kept.0 == 0 || kept.0 & Kept::INHERITED != 0 => work_out(call, kept)?,
        kept => kept,
    };
    let answer = Some(kept.cpus()).filter(|_| kept.0 & Kept::WHOLE_HOST == 0);
    log_question(call, answer, "the budget is the whole host");
    answer
}

/// The count to give in place of libc's.
#[inline]
pub fn count(call: &Call) -> Option<usize> {
    let cpus = ask(call)?;
    note_told(call, Told::Count);
    call.startup.acts().then_some(cpus)
}

#[inline]
fn log_question(call: &Call, answer: Option<usize>, why_not: &str) {
    #[cold]
    fn write(call: &Call, answer: Option<usize>, why_not: &str) {
        call.log(Kind::Question, format_args!("asked about CPUs"), &|to: Tell| match answer {
            Some(cpus) => tell!(to, "view", ("the budget is {cpus}"), ("")),
            None => tell!(to, "libc", ("{why_not}"), ("")),
        });
    }
    if log::is_wanted(call.startup, Kind::Question) {
        write(call, answer, why_not);
    }
}

#[cold]
#[inline(never)]
fn work_out(call: &Call, old: Kept) -> Option<Kept> {
    let (startup, parent) = (call.startup, Some(old.cpus()).filter(|&cpus| cpus > 0));
    let asker = Asker {
        mask: Some(startup.mask_cpus).filter(|&count| count > 0)?,
        settings: &startup.settings,
        launch: &startup.launch,
        parent,
        freed_tasks: 0,
    };
    let budget = Budget::work_out(&this_process(), &asker);
    let cpus = budget.cpus.min(MAX_CPUS) as u32;
    let first = parent.map_or(cpus, |_| old.first_cpus() as u32);
    let new = cpus | first << Kept::BITS | if budget.is_whole_host() { Kept::WHOLE_HOST } else { 0 };
    if let Err(theirs) = KEPT.compare_exchange(old.0, new, Relaxed, Relaxed) {
        return Some(Kept(theirs));
    }
    if parent != Some(budget.cpus) {
        current_cpu::forget_answers();
        announce(call, &budget, budget.host.unwrap_or(asker.mask));
    }
    Some(Kept(new))
}

#[inline(never)]
fn announce(call: &Call, budget: &Budget, host: usize) {
    let (kind, verb) = match budget.bound {
        _ if !call.startup.acts() && budget.cpus < host => (Kind::Observed, "would report"),
        Bound::Tasks { .. } => (Kind::Cut, "reporting"),
        _ => (Kind::Budget, "reporting"),
    };
    call.log_once(kind, None, budget.cpus as u64, &mut |say| {
        say(format_args!("{verb} {} of {host} CPUs", budget.cpus), &budget.bound)
    });
}
