//! A child that the OOM killer has ended gets one line from its parent.

use super::call::Call;
use crate::kernel::{Kernel, Lists};
use crate::limits::jobs::oom_kills;
use crate::limits::memory::{Memory, SetBy};
use crate::limits::{Files, Process};
use crate::log::Kind;
use crate::policy::callers::SHELLS;
use crate::policy::killed::{Fix, Kill, may_be_the_victim};
use crate::policy::runners::Runner;
use crate::text::{Lossy, file_name, hash, is_among, mix, words};

/// How far above the parent a job runner is looked for.
const GENERATIONS: usize = 16;

/// For a child that is about to call `exec`. Where no parent shares the table, there is nobody to tell.
#[inline]
pub fn before_exec(call: &Call<impl Kernel>, path: &[u8]) {
    if let Some(tables) = call.state.shared_tables.get().filter(|_| !path.is_empty()) {
        tables.children.note(call.kernel.pid(), file_name(path));
    }
}

pub fn spawned(call: &Call<impl Kernel>, pid: u32, lists: &impl Lists) {
    if call.may_look_at_programs() && call.logger().wants(Kind::Killed) {
        call.logger().tables().children.note(pid, program(lists));
    }
}

/// A shell that is given one plain command becomes that command.
#[inline(never)]
fn program(lists: &impl Lists) -> &[u8] {
    let name = file_name(lists.argument(0).unwrap_or_default());
    let command = || {
        (is_among(SHELLS, name) && lists.argument(1)? == b"-c").then_some(())?;
        let command = lists.argument(2).filter(|it| !it.iter().any(|byte| b";&|(\n".contains(byte)))?;
        words(command).find(|word| *word != b"exec" && !word.contains(&b'='))
    };
    command().map_or(name, file_name)
}

/// SIGKILL has ended a child, and the process has reaped it.
#[cold]
#[inline(never)]
pub fn killed(call: &Call<impl Kernel>, pid: u32) -> Option<()> {
    let (kernel, process) = (call.kernel, call.process());
    (call.is_selected() && call.logger().wants(Kind::Killed)).then_some(())?;
    let kills = oom_kills(&process).filter(|&kills| kills > 0)?;
    let Memory { total: limit, set_by: SetBy::Cgroup(group), .. } = Memory::of_cgroup(&process).limit? else {
        return None;
    };
    let peak = kernel.largest_child() << 10;
    // Each kill explains one death. `timeout` and others die of the same signal as their child.
    (may_be_the_victim(peak, limit) && is_first_to_explain(call, mix(hash(&group.name), kills))).then_some(())?;
    let name = call.state.shared_tables.get().and_then(|tables| tables.children.name(pid));
    let name = name.as_deref().unwrap_or(b"a child");
    let fix = Fix::of(name, [peak, limit], call.state.settings.report_memory_limit, fan_out(&process));
    let kill = Kill { limit, group, fix };
    call.log_once(Kind::Killed, None, hash(name), &mut |say| {
        say(format_args!("the kernel killed {} (pid {pid})", Lossy(name)), &kill);
    });
    Some(())
}

/// The note goes on this process and on its parent, which may be the next to see a child die.
#[inline(never)]
fn is_first_to_explain(call: &Call<impl Kernel>, kill: u64) -> bool {
    let claim = |process: &Process<_>| call.kernel.claim(process.path("oom_score").as_c_str(), kill);
    let is_first = claim(&call.process());
    call.process().ancestors().take(1).for_each(|(parent, _)| _ = claim(&parent));
    is_first
}

/// The option of a runner that runs several jobs at once: this process, or one above it.
#[inline(never)]
fn fan_out(process: &Process<impl Files>) -> Option<&'static str> {
    let own = process.life().map(|life| (Process::this(process.files), life));
    own.into_iter().chain(process.ancestors()).take(GENERATIONS).find_map(|(process, life)| {
        let runner = Runner::named(&life.name)?;
        (runner.jobs_asked_for(&process, b"") != Some(1)).then_some(runner.option[0])
    })
}
