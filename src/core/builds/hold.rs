//! Where a program waits for memory: a compiler in its constructor, and a repeated command before its `exec`.

use super::known::{CACHES, Family, QUESTIONS, leading_program, program};
use super::machine::{Real, size_of};
use super::outlook::{Outlook, with_margin};
use super::queue::{self, Machine, Step, Waiter};
use super::shortage::{self, Scarce};
use super::{System, key, machine};
use crate::call::Call;
use crate::kernel::{Kernel, Lists};
use crate::log::audience::LONG_WAIT_MS;
use crate::proc::runners::Runner;
use crate::proc::{Life, Process};
use crate::settings::names;
use crate::state::State;
use crate::text::{file_name, is_among, matches_any, words};
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

/// For the constructor. `call` is made only for a program that may wait.
pub fn at_start<'a, K: System + 'a>(state: &State, call: impl FnOnce() -> Option<Call<'a, K>>) {
    let (settings, own_names) = (&state.settings, state.names());
    // An empty list is not even split: that code lies outside the pages that every start maps.
    let named =
        || own_names.into_iter().find(|name| !settings.hold.is_empty() && matches_any(names(&settings.hold), name));
    let [file, argument] = own_names;
    let compiler = Family::of_compiler(file).or_else(|| (argument != file).then(|| Family::of_compiler(argument))?);
    if let Some(family) = compiler.or_else(|| named().map(Family::named))
        && let Some(call) = call().filter(|call| settings.fit_jobs && !call.state.is_sandboxed())
        && !(family.is_compiler() && compiles_nothing(&call))
        && let Some(life) = call.own_life()
        && let Some(machine) = Real::join(&call, || key::recent(&call, life.session))
        && let Some(index) = wait(&machine, &life, family)
    {
        state.builds.row.store(index as u32 + 1, Relaxed);
    }
}

#[inline(never)]
fn compiles_nothing(call: &Call<impl System>) -> bool {
    call.process().has_argument(&|argument| words(QUESTIONS.as_bytes()).any(|it| it == argument))
        || call.kernel.read_link(c"/proc/self/exe", &mut [0; 256]).is_some_and(|path| is_among(CACHES, file_name(path)))
}

/// The runner keeps the table for a child of its own, which loses it at the `exec`.
#[inline(never)]
pub(super) fn before_job(call: &Call<impl System>, lists: &impl Lists) -> Option<usize> {
    let machine = Some(Real { call, table: call.state.build_table.get()? }).filter(Real::has_limit)?;
    let (runner, name) = (call.state.builds.runner_pid.load(Relaxed), program(lists));
    // GNU parallel first starts as many of `sleep` as it can, to find the task limit. A compiler waits by itself.
    let is_job = runner != call.kernel.pid() && !call.kernel.is_in_vfork() && name != b"sleep";
    (is_job && Family::of_compiler(name).is_none())
        .then(|| wait(&machine, &call.own_life()?, Family::repeated(runner, leading_program(lists))))?
}

/// Gives the index of the process's row.
#[inline(never)]
fn wait(machine: &Real<impl System>, life: &Life, family: Family) -> Option<usize> {
    let call = machine.call;
    let (index, mut waiter) = Waiter::arrive(machine.table, machine, (life.pid, life.started), family)?;
    let began = machine.now();
    while let Step::Wait(milliseconds, outlook) = waiter.step(machine) {
        // To wait a little until a size is known is nothing to tell of.
        let is_long = machine.now() > began + u64::from(LONG_WAIT_MS);
        let outlook = outlook.filter(|it| it.is_measured || is_long || !call.state.acts());
        outlook.zip(waiter.lineage.as_ref()).and_then(|(outlook, lineage)| explain(machine, &outlook, lineage.build));
        if !call.state.acts() {
            waiter.start_anyway(machine);
            break;
        }
        call.kernel.nap(Duration::from_millis(milliseconds));
    }
    Some(index)
}

#[inline(never)]
fn explain(machine: &Real<impl System>, outlook: &Outlook, build: u32) -> Option<()> {
    let (call, table, told) = (machine.call, machine.table, machine.table.told.get());
    let jobs = (table.spare.get().saturating_add(outlook.held) / with_margin(outlook.largest).max(1)).max(1);
    let is_full = jobs <= outlook.at_work && table.leaving.get() == 0;
    (told != u64::from(build) && (is_full || !outlook.is_measured)).then_some(())?;
    table.told.replace(told, build.into()).then_some(())?;
    let starter = Process::with_pid(call.kernel, build);
    let runner = starter.life().and_then(|life| Runner::of(&starter, &life.name));
    let fit = outlook.is_measured.then_some((outlook.largest, jobs));
    let (limit, group) = machine::binding_memory(&call.process())?;
    shortage::log(call, &group.map_or(Scarce::Machine(limit), |it| Scarce::Cgroup(limit, it)), fit, runner.as_ref());
    Some(())
}

/// For the destructor. One that ends in another way is missed by the next look.
pub fn at_end(state: &State, kernel: &impl Kernel) -> Option<()> {
    let index = state.builds.row.load(Relaxed).checked_sub(1).filter(|_| !state.is_sandboxed())?;
    let (table, [_, peak, _]) = (state.build_table.get()?, size_of(&Process::this(kernel)));
    queue::leave(table, table.rows().nth(index as usize)?, kernel.pid(), peak, kernel.milliseconds());
    Some(())
}
