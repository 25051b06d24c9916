//! The process's CPU budget: worked out when the program first asks about CPUs, and cached.
//!
//! The usual count is the budget, but 2 where a quota, a request or a scheduler gives 1. A [`Rule`] gives some callers
//! another. None gets less than the budget, or a rank's part of that, nor more than it would without tamer.

use super::fit::{Asker, Bound, Budget};
use super::supply::Supply;
use super::{sharing, tools};
use crate::call::callers::{CallerFlag, Rule};
use crate::call::{Call, Pass};
use crate::cpus::Cpus;
use crate::kernel::Code;
use crate::log::{Cause, Figures, Kind, System, WithFigures};
use crate::proc::openmp::{self, BINDING_VARIABLES, OPENMP_VARIABLES, binding_variable, users_size};
use crate::proc::{cgroup, host};
use crate::state::State;
use crate::status::{CachedCount, Reported};
use crate::text::is_among;

/// `ThreadPoolExecutor` has four threads more than the count, and at most 32.
const FULL_PYTHON_POOL: usize = 28;

/// The count to give in place of libc's.
#[inline]
pub fn count(call: &Call<impl System>) -> Result<usize, Pass> {
    answered(call, report_count(call))
}

#[inline]
pub(crate) fn report_count(call: &Call<impl System>) -> Result<usize, Pass> {
    let cpus = if call.sees_host() { Err(Pass::SeesHost) } else { for_caller(call) }?;
    call.state.note_reported(Reported::Count);
    if call.state.acts() { Ok(cpus) } else { Err(Pass::Observing) }
}

#[inline]
pub(crate) fn answered(call: &Call<impl System>, answer: Result<usize, Pass>) -> Result<usize, Pass> {
    call.answered("CPUs", answer, |cpus, say| {
        say(format_args!("asked about CPUs"), cause!("view", ("the count is {cpus}"), ("")))
    })
}

#[inline]
fn cached(call: &Call<impl System>) -> Result<CachedCount, Pass> {
    match call.state.status.cached() {
        cached if cached.is_own() => Ok(cached),
        old => work_out(call, old, true),
    }
}

/// The budget itself, which may be below the count.
#[inline]
pub fn budget(call: &Call<impl System>) -> Result<usize, Pass> {
    let cached = cached(call)?;
    unless_whole_host(cached, cached.budget())
}

/// The size that a pool that spins starts with.
pub(crate) fn for_pools(call: &Call<impl System>) -> Option<usize> {
    Some(cached(call).ok()?.budget().min(cpus_of_rank(call)))
}

/// Whether any limit binds. A quota as large as the host does, for processes that share it, and so does a runtime's pin.
pub(crate) fn is_limited(call: &Call<impl System>) -> bool {
    match budget(call) {
        Err(Pass::WholeHost) => {
            call.state.is_limited_by_a_pin() || cgroup::quota_cpus(&call.process()) <= call.state.mask_cpus
        }
        budget => budget.is_ok(),
    }
}

fn is_among_ranks(call: &Call<impl System>) -> bool {
    call.state.launch.local_ranks > Some(1) && call.state.settings.share_pools
}

#[inline(never)]
fn cpus_of_rank(call: &Call<impl System>) -> usize {
    call.state.budget.of_rank.get_or(|| {
        let is_shared = is_among_ranks(call) && !call.state.is_sandboxed() && is_limited(call);
        let of_a_rank = || Supply::of(&call.process(), &asker(call.state)).of_a_rank();
        match freed_copies(call) {
            0 if is_shared => of_a_rank(),
            0 => usize::MAX,
            copies => (of_a_rank() / copies).min(call.kernel.with_environment(openmp::places).unwrap_or(usize::MAX)),
        }
    })
}

/// How many copies of the program, this among them, were freed from a runtime's pin, and will load a runtime that binds.
#[inline(never)]
pub(crate) fn freed_copies(call: &Call<impl System>) -> usize {
    let (state, binds) = (call.state, || call.kernel.with_environment(binding_variable).is_some());
    let may_be = || state.settings.move_pins && !state.is_sandboxed() && binds();
    let find = || if may_be() { sharing::freed_copies(&call.process(), state.mask_cpus) as usize } else { 0 };
    state.budget.freed_copies.get_or(|| find() + 1) - 1
}

/// The count for this caller.
pub(crate) fn for_caller(call: &Call<impl System>) -> Result<usize, Pass> {
    let cached = cached(call)?;
    if call.state.budget.for_workers.get() == 0 && call.caller_flags().is_interpreter() {
        tools::fit(call, cached.cpus());
    }
    unless_whole_host(cached, by_rule(call, cached))
}

