//! A look at a build's limits, and at what each of its jobs is using.

use super::call::Call;
use crate::kernel::Kernel;
use crate::limits::census::{Scope, TaskLimit};
use crate::limits::jobs::{self, Activity};
use crate::limits::memory::{Memory, SetBy};
use crate::limits::{Files, Process, cgroup, host};
use crate::policy::job_table::{JobTable, LAYOUT, Row, Sighting, Stage};
use crate::policy::jobs::{Bound, Size, enough_jobs, memory_room};
use crate::text::{Text, hash, mix};
use core::sync::atomic::Ordering::Relaxed;

/// No build reaches a task limit with this much room. Most hosts have one.
const AMPLE_TASKS: u64 = 8192;
const MOST_PROCESSES: usize = 8192;
/// How far below a job a process is looked for, or a job above a runner.
const GENERATIONS: usize = 32;

#[inline(never)]
fn memory_limit(process: &Process<impl Files>) -> Option<Memory> {
    let is_below_host = |memory: &Memory| host::memory(process.files).is_none_or(|(total, _)| memory.total < total);
    Memory::of_cgroup(process).limit.filter(is_below_host)
}

/// The one with the least room.
#[inline(never)]
fn task_limit(process: &Process<impl Files>) -> Option<TaskLimit> {
    let of_cgroup = TaskLimit::of_cgroup(process).limit.filter(|limit| limit.room() < AMPLE_TASKS);
    let room = of_cgroup.as_ref().map_or(AMPLE_TASKS, TaskLimit::room);
    TaskLimit::of_user(process, |limit| limit.room() >= room).filter(|limit| limit.room() < room).or(of_cgroup)
}

#[inline(never)]
pub fn bound(process: &Process<impl Files>, is_memory: bool) -> Option<Bound> {
    if is_memory {
        let Memory { total, set_by: SetBy::Cgroup(group), .. } = memory_limit(process)? else { return None };
        return Some(Bound::Memory(total, group));
    }
    task_limit(process).map(|limit| Bound::Tasks(limit.max, limit.scope))
}

/// The same for all runners under the same limits, or `None` under no limit.
#[inline(never)]
fn key(process: &Process<impl Files>) -> Option<u64> {
    let of_limit = |is_memory| match bound(process, is_memory)? {
        Bound::Memory(_, group) | Bound::Tasks(_, Scope::Cgroup(group)) => Some(hash(&group.name)),
        Bound::Tasks(max, _) => Some(max),
    };
    let limits = Some([true, false].map(of_limit)).filter(|&limits| limits != [None; 2])?;
    // Containers may share System V memory, and each call its own cgroup `/`.
    let namespace = |name| process.files.stat(process.path(name).as_c_str()).map(|it| it.id.1);
    let parts = limits.into_iter().chain(["ns/pid", "ns/cgroup"].map(namespace));
    Some(parts.fold(LAYOUT, |key, part| mix(key, part.unwrap_or(0))) | 1)
}

/// The table for this runner's limits, if it has any.
#[inline(never)]
pub fn join(call: &Call<impl Kernel>) -> Option<&'static JobTable> {
    let (kernel, process) = (call.kernel, call.process());
    let key = key(&process)?;
    // The pids in a `/proc` from another namespace are not those of our children.
    (process.life()?.pid == kernel.pid()).then_some(())?;
    let is_ours = |table: &&JobTable| table.key.replace(0, key) || table.key.get() == key;
    let table = kernel.shared_by_key(key >> 32).filter(is_ours).or_else(|| kernel.shared())?;
    if table.cpus.get() < call.state.mask_cpus as u64 {
        table.cpus.set(table.cpus.get().max(cpus(call)));
    }
    Some(table)
}

#[inline(never)]
fn cpus(call: &Call<impl Kernel>) -> u64 {
    let quota = cgroup::quota(&call.process()).limit.map_or(usize::MAX, |quota| quota.cpus());
    quota.min(call.state.mask_cpus) as u64
}

/// If this runner is part of another's job, as a recursive `make` is, then its jobs count in place of that one.
#[inline(never)]
pub fn mark_job_above<'a>(kernel: &impl Kernel, table: &'a JobTable) -> Option<&'a Row> {
    let own = kernel.pid();
    table.rows().any(|row| row.stage().pid().is_some() && !row.is_of(own)).then_some(())?;
    let above = core::iter::once_with(|| Process::this(kernel).ancestors()).flatten().map(|(_, life)| life.pid);
    let job = core::iter::once(own).chain(above.take(GENERATIONS)).find_map(|pid| row_of(table, pid))?;
    job.runner_below.store(own, Relaxed);
    job.has_run_other_jobs.store(true, Relaxed);
    Some(job)
}

fn row_of(table: &JobTable, pid: u32) -> Option<&Row> {
    table.rows().find(|row| row.stage() == Stage::Running(pid))
}

#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Entry {
    pid: u32,
    /// The pid of the job that it is part of, or 0.
    job: u32,
    activity: Activity,
}

