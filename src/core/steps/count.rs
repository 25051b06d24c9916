//! The process's CPU budget: worked out at the first question, and kept.

use super::call::Call;
use super::pass::Pass;
use crate::kernel::Kernel;
use crate::log::{Cause, Figures, Kind, Tell, WithFigures};
use crate::policy::budget::{Asker, Bound, Budget};
use crate::record::{Kept, Told};
use crate::tell;

/// The count to give in place of libc's.
#[inline]
pub fn count(call: &Call<impl Kernel>) -> Result<usize, Pass> {
    answered(call, tell_count(call))
}

#[inline]
pub(super) fn tell_count(call: &Call<impl Kernel>) -> Result<usize, Pass> {
    let cpus = if call.sees_host() { Err(Pass::SeesHost) } else { budget(call) }?;
    call.state.note_told(Told::Count);
    if call.state.acts() { Ok(cpus) } else { Err(Pass::Observing) }
}

#[inline]
pub(super) fn answered(call: &Call<impl Kernel>, answer: Result<usize, Pass>) -> Result<usize, Pass> {
    call.answered("CPUs", answer, |cpus, say| {
        say(format_args!("asked about CPUs"), &|to: Tell| tell!(to, "view", ("the budget is {cpus}"), ("")));
    })
}

#[inline]
pub fn budget(call: &Call<impl Kernel>) -> Result<usize, Pass> {
    let kept = match call.state.record.kept() {
        kept if kept.is_own() => kept,
        old => work_out(call, old, true)?,
    };
    if kept.is_whole_host() { Err(Pass::WholeHost) } else { Ok(kept.cpus()) }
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
    let new = old.with(budget.cpus, budget.is_whole_host(), is_asked);
    if let Err(theirs) = state.record.keep(old, new) {
        return Ok(theirs);
    }
    if parent != Some(budget.cpus) {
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
    call.log_once(kind, None, budget.cpus as u64, &mut |say| {
        let (cpus, host_cpus) = (is_asked.then_some(budget.cpus as u32), Some(host as u32));
        let cause = WithFigures(budget, Figures { cpus, host_cpus, ..budget.figures() });
        say(format_args!("{verb} {} of {host} CPUs", budget.cpus), &cause)
    });
}
