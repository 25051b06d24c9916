//! A child that the OOM killer has ended gets one line from its parent, with the fix.

use super::known::{Family, WRAPPERS, program};
use super::queue::STALE;
use super::runner::runner_of;
use super::{System, machine};
use crate::budget::count;
use crate::call::Call;
use crate::kernel::Lists;
use crate::log::{Explainer, Figures, Kind, WithFigures};
use crate::proc::cgroup::Group;
use crate::proc::launcher::SHELLS;
use crate::proc::runners::Runner;
use crate::proc::{Files, Life, Process, cgroup};
use crate::settings::Fitted;
use crate::text::{Bytes, Lossy, hash, is_among, mix, number};
use crate::view::memory::is_sized_by_the_host;
use core::fmt::Arguments;
use core::sync::atomic::Ordering::Relaxed;

/// How far above the parent a job runner is looked for.
const GENERATIONS: usize = 16;
/// A runner posts the count of kills on this file of its own.
const POSTED_ON: &str = "oom_score_adj";

pub fn spawned(call: &Call<impl System>, pid: u32, lists: &impl Lists) {
    if call.may_look_at_programs() {
        call.state.children().note_name(pid, program(lists));
    }
}

/// Notes the count of kills that the child's life begins with. To read it takes a twentieth of the life of a shell that
/// runs one short command, so it is read once in each period of [`STALE`], and a runner posts it for its jobs.
#[inline(never)]
pub fn started(call: &Call<impl System>, pid: u32) {
    if !call.is_selected() || !call.logger().wants(Kind::Killed) {
        return;
    }
    let builds = &call.state.builds;
    let (period, last) = (call.kernel.milliseconds() / STALE + 1, builds.kills_period.load(Relaxed));
    if period != last {
        let parents = || Process::with_pid(call.kernel, call.kernel.parent_pid()).path(POSTED_ON);
        let posted = (last == 0).then(|| call.kernel.posted(parents().as_c_str(), period)).flatten();
        let kills = posted.map(|kills| kills as u32).or_else(|| kills_on_machine(call.kernel)).unwrap_or(0);
        builds.kills.store(kills, Relaxed);
        builds.kills_period.store(period, Relaxed);
        (last == 0).then(|| builds.first_kills.store(kills, Relaxed));
        runner_of(call.state)
            .inspect(|_| call.kernel.post(call.process().path(POSTED_ON).as_c_str(), period, kills.into()));
    }
    call.state.children().note_kills(pid, builds.kills.load(Relaxed));
}

/// SIGKILL has ended a child, and the process has reaped it.
#[cold]
#[inline(never)]
pub fn killed(call: &Call<impl System>, pid: u32) -> Option<()> {
    (call.is_selected() && call.logger().wants(Kind::Killed)).then_some(())?;
    let (kernel, process, children) = (call.kernel, call.process(), call.state.children());
    let before = children.kills(pid).unwrap_or(call.state.builds.first_kills.load(Relaxed));
    let on_machine = kills_on_machine(kernel).filter(|&kills| kills != before)?;
    // The machine's count is of other containers' kills too.
    let kills = Some(kills_in_cgroup(&process).unwrap_or(on_machine.into())).filter(|&kills| kills > 0)?;
    let ((limit, group), peak) = (machine::binding_memory(&process)?, kernel.largest_child() << 10);
    // The kernel picks the largest process, and each kill explains one death: `timeout` dies of its child's signal.
    (peak >= (limit / 128).clamp(4 << 20, 64 << 20) && is_first_to_explain(call, mix(0, kills))).then_some(())?;
    let name = children.name(pid);
    let (runner, sees_the_limit) = (fan_out(&process), call.state.settings.memory != Fitted::None);
    let is_there = |pid| Process::with_pid(kernel, pid).owner_and_threads().is_some();
    let has_copies = name.as_ref().is_some_and(|name| children.others_named(name, pid).any(is_there));
    let name = name.as_deref().unwrap_or_default();
    let jobs = fewer_cpus(call, pid, name, [peak, limit]);
    let fix = jobs.map_or(Fix::of(name, [peak, limit], sees_the_limit, runner, has_copies), Fix::FewerCpus);
    let cause = &|to: Explainer| fix.explain(name, Bytes(limit), &group, to);
    let cause =
        &WithFigures(cause, Figures { memory_limit: group.as_ref().map(|_| limit), jobs, ..Figures::default() });
    let who = Lossy(if name.is_empty() { b"a child" } else { name });
    let or = if may_be_replaced(name) { " or what it ran" } else { "" };
    call.note(Kind::Killed, hash(name), format_args!("the kernel killed {who}{or} (pid {pid})"), cause);
    Some(())
}

