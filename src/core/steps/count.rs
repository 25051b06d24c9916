//! The process's CPU budget: worked out at the first question, and kept.

use super::call::Call;
use super::pass::Pass;
use crate::cpus::SharedCpus;
use crate::kernel::Kernel;
use crate::log::{Cause, Figures, Kind, Tell, WithFigures};
use crate::policy::budget::{Asker, Bound, Budget};
use crate::policy::counts::{Counts, Rule, is_python_thread_pool};
use crate::policy::pins::Situation;
use crate::record::{Kept, Told};
use crate::tell;
use core::sync::atomic::Ordering::Relaxed;

/// The count to give in place of libc's.
#[inline]
pub fn count(call: &Call<impl Kernel>) -> Result<usize, Pass> {
    answered(call, tell_count(call))
}

#[inline]
pub(super) fn tell_count(call: &Call<impl Kernel>) -> Result<usize, Pass> {
    let cpus = if call.sees_host() { Err(Pass::SeesHost) } else { for_caller(call) }?;
    call.state.note_told(Told::Count);
    if call.state.acts() { Ok(cpus) } else { Err(Pass::Observing) }
}

#[inline]
pub(super) fn answered(call: &Call<impl Kernel>, answer: Result<usize, Pass>) -> Result<usize, Pass> {
    call.answered("CPUs", answer, |cpus, say| {
        say(format_args!("asked about CPUs"), &|to: Tell| tell!(to, "view", ("the count is {cpus}"), ("")));
    })
}

#[inline]
fn kept(call: &Call<impl Kernel>) -> Result<Kept, Pass> {
    match call.state.record.kept() {
        kept if kept.is_own() => Ok(kept),
        old => work_out(call, old, true),
    }
}

/// The budget itself, which may be below the count.
#[inline]
pub fn budget(call: &Call<impl Kernel>) -> Result<usize, Pass> {
    let kept = kept(call)?;
    unless_whole_host(kept, kept.budget())
}

/// The count for this caller.
#[inline]
pub(super) fn for_caller(call: &Call<impl Kernel>) -> Result<usize, Pass> {
    let kept = kept(call)?;
    unless_whole_host(kept, by_rule(call, kept))
}

#[inline]
fn unless_whole_host(kept: Kept, cpus: usize) -> Result<usize, Pass> {
    if kept.is_whole_host() && cpus >= kept.cpus() { Err(Pass::WholeHost) } else { Ok(cpus) }
}

#[inline]
fn by_rule(call: &Call<impl Kernel>, kept: Kept) -> usize {
    let is_open = !(kept.is_whole_host() && kept.budget() == kept.cpus());
    call.habits().count_rule().filter(|_| is_open).map_or(kept.cpus(), |rule| apply(call, rule, kept))
}

#[inline(never)]
fn apply(call: &Call<impl Kernel>, rule: Rule, kept: Kept) -> usize {
    let state = call.state;
    if state.settings.cpus == Some(1) {
        return 1;
    }
    let (mask, host) = (state.mask_cpus, state.host_cpus.load(Relaxed).into());
    let has = Counts { budget: kept.budget(), usual: kept.cpus(), mask, host };
    let is_thread_pool = || call.code().is_some_and(|code| is_python_thread_pool(&code));
    let range = call.kernel.with_environment(|environment| rule.range(has, environment, is_thread_pool));
    range.within(|| room_for_a_pool(call))
}

/// It is kept, so that a caller gets one answer.
#[inline(never)]
fn room_for_a_pool(call: &Call<impl Kernel>) -> usize {
    let (state, room) = (call.state, &call.state.room_for_a_pool);
    if room.load(Relaxed) == 0 && !state.is_sandboxed() {
        let found = Asker::new(state.mask_cpus, &state.settings, &state.launch).room_for_a_pool(&call.process());
        let _ = room.compare_exchange(0, found.clamp(1, u16::MAX.into()) as u16, Relaxed, Relaxed);
    }
    room.load(Relaxed).into()
}

/// The process's CPUs, with the view that this caller gets.
pub(super) fn situation<'a>(call: &Call<'a, impl Kernel>) -> Situation<'a, SharedCpus> {
    let kept = call.state.record.kept();
    Situation { budget: if kept.cpus() == 0 { 0 } else { by_rule(call, kept) }, ..call.state.situation() }
}

/// For a process that may not be able to read its limits later.
pub(super) fn work_out_early(call: &Call<impl Kernel>) {
    let old = call.state.record.kept();
    if !old.is_own() && !call.program_sees_host() {
        let _ = work_out(call, old, old.is_asked());
    }
}

#[cold]
#[inline(never)]
fn work_out(call: &Call<impl Kernel>, old: Kept, is_asked: bool) -> Result<Kept, Pass> {
    let (state, parent) = (call.state, Some(old.cpus()).filter(|&cpus| cpus > 0));
    if state.is_sandboxed() {
        return parent.map(|_| old).ok_or(Pass::Sandboxed);
    }
    let mask = Some(state.mask_cpus).filter(|&count| count > 0).ok_or(Pass::NoMask)?;
    let mut budget = Budget::UNBOUNDED;
    budget.fit(&call.process(), &Asker { parent, ..Asker::new(mask, &state.settings, &state.launch) });
    let new = old.with(budget.count, budget.is_whole_host() || budget.host == Some(budget.count), is_asked);
    let new = new.with_budget(budget.cpus);
    state.host_cpus.store(budget.host.unwrap_or(mask) as u16, Relaxed);
    if let Err(theirs) = state.record.keep(old, new) {
        return Ok(theirs);
    }
    if parent != Some(budget.count) {
        state.forget_answers();
        announce(call, &budget, budget.host.unwrap_or(mask), is_asked);
    }
    Ok(new)
}

#[inline(never)]
fn announce(call: &Call<impl Kernel>, budget: &Budget, host: usize, is_asked: bool) {
    let (kind, verb) = match budget.bound {
        _ if !is_asked => (Kind::Budget, "ready to report"),
        _ if !call.state.acts() && budget.cpus < host => (Kind::Observed, "would report"),
        Bound::Tasks { .. } => (Kind::Cut, "reporting"),
        _ => (Kind::Budget, "reporting"),
    };
    call.log_once(kind, None, budget.count as u64, &mut |say| {
        let (cpus, host_cpus) = (is_asked.then_some(budget.count as u32), Some(host as u32));
        let cause = WithFigures(budget, Figures { cpus, host_cpus, ..budget.figures() });
        let spinning = if budget.cpus < budget.count { " (1 to BLAS and OpenMP)" } else { "" };
        say(format_args!("{verb} {} of {host} CPUs{spinning}", budget.count), &cause)
    });
}