/// Brings the table up to date.
#[inline(never)]
pub fn look(call: &Call<impl Kernel>, table: &JobTable, now: u64) {
    let (kernel, before) = (call.kernel, Spare::read(&call.process()));
    forget_the_gone(kernel, table, kernel.pid());
    let in_use = kernel.with_array(MOST_PROCESSES, |entries| {
        let entries = list(kernel, table, entries);
        measure(kernel, table, entries, now)
    });
    let (in_use, old) = (in_use.unwrap_or_default(), table.room.get());
    let mut room = before.room(in_use);
    // What a job has gained since the limits were read would count as room, and so would what it gives up later.
    if room.has_grown_from(old) && old != Size::default() {
        room = room.min(Spare::read(&call.process()).room(in_use));
    }
    table.room.set(room);
}

/// What the limits have left.
struct Spare {
    /// The limit and what is free of it, in KiB.
    memory: Option<(u64, u64)>,
    tasks: Option<u64>,
}

impl Spare {
    #[inline(never)]
    fn read(process: &Process<impl Files>) -> Self {
        let memory = memory_limit(process).map(|memory| (memory.total >> 10, memory.free >> 10));
        Self { memory, tasks: task_limit(process).map(|limit| limit.room()) }
    }

    fn room(&self, in_use: Size) -> Size {
        Size {
            kib: self.memory.map_or(u64::MAX, |(total, free)| memory_room(total, free, in_use.kib)),
            tasks: self.tasks.map_or(u64::MAX, |room| room + in_use.tasks),
        }
    }
}

/// A runner may have been killed, or have reaped a job where no hook sees it.
#[inline(never)]
fn forget_the_gone(files: &impl Files, table: &JobTable, own: u32) {
    let is_gone = |pid: u32| files.stat(Text::<24>::of(format_args!("/proc/{pid}/task")).as_c_str()).is_none();
    for (row, stage) in table.rows().map(|row| (row, row.stage())).filter(|(_, stage)| *stage != Stage::Free) {
        if row.is_of(own) && !matches!(stage, Stage::Running(_)) {
            continue;
        }
        if is_gone(stage.pid().unwrap_or(row.runner.load(Relaxed))) {
            row.advance(stage, Stage::Free);
        } else if row.runs_other_jobs() && is_gone(row.runner_below.load(Relaxed)) {
            row.runner_below.store(0, Relaxed);
        }
    }
}

/// The processes that are no older than the oldest job, each with the job that it is part of.
#[inline(never)]
fn list<'a>(files: &impl Files, table: &JobTable, entries: &'a mut [Entry]) -> &'a [Entry] {
    // Pids go round, so the age of one is how far it lies behind the newest.
    let newest = jobs::newest_pid(files).unwrap_or(0);
    let age = |pid: u32| newest.wrapping_sub(pid);
    let running = table.rows().map(Row::stage).filter(|stage| matches!(stage, Stage::Running(_)));
    let Some(oldest) = running.filter_map(Stage::pid).map(age).max() else { return &[] };
    let mut len = 0;
    files.for_each_pid(&mut |pid| {
        if age(pid) <= oldest
            && let (Some(activity), Some(entry)) = (Activity::of(&Process::with_pid(files, pid)), entries.get_mut(len))
        {
            *entry = Entry { pid, job: 0, activity };
            len += 1;
        }
    });
    // `/proc` lists them in order.
    let entries = entries.get_mut(..len).unwrap_or_default();
    let place = |entries: &[Entry], pid| entries.binary_search_by_key(&pid, |entry| entry.pid).ok();
    for pid in table.rows().filter_map(|row| row.stage().pid()) {
        place(entries, pid).and_then(|index| entries.get_mut(index)).into_iter().for_each(|entry| entry.job = pid);
    }
    for index in 0..len {
        let parent = |entry: &&Entry| entries.get(place(entries, entry.activity.parent)?);
        let line = core::iter::successors(entries.get(index), parent).take(GENERATIONS);
        let job = line.map(|entry| entry.job).find(|&job| job != 0).unwrap_or(0);
        entries.get_mut(index).into_iter().for_each(|entry| entry.job = job);
    }
    entries
}

/// Notes each job's size, and gives the sum of those that the policy counts.
#[inline(never)]
fn measure(files: &impl Files, table: &JobTable, entries: &[Entry], now: u64) -> Size {
    let (mut all, mut percent) = (Size::default(), 0);
    for row in table.rows().filter(|row| row.does_work()) {
        let (Some(pid), mut seen) = (row.stage().pid(), Sighting::default()) else { continue };
        if row.stage() == Stage::Zombie(pid) {
            all.tasks += 1;
            continue;
        }
        for Entry { pid, activity, .. } in entries.iter().filter(|entry| entry.job == pid) {
            let process = Process::with_pid(files, *pid);
            let (kib, file_kib) = jobs::resident(&process);
            seen.size = seen.size.plus(Size { kib, tasks: activity.threads.into() });
            seen.file_kib = seen.file_kib.max(file_kib);
            seen.cpu_ms = seen.cpu_ms.saturating_add(activity.cpu_ms);
            seen.is_busy |= activity.is_busy;
            seen.has_threads |= activity.threads > 1;
            if activity.threads > 1 {
                percent += 100;
            } else if activity.is_busy {
                percent += jobs::cpu_share(&process).unwrap_or(100);
            }
        }
        if seen.size.tasks > 0 && row.stage().pid() == Some(pid) {
            row.note(seen, now);
        }
        all = all.plus(seen.size);
    }
    // A pause in the build must not undo what is known of the CPUs.
    let old = table.enough.get();
    table.enough.set(enough_jobs(percent).max(old - old.div_ceil(8)).min(table.cpus.get() + 1));
    all
}