/// The count that fits, where this process has asked for one and the child has copies. A child with no name was forked.
#[inline(never)]
fn fewer_cpus(call: &Call<impl System>, pid: u32, name: &[u8], [peak, limit]: [u64; 2]) -> Option<u32> {
    let (kernel, process, count) = (call.kernel, call.process(), count::told(call.state)? as u64);
    let own = process.life().filter(|_| Family::of_compiler(name).is_none());
    let own = own.filter(|life| Runner::of(&process, &life.name).is_none())?;
    let (mut copies, mut mapped) = (1, 0);
    own.for_each_child(kernel, &mut |pid| {
        let child = Process::with_pid(kernel, pid);
        let is_copy = |life: Life| if name.is_empty() { life.is_only_forked } else { name.starts_with(&life.name) };
        if child.life().is_some_and(is_copy) {
            copies += 1;
            mapped = mapped.max(child.status_number("VmData").unwrap_or(0) << 10);
        }
    });
    // They all grow at once, so none had reached its size. What they have asked the kernel for is a better sign.
    let each = if mapped == 0 { 4 * peak } else { mapped.clamp(peak, 4 * peak) } * (copies / count.max(1)).max(1);
    let fitting = (limit * 3 / 4 / each.max(1)).min(count / 2).max(1);
    // Some parents reap them only at the end. The kernel kills the largest, so a small victim was one of many.
    let had_copies = peak < limit / 4 && call.state.children().others_named(name, pid).nth(1).is_some();
    ((copies > 1 || had_copies) && count > 1 && peak < limit - limit / 8).then_some(fitting as u32)
}

fn may_be_replaced(name: &[u8]) -> bool {
    is_among(WRAPPERS, name) || is_among(SHELLS, name)
}

/// In cgroups too. Linux tells from 4.13.
#[inline(never)]
fn kills_on_machine(files: &impl Files) -> Option<u32> {
    files.find::<1024, _>(c"/proc/vmstat", |line| number(line.strip_prefix(b"oom_kill ")?))
}

fn kills_in_cgroup(process: &Process<impl Files>) -> Option<u64> {
    let kills = |line: &[u8]| number(line.strip_prefix(b"oom_kill ")?);
    cgroup::find(process, "memory", |level| level.read(level.pick("memory.oom_control", "memory.events"), kills))
}

/// The note goes on this process and on its parent, which may be the next to see a child die.
#[inline(never)]
fn is_first_to_explain(call: &Call<impl System>, kill: u64) -> bool {
    let claim = |process: &Process<_>| call.kernel.claim(process.path("oom_score").as_c_str(), kill);
    let is_first = claim(&call.process());
    call.process().ancestors().take(1).for_each(|(parent, _)| _ = claim(&parent));
    is_first
}