fn unless_whole_host(cached: CachedCount, cpus: usize) -> Result<usize, Pass> {
    if cached.is_whole_host() && cpus >= cached.cpus() { Err(Pass::WholeHost) } else { Ok(cpus) }
}

fn by_rule(call: &Call<impl System>, cached: CachedCount) -> usize {
    let most = call.state.budget.for_workers.get();
    let is_cut = (1..cached.cpus()).contains(&most) && call.caller_flags().is_interpreter();
    let cached = if is_cut { cached.then(most) } else { cached };
    let is_open = !(cached.is_whole_host() && cached.budget() == cached.cpus()) || is_among_ranks(call);
    let is_open = |rule: &Rule| is_open || (matches!(rule, Rule::Spins(_)) && freed_copies(call) > 0);
    match call.caller_flags().count_rule().filter(is_open).map_or(cached.cpus(), |rule| apply(call, rule, cached)) {
        1 if call.state.mask_cpus == 1 && call.state.launch.is_launched() => in_a_job_of_one_cpu(call),
        cpus => cpus,
    }
}

/// Most batch jobs have one CPU, and `detectCores() - 1` is how R is taught. The mask stays true.
#[inline(never)]
fn in_a_job_of_one_cpu(call: &Call<impl System>) -> usize {
    let (state, flags) = (call.state, call.caller_flags());
    let counts = (flags.is_interpreter() || flags.has(CallerFlag::CountsForScripts)) && state.settings.cpus != Some(1);
    within_room(call, 1, if counts { of_host(state).min(2) } else { 1 })
}

#[inline(never)]
fn apply(call: &Call<impl System>, rule: Rule, cached: CachedCount) -> usize {
    let (state, usual) = (call.state, cached.cpus());
    match rule {
        _ if state.settings.cpus == Some(1) => 1,
        Rule::Spins(variables) => {
            // The binding variables of a program that was freed from a runtime's pin size nothing.
            let (rank, is_freed) = (cpus_of_rank(call), state.budget.freed_copies.get() > 1);
            let sizes = |name: &&str| !(is_freed && is_among(BINDING_VARIABLES, name.as_bytes()));
            let (has_own, users) = call.kernel.with_environment(|it| {
                let names = [variables, OPENMP_VARIABLES].into_iter().flat_map(str::split_ascii_whitespace);
                (rank >= cached.budget() || names.filter(sizes).any(|name| it.has(name)), users_size(variables, it))
            });
            within_room(call, if has_own { cached.budget() } else { rank }, users.unwrap_or(0).min(state.mask_cpus))
        }
        Rule::AtLeastThree if usual == 2 => state.mask_cpus.min(3),
        Rule::Python => match python_question(call) {
            // The answer bounds no CPU's number, so the mask has no bearing on it.
            Some(Question::ThreadPool) => within_room(call, usual, of_host(state).min(FULL_PYTHON_POOL)),
            Some(Question::JoblibsCount) if has_own_cores(call, usual) => of_host(state),
            _ => usual,
        },
        _ => usual,
    }
}

/// What a caller would do best with, as far as the task limits have room for that, but never below `least`.
#[inline(never)]
fn within_room(call: &Call<impl System>, least: usize, wanted: usize) -> usize {
    let (state, room) = (call.state, &call.state.budget.room_for_a_pool);
    if wanted > least && !state.is_sandboxed() {
        room.get_or(|| asker(state).room_for_a_pool(&call.process()));
    }
    wanted.min(room.get()).max(least)
}

/// The size of this caller's view, or 0 before there is a budget. It reads no limit.
pub(crate) fn of_view(call: &Call<impl System>) -> usize {
    let cached = call.state.status.cached();
    if cached.cpus() == 0 { 0 } else { by_rule(call, cached) }
}

/// Once a budget has been worked out.
pub(crate) fn of_host(state: &State) -> usize {
    state.budget.online_cpus.get()
}

/// The count that the program has asked for and got, or would have got without tamer.
pub(crate) fn told(state: &State) -> Option<usize> {
    let (cpus, most) = (state.status.cached().asked()?, state.budget.for_workers.get());
    let cpus = if most == 0 { cpus } else { cpus.min(most) };
    Some(if state.acts() { cpus } else { of_host(state) })
}

/// A program that asks only for the load, as make does, is given no count, and so no notice of one.
#[inline(never)]
pub(crate) fn for_load(call: &Call<impl System>) -> Result<usize, Pass> {
    let (kept, mut budget) = (&call.state.budget.for_load, Budget::UNBOUNDED);
    if let Some(cpus) = [call.state.status.cached().cpus(), kept.get()].into_iter().find(|&cpus| cpus > 0) {
        return Ok(cpus);
    }
    call.outside_sandbox()?;
    fit(call, &mut budget, None).map(|()| kept.get_or(|| budget.count))
}

