//! The count that [a known tool's](crate::policy::tools) interpreter gets under a memory limit.

use super::call::Call;
use crate::explain;
use crate::kernel::Kernel;
use crate::limits::cgroup::Group;
use crate::limits::memory::Memory;
use crate::log::{Explainer, Figures, Kind, WithFigures};
use crate::policy::tools::Tool;
use crate::settings::Fitted;
use crate::text::Bytes;
use core::sync::atomic::Ordering::Relaxed;

/// Works out the most for a process whose usual count is `count`. A forked worker keeps its parent's.
#[inline]
pub(super) fn fit(call: &Call<impl Kernel>, count: usize) {
    if call.state.cpus_for_workers.load(Relaxed) == 0 && call.caller_flags().is_interpreter() {
        work_out(call, count);
    }
}

/// For this caller.
#[inline]
pub(super) fn most(call: &Call<impl Kernel>) -> Option<usize> {
    let most = call.state.cpus_for_workers.load(Relaxed);
    (!matches!(most, 0 | u16::MAX) && call.caller_flags().is_interpreter()).then_some(most.into())
}

#[cold]
#[inline(never)]
fn work_out(call: &Call<impl Kernel>, count: usize) {
    let (state, settings) = (call.state, &call.state.settings);
    let may_cut = count > 2 && settings.memory != Fitted::None && settings.cpus.is_none();
    let is_tool = may_cut && !state.is_sandboxed() && !state.is_forked_child.load(Relaxed);
    let tool = is_tool.then(|| call.kernel.with_environment(|it| Tool::of(&call.process(), it))).flatten();
    let found = tool.and_then(|tool| {
        let (limit, group) = Memory::limit_of_cgroup(&call.process())?;
        let has_siblings = call.kernel.number(c"/sys/devices/system/cpu/smt/active") == Some(1);
        Some((tool, tool.fitting(limit, count, count >> u8::from(has_siblings))?, limit, group))
    });
    let most = found.as_ref().map_or(u16::MAX, |&(_, cpus, ..)| cpus as u16);
    if state.cpus_for_workers.compare_exchange(0, most, Relaxed, Relaxed).is_ok()
        && let Some((tool, cpus, limit, group)) = &found
    {
        announce(call, tool, [*cpus, count], *limit, group);
    }
}

#[inline(never)]
fn announce(call: &Call<impl Kernel>, tool: &Tool, [cpus, count]: [usize; 2], limit: u64, group: &Group) {
    let (kind, verb) = if call.state.acts() { (Kind::Cut, "reporting") } else { (Kind::Observed, "would report") };
    call.log_once(kind, None, 0, &mut |say| {
        let cause = |to: Explainer| {
            explain!(
                to,
                "worker_memory",
                ("a worker for each would not fit the memory limit of {group}, which is {}", Bytes(limit)),
                ("Raise it, or set the number of workers, to use more.")
            )
        };
        let (told, host_cpus) = (Some(cpus as u32), Some(count as u32));
        let figures = Figures { cpus: told, host_cpus, memory_limit: Some(limit), ..Figures::default() };
        say(format_args!("{verb} {cpus} of {count} CPUs to {}", tool.name), &WithFigures(&cause, figures));
    });
}
