//! Counts the busy workers, now and then, and gives this process's share.

use crate::explain;
use crate::kernel::Kernel;
use crate::limits::workers::{Scope, Workers};
use crate::log::{Explainer, Figures, Kind, WithFigures};
use crate::policy::budget::Asker;
use crate::policy::pools::share::{Supply, lifetime};
use crate::policy::pools::table::LastCount;
use crate::policy::sharing::declared_jobs;
use crate::steps::{Call, Pass, count};
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

/// How long a worker that has got its task first may wait for the others to get theirs.
const PATIENCE: Duration = Duration::from_millis(10);

/// How long a size will be in force.
#[derive(Clone, Copy, PartialEq)]
pub enum Term {
    /// Until the next count.
    Moment,
    /// For one call of a library, which may be a whole fit.
    Job,
    Life,
}

/// The size that a pool has without sharing.
pub fn full_size(call: &Call<impl Kernel>) -> Option<usize> {
    match count::budget(call) {
        Err(Pass::WholeHost) => Some(call.state.mask_cpus),
        budget => budget.ok(),
    }
}

/// At most the budget. `None` where nobody can be counted.
#[inline]
pub fn share(call: &Call<impl Kernel>, last: &LastCount, term: Term) -> Option<usize> {
    if call.state.is_sandboxed() {
        return None;
    }
    let (now, until, kept) = (call.kernel.milliseconds(), last.good_until.load(Relaxed), last.share.load(Relaxed));
    // One thread counts, and the others go on with the old share.
    let claim = || last.good_until.compare_exchange(until, now + 1000, Relaxed, Relaxed).is_ok();
    if term == Term::Life || kept == 0 || (now >= until && claim()) { count_anew(call, last, term) } else { Some(kept) }
}

#[cold]
#[inline(never)]
fn count_anew(call: &Call<impl Kernel>, last: &LastCount, term: Term) -> Option<usize> {
    let (budget, supply) = (full_size(call)?, supply(call, last));
    let part = |workers: &Workers| {
        budget.min(if term == Term::Life { supply.lasting_share(workers) } else { supply.share(workers) })
    };
    let mut workers = Workers::beside(&call.process(), supply.scope);
    let since_last = call.kernel.milliseconds().saturating_sub(last.made_at.load(Relaxed));
    if term != Term::Moment && call.state.acts() {
        if !last.has_settled.swap(true, Relaxed) && part(&workers) < budget {
            wait_for_start_up_to_end(call, &supply, &mut workers);
        }
        if term == Term::Life || part(&workers) > last.share.load(Relaxed).max(1) {
            let patience = if term == Term::Life { PATIENCE } else { Duration::from_millis(since_last) / 50 };
            if patience >= PATIENCE / 10 {
                wait_for_the_others(call, &supply, patience.min(PATIENCE), &mut workers);
            }
        }
    }
    last.has_had_peers.fetch_or(supply.equals(&workers) > 1, Relaxed);
    // A worker between two tasks looks idle, so a share rises only once two counts in a row allow it.
    let (found, previous) = (part(&workers), last.found.swap(part(&workers), Relaxed));
    let is_in_a_row = term == Term::Moment && previous != 0 && since_last < 4 * lifetime(&workers);
    let share = if is_in_a_row { found.min(previous) } else { found };
    let now = call.kernel.milliseconds();
    last.made_at.store(now, Relaxed);
    last.good_until.store(now + lifetime(&workers), Relaxed);
    if last.share.swap(share, Relaxed) != share && share == found && share < budget {
        announce(call, share, budget, supply.cpus, supply.equals(&workers) + workers.busy_others);
    }
    Some(share)
}

/// A sibling that is still starting up looks busy, though it may get no task. Siblings start up alike, so one that has
/// used a little more CPU time than this process, and is still busy, is at work.
fn wait_for_start_up_to_end(call: &Call<impl Kernel>, supply: &Supply, workers: &mut Workers) {
    let enough = workers.own_work + workers.own_work / 16;
    let patience = Duration::from_millis(workers.own_work.min(200) * 5 + 30);
    count_while(call, supply, patience, workers, &|workers| workers.least_work.is_some_and(|work| work <= enough));
}

#[inline(never)]
fn wait_for_the_others(call: &Call<impl Kernel>, supply: &Supply, patience: Duration, workers: &mut Workers) {
    let declared = declared_jobs(&call.process()).unwrap_or(1);
    count_while(call, supply, patience, workers, &|workers| {
        (workers.may_be_starting || (supply.equals(workers) as u64) < declared) && supply.lasting_share(workers) > 1
    });
}

/// It does not sleep, since workers that all slept here would take each other for idle.
#[inline(never)]
fn count_while(
    call: &Call<impl Kernel>,
    supply: &Supply,
    mut patience: Duration,
    workers: &mut Workers,
    is_unsettled: &dyn Fn(&Workers) -> bool,
) {
    // A crowded host or a quota that holds this process up holds the others up too, so a long pause counts for little.
    let longest_step = (patience / 16).max(Duration::from_micros(3) * workers.cost);
    while !patience.is_zero() && is_unsettled(workers) {
        let began = call.kernel.monotonic();
        call.kernel.give_way();
        *workers = Workers::beside(&call.process(), supply.scope);
        let step = call.kernel.monotonic().saturating_sub(began).min(longest_step);
        patience = patience.saturating_sub(step.max(Duration::from_micros(10)));
    }
}

/// Like the budget, it is worked out once.
#[inline(never)]
fn supply(call: &Call<impl Kernel>, last: &LastCount) -> Supply {
    let [cpus, ranks, scope] = last.supply.each_ref().map(|word| word.load(Relaxed));
    let scopes = [Scope::Cgroup, Scope::Mask, Scope::Session];
    if let (1.., 1.., Some(&scope)) = (cpus, ranks, scopes.get(scope.wrapping_sub(1))) {
        return Supply { cpus, ranks, scope };
    }
    let state = call.state;
    let supply = Supply::of(&call.process(), &Asker::new(state.mask_cpus, &state.settings, &state.launch));
    let words = [supply.cpus, supply.ranks.max(1), supply.scope as usize + 1];
    last.supply.iter().zip(words).for_each(|(word, value)| word.store(value, Relaxed));
    supply
}

#[inline(never)]
fn announce(call: &Call<impl Kernel>, share: usize, budget: usize, cpus: usize, sharers: usize) {
    let (kind, verb) = if call.state.acts() { (Kind::Fitted, "get") } else { (Kind::Observed, "would get") };
    call.log_once(kind, None, share as u64, &mut |say| {
        let cause = |to: Explainer| explain!(to, "shared", ("{sharers} busy workers share {cpus} CPUs"), (""));
        let figures = Figures { cpus: Some(share as u32), ..Figures::default() };
        say(format_args!("pools that spin {verb} {share} of {budget} threads"), &WithFigures(&cause, figures));
    });
}