pub(crate) fn asker(state: &State) -> Asker<'_> {
    Asker::new(state.mask_cpus, &state.settings, &state.launch)
}

#[inline(always)]
fn fit(call: &Call<impl System>, budget: &mut Budget, parent: Option<usize>) -> Result<(), Pass> {
    let (state, process) = (call.state, call.process());
    (state.mask_cpus > 0).then_some(()).ok_or(Pass::NoMask)?;
    budget.fit(&process, &Asker { parent, ..asker(state) }.for_program(&process, state.program()));
    state.budget.online_cpus.set(budget.host.unwrap_or(state.mask_cpus));
    Ok(())
}

/// For a process that may not be able to read its limits later.
pub(crate) fn work_out_early(call: &Call<impl System>) {
    let old = call.state.status.cached();
    if !old.is_own() && !call.program_sees_host() {
        let _ = work_out(call, old, old.asked().is_some());
    }
}

#[cold]
#[inline(never)]
fn work_out(call: &Call<impl System>, old: CachedCount, is_asked: bool) -> Result<CachedCount, Pass> {
    let (state, parent) = (call.state, Some(old.cpus()).filter(|&cpus| cpus > 0));
    if state.is_sandboxed() {
        return parent.map(|_| old).ok_or(Pass::Sandboxed);
    }
    let mut budget = Budget::UNBOUNDED;
    fit(call, &mut budget, parent)?;
    let new = old.then(budget.count).with_is_above_budget(budget.cpus < budget.count).with_is_unasked(!is_asked);
    let new = new.with_is_whole_host(budget.is_whole_host() || budget.host == Some(budget.count));
    if let Err(theirs) = state.status.cache(old, new) {
        return Ok(theirs);
    }
    if parent != Some(budget.count) {
        state.forget_answers();
        announce(call, &budget, of_host(state), is_asked);
    }
    Ok(new)
}

#[inline(never)]
fn announce(call: &Call<impl System>, budget: &Budget, host: usize, is_asked: bool) {
    let (kind, verb) = match budget.bound {
        _ if !is_asked => (Kind::Budget, "ready to report"),
        _ if !call.state.acts() && budget.cpus < host => (Kind::Observed, "would report"),
        Bound::Tasks { .. } => (Kind::Cut, "reporting"),
        _ => (Kind::Budget, "reporting"),
    };
    let (cpus, host_cpus) = (is_asked.then_some(budget.count as u32), Some(host as u32));
    let cause = &WithFigures(budget, Figures { cpus, host_cpus, ..budget.figures() });
    let spinning = if budget.cpus < budget.count { " (1 to BLAS and OpenMP)" } else { "" };
    call.note(kind, budget.count as u64, format_args!("{verb} {} of {host} CPUs{spinning}", budget.count), cause);
}

/// What CPython wants the count for.
enum Question {
    /// The default size of `ThreadPoolExecutor`, or of `multiprocessing`'s `ThreadPool`.
    ThreadPool,
    /// joblib goes by its mask if that is below `os.cpu_count()`. Otherwise it runs `lscpu` to count the cores.
    JoblibsCount,
}

#[inline(never)]
fn python_question(call: &Call<impl System>) -> Option<Question> {
    let code = call.code()?;
    let first = code.python_module(0)?;
    // From 3.13 the pools ask through `os.process_cpu_count`.
    let (module, above) = if *first == *b"os" { (code.python_module(1)?, 2) } else { (first, 1) };
    let is_run_by = |module| code.python_module(above).is_some_and(|name| is_among(module, &name));
    match &*module {
        // A pool of interpreters does not wait for I/O, though 3.14 builds it on the pool of threads.
        b"concurrent.futures.thread" => (!is_run_by("concurrent.futures.interpreter")).then_some(Question::ThreadPool),
        // The process pool is in the same module, but is made from another.
        b"multiprocessing.pool" => is_run_by("multiprocessing.pool").then_some(Question::ThreadPool),
        name => (name.ends_with(b"loky.backend.context") && call.name == "sysconf").then_some(Question::JoblibsCount),
    }
}

/// Whether no two CPUs of the view share a core. A pin of the program's own may be wider than the view.
#[inline(never)]
fn has_own_cores(call: &Call<impl System>, cpus: usize) -> bool {
    let (state, allowed) = (call.state, call.state.allowed());
    let cores = || allowed.cpus().take(cpus).take_while(|&cpu| host::starts_core(call.kernel, cpu, allowed)).count();
    !state.is_sandboxed() && !state.has_pins() && state.budget.own_cores.get_or(cores) >= cpus
}