/// A runner that runs several jobs at once: this process, or one above it.
#[inline(never)]
fn fan_out(process: &Process<impl Files>) -> Option<Runner> {
    let own = process.life().map(|life| (Process::this(process.files), life));
    own.into_iter().chain(process.ancestors()).take(GENERATIONS).find_map(|(process, life)| {
        let runner = Runner::of(&process, &life.name)?;
        (runner.jobs_asked_for(&process) != Some(1)).then_some(runner)
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fix {
    /// With the runner's option for that, if there is one, and whether `TAMER_HOLD` would help.
    FewerJobs(Option<&'static str>, bool),
    FewerCpus(u32),
    ReportTheLimit,
    MoreMemory,
}

impl Fix {
    fn of(
        name: &[u8],
        [peak, limit]: [u64; 2],
        sees_the_limit: bool,
        runner: Option<Runner>,
        has_copies: bool,
    ) -> Self {
        if !sees_the_limit && is_sized_by_the_host(name) {
            Self::ReportTheLimit
        } else if (runner.is_some() || has_copies) && peak < limit - limit / 8 {
            let has_waited = Family::of_compiler(name).is_some() || runner.is_some_and(|it| it.repeats_one_command);
            Self::FewerJobs(runner.map(|it| it.option()), !name.is_empty() && !may_be_replaced(name) && !has_waited)
        } else {
            Self::MoreMemory
        }
    }

    fn explain(self, name: &[u8], limit: Bytes, group: &Option<Group>, to: Explainer) {
        let more = if group.is_some() { "raise the limit" } else { "add memory" };
        let mut explain = |code, fix: Arguments| match group {
            Some(group) => explain!(to, code, ("out of memory, under the {limit} limit of {group}"), ("{fix}")),
            None => explain!(to, code, ("out of memory, on a machine with {limit}"), ("{fix}")),
        };
        match self {
            Self::FewerJobs(option, is_unknown) => {
                let (open, option, close) = option.map_or(("", "", ""), |option| (" (", option, ")"));
                let (set, name, run) =
                    if is_unknown { ("Set TAMER_HOLD=", Lossy(name), ", run") } else { ("", Lossy(b""), "Run") };
                explain(
                    "oom_jobs",
                    format_args!("{set}{name}{run} fewer jobs at once{open}{option}{close}, or {more}."),
                );
            }
            Self::FewerCpus(cpus) => {
                explain("oom_workers", format_args!("It may start one for each CPU: set TAMER_CPUS={cpus}, or {more}."))
            }
            _ if group.is_none() => explain("oom", format_args!("Add memory or swap.")),
            Self::ReportTheLimit => {
                explain("oom_host_memory", format_args!("It sizes itself by the host's memory: set TAMER_MEMORY=auto."))
            }
            Self::MoreMemory => explain("oom", format_args!("Raise the limit (docker --memory, systemd's MemoryMax).")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::Tree;
    use crate::proc::runners::RUNNERS;

    #[test]
    fn the_fix_is_one_that_can_work() {
        for (program, peak, sees_the_limit, option, has_copies, fix) in [
            ("cc1plus", 300, false, Some("-j"), false, Fix::FewerJobs(Some("-j"), false)),
            ("cc1plus", 990, false, Some("-j"), true, Fix::MoreMemory),
            ("cc1plus", 300, false, None, false, Fix::MoreMemory),
            ("render", 300, false, None, true, Fix::FewerJobs(None, true)),
            ("env", 300, false, Some("-j"), true, Fix::FewerJobs(Some("-j"), false)),
            ("sort", 990, false, None, false, Fix::ReportTheLimit),
            ("sort", 990, true, None, false, Fix::MoreMemory),
            ("sort", 300, true, Some("-P"), false, Fix::FewerJobs(Some("-P"), false)),
        ] {
            let runner = RUNNERS.iter().skip(1).find(|runner| Some(runner.option()) == option).copied();
            assert_eq!(
                Fix::of(program.as_bytes(), [peak, 1000], sees_the_limit, runner, has_copies),
                fix,
                "{program} {peak}"
            );
        }
    }

    #[test]
    fn kills_are_counted_on_both_versions() {
        let v2 = Tree::layout("docker-v2").with("/sys/fs/cgroup/memory.events", "oom 9\noom_kill 2\noom_group_kill 0");
        let v1 = Tree::default()
            .with("/proc/self/cgroup", "4:memory:/")
            .with("/proc/self/mountinfo", "1 2 0:3 / /m rw - cgroup cgroup rw,memory")
            .with("/m/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 3");
        assert_eq!([v2, v1].map(|tree| kills_in_cgroup(&Process::this(&tree))), [Some(2), Some(3)]);
    }
}
