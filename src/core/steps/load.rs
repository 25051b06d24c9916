//! Calls that ask for the host's load.

use super::call::Call;
use super::pass::Pass;
use crate::explain;
use crate::kernel::Kernel;
use crate::log::Explainer;
use crate::policy::budget::{Asker, Budget};
use crate::policy::load::Scale;
use core::sync::atomic::Ordering::Relaxed;

/// What to scale the load by.
#[inline]
pub fn scale(call: &Call<impl Kernel>) -> Result<Scale, Pass> {
    call.answered("the load", find(call), |Scale { cpus, host }, say| {
        let cause = |to: Explainer| explain!(to, "view", ("it is scaled to {cpus} of {host} CPUs"), (""));
        say(format_args!("asked about the load"), &cause);
    })
}

/// A program that asks only for the load, as make does, is given no count, and so no notice of one.
fn find(call: &Call<impl Kernel>) -> Result<Scale, Pass> {
    (!call.sees_host()).then_some(()).ok_or(Pass::SeesHost)?;
    let (state, cached) = (call.state, call.state.status.cached());
    let cpus = match state.cpus_for_load.load(Relaxed) {
        _ if cached.cpus() > 0 => cached.cpus() as u16,
        0 => work_out(call)?,
        cpus => cpus,
    };
    let scale = Some(Scale { cpus, host: state.host_cpus.load(Relaxed) }).filter(|it| it.cpus < it.host);
    scale.ok_or(Pass::WholeHost).and_then(|scale| state.acts().then_some(scale).ok_or(Pass::Observing))
}

#[cold]
#[inline(never)]
fn work_out(call: &Call<impl Kernel>) -> Result<u16, Pass> {
    call.outside_sandbox()?;
    let state = call.state;
    let mask = Some(state.mask_cpus).filter(|&count| count > 0).ok_or(Pass::NoMask)?;
    let mut budget = Budget::UNBOUNDED;
    budget.fit(&call.process(), &Asker::new(mask, &state.settings, &state.launch));
    state.host_cpus.store(budget.host.unwrap_or(mask) as u16, Relaxed);
    state.cpus_for_load.store(budget.count as u16, Relaxed);
    Ok(budget.count as u16)
}
