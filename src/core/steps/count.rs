//! The process's CPU budget: worked out when the program first asks about CPUs, and cached.

use super::call::Call;
use super::pass::Pass;
use super::tools;
use crate::cpus::SharedCpus;
use crate::explain;
use crate::kernel::Kernel;
use crate::log::{Cause, Explainer, Figures, Kind, WithFigures};
use crate::policy::budget::{Asker, Bound, Budget};
use crate::policy::callers::CallerFlag;
use crate::policy::counts::{Counts, Range, Rule, is_python_thread_pool};
use crate::policy::pins::Situation;
use crate::policy::runtime_pin::{self, binding_variable};
use crate::policy::supply::{Supply, has_quota_within};
use crate::status::{CachedCount, Reported};
use core::sync::atomic::Ordering::Relaxed;

/// The count to give in place of libc's.
#[inline]
pub fn count(call: &Call<impl Kernel>) -> Result<usize, Pass> {
    answered(call, report_count(call))
}

#[inline]
pub(super) fn report_count(call: &Call<impl Kernel>) -> Result<usize, Pass> {
    let cpus = if call.sees_host() { Err(Pass::SeesHost) } else { for_caller(call) }?;
    call.state.note_reported(Reported::Count);
    if call.state.acts() { Ok(cpus) } else { Err(Pass::Observing) }
}

#[inline]
pub(super) fn answered(call: &Call<impl Kernel>, answer: Result<usize, Pass>) -> Result<usize, Pass> {
    call.answered("CPUs", answer, |cpus, say| {
        say(format_args!("asked about CPUs"), &|to: Explainer| explain!(to, "view", ("the count is {cpus}"), ("")));
    })
}

#[inline]
fn cached(call: &Call<impl Kernel>) -> Result<CachedCount, Pass> {
    match call.state.status.cached() {
        cached if cached.is_own() => Ok(cached),
        old => work_out(call, old, true),
    }
}

/// The budget itself, which may be below the count.
#[inline]
pub fn budget(call: &Call<impl Kernel>) -> Result<usize, Pass> {
    let cached = cached(call)?;
    unless_whole_host(cached, cached.budget())
}

/// The size that a pool that spins starts with.
pub(crate) fn for_pools(call: &Call<impl Kernel>) -> Option<usize> {
    Some(cached(call).ok()?.budget().min(cpus_of_rank(call)))
}

/// Whether any limit binds. A quota as large as the host does, for processes that share it, and so does a runtime's pin.
pub(crate) fn is_limited(call: &Call<impl Kernel>) -> bool {
    match budget(call) {
        Err(Pass::WholeHost) => {
            call.state.runtime_pin.is_a_limit() || has_quota_within(&call.process(), call.state.mask_cpus)
        }
        budget => budget.is_ok(),
    }
}

pub(crate) fn supply(call: &Call<impl Kernel>) -> Supply {
    Supply::of(&call.process(), &Asker::new(call.state.mask_cpus, &call.state.settings, &call.state.launch))
}

#[inline]
fn is_among_ranks(call: &Call<impl Kernel>) -> bool {
    call.state.launch.local_ranks > Some(1) && call.state.settings.share_pools
}

/// It is kept, so that a caller gets one answer.
#[inline(never)]
fn cpus_of_rank(call: &Call<impl Kernel>) -> usize {
    let kept = &call.state.cpus_of_rank;
    if kept.load(Relaxed) == 0 {
        let is_shared = is_among_ranks(call) && !call.state.is_sandboxed() && is_limited(call);
        let found = match freed_copies(call) {
            0 if is_shared => supply(call).of_a_rank(),
            0 => usize::MAX,
            copies => (supply(call).of_a_rank() / copies)
                .min(call.kernel.with_environment(runtime_pin::places).unwrap_or(usize::MAX)),
        };
        let _ = kept.compare_exchange(0, found.clamp(1, u16::MAX.into()) as u16, Relaxed, Relaxed);
    }
    kept.load(Relaxed).into()
}

/// How many copies of the program, this among them, were freed from a runtime's pin, and will load a runtime that binds.
#[inline(never)]
pub(super) fn freed_copies(call: &Call<impl Kernel>) -> usize {
    let (state, kept) = (call.state, &call.state.runtime_pin.copies);
    if kept.load(Relaxed) == 0 {
        let may_be = state.settings.move_pins
            && !state.is_sandboxed()
            && call.kernel.with_environment(binding_variable).is_some();
        let found = if may_be { runtime_pin::freed_copies(&call.process(), state.mask_cpus) } else { 0 };
        let _ = kept.compare_exchange(0, (found as u16).saturating_add(1), Relaxed, Relaxed);
    }
    usize::from(kept.load(Relaxed)).saturating_sub(1)
}

