//! Questions about the machine's memory. What is free changes, so nothing is kept.

use super::call::Call;
use super::pass::Pass;
use crate::explain;
use crate::kernel::Kernel;
use crate::limits::memory::{Memory, SetBy};
use crate::log::{Explainer, Kind};
use crate::policy::callers::CallerFlag;
use crate::policy::memory::{is_sized_by_the_host, least_for, work_out};
use crate::settings::Fitted;

/// The memory to report in place of the host's.
#[inline]
pub fn memory(call: &Call<impl Kernel>) -> Result<Memory, Pass> {
    let answer = if may_see_limit(call) { read(call) } else { Err(Pass::HostsMemory) };
    call.answered("memory", answer, |memory, say| {
        say(format_args!("asked about memory, and {} MiB is the total", memory.total >> 20), &memory.set_by);
    })
}

#[inline]
pub(super) fn may_see_limit(call: &Call<impl Kernel>) -> bool {
    match call.state.settings.memory {
        Fitted::Known => call.state.names().into_iter().any(is_sized_by_the_host),
        memory => memory == Fitted::All,
    }
}

#[inline(never)]
fn read(call: &Call<impl Kernel>) -> Result<Memory, Pass> {
    call.outside_sandbox()?;
    (!call.sees_host()).then_some(()).ok_or(Pass::SeesHost)?;
    let least = least_for(call.state.names(), &call.process());
    (least.is_some() || call.state.settings.memory == Fitted::All).then_some(()).ok_or(Pass::HostsMemory)?;
    let mut found = work_out(&call.process(), &call.state.launch);
    if let Some(memory) = &mut found.limit {
        memory.total = memory.total.max(least.unwrap_or(0));
    }
    if let Some(fault) = &found.fault {
        let cause = |to: Explainer| explain!(to, "unreadable", ("{fault}"), (""));
        call.log_once(Kind::Budget, None, 0, &mut |say| say(format_args!("a memory limit binds nothing"), &cause));
    }
    let memory = found.limit.as_ref().ok_or(Pass::NoMemoryLimit)?;
    if matches!(memory.set_by, SetBy::Cgroup(_)) && call.caller_has(CallerFlag::ReadsMemoryLimit) {
        return Err(Pass::ReadsMemoryLimit);
    }
    let (kind, verb) = if call.state.acts() { (Kind::Budget, "reporting") } else { (Kind::Observed, "would report") };
    call.log_once(kind, None, memory.total, &mut |say| {
        say(format_args!("{verb} {} MiB of memory", memory.total >> 20), &memory.set_by);
    });
    found.limit.filter(|_| call.state.acts()).ok_or(Pass::Observing)
}