/// The count for this caller.
#[inline]
pub(super) fn for_caller(call: &Call<impl Kernel>) -> Result<usize, Pass> {
    let cached = cached(call)?;
    tools::fit(call, cached.cpus());
    unless_whole_host(cached, by_rule(call, cached))
}

#[inline]
fn unless_whole_host(cached: CachedCount, cpus: usize) -> Result<usize, Pass> {
    if cached.is_whole_host() && cpus >= cached.cpus() { Err(Pass::WholeHost) } else { Ok(cpus) }
}

#[inline]
fn by_rule(call: &Call<impl Kernel>, cached: CachedCount) -> usize {
    let cached =
        tools::most(call).filter(|&most| most < cached.cpus()).map_or(cached, |most| cached.with(most, false, true));
    let is_open = !(cached.is_whole_host() && cached.budget() == cached.cpus()) || is_among_ranks(call);
    let is_open = |rule: &Rule| is_open || (matches!(rule, Rule::Spins(_)) && freed_copies(call) > 0);
    match call.caller_flags().count_rule().filter(is_open).map_or(cached.cpus(), |rule| apply(call, rule, cached)) {
        1 if call.state.mask_cpus == 1 && call.state.launch.is_launched() => in_a_job_of_one_cpu(call),
        cpus => cpus,
    }
}

/// Most batch jobs have one CPU, and `detectCores() - 1` is how R is taught. The mask stays true.
#[inline(never)]
fn in_a_job_of_one_cpu(call: &Call<impl Kernel>) -> usize {
    let (state, flags) = (call.state, call.caller_flags());
    let counts = (flags.is_interpreter() || flags.has(CallerFlag::CountsForScripts)) && state.settings.cpus != Some(1);
    Range { least: 1, wanted: if counts { state.host_cpus.load(Relaxed).min(2).into() } else { 1 } }
        .within(|| room_for_a_pool(call))
}

#[inline(never)]
fn apply(call: &Call<impl Kernel>, rule: Rule, cached: CachedCount) -> usize {
    let state = call.state;
    if state.settings.cpus == Some(1) {
        return 1;
    }
    let (mask, host) = (state.mask_cpus, state.host_cpus.load(Relaxed).into());
    let rank = if matches!(rule, Rule::Spins(_)) { cpus_of_rank(call) } else { usize::MAX };
    let is_freed = state.runtime_pin.copies.load(Relaxed) > 1;
    let has = Counts { budget: cached.budget(), usual: cached.cpus(), rank, is_freed, mask, host };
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
    let cached = call.state.status.cached();
    Situation { budget: if cached.cpus() == 0 { 0 } else { by_rule(call, cached) }, ..call.state.situation() }
}

/// For a process that may not be able to read its limits later.
pub(super) fn work_out_early(call: &Call<impl Kernel>) {
    let old = call.state.status.cached();
    if !old.is_own() && !call.program_sees_host() {
        let _ = work_out(call, old, old.is_asked());
    }
}

#[cold]
#[inline(never)]
fn work_out(call: &Call<impl Kernel>, old: CachedCount, is_asked: bool) -> Result<CachedCount, Pass> {
    let (state, parent) = (call.state, Some(old.cpus()).filter(|&cpus| cpus > 0));
    if state.is_sandboxed() {
        return parent.map(|_| old).ok_or(Pass::Sandboxed);
    }
    let mask = Some(state.mask_cpus).filter(|&count| count > 0).ok_or(Pass::NoMask)?;
    let mut budget = Budget::UNBOUNDED;
    let asker = Asker { parent, ..Asker::new(mask, &state.settings, &state.launch) };
    budget.fit(&call.process(), &asker.for_program(&call.process(), state.program()));
    let new = old.with(budget.count, budget.is_whole_host() || budget.host == Some(budget.count), is_asked);
    let new = new.with_budget(budget.cpus);
    state.host_cpus.store(budget.host.unwrap_or(mask) as u16, Relaxed);
    if let Err(theirs) = state.status.cache(old, new) {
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
