//! A job runner holds its next job back while tasks are short, or while many of its compilers are waiting.
//!
//! To wait at the task limit itself cures nothing: every job holds some tasks and wants one more.

use super::machine::{Real, task_limit, walk};
use super::queue::Machine;
use super::shortage::{self, Scarce};
use super::table::Table;
use super::{Builds, NO_RUNNER, System, key};
use crate::call::Call;
use crate::kernel::{Clock, Woken};
use crate::proc::Process;
use crate::proc::census::TaskLimit;
use crate::proc::runners::{GNU_PARALLEL, RUNNERS, Runner, Style, runner_row};
use crate::state::State;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

/// Each compiler that waits takes some megabytes.
const MANY_WAITING: u64 = 8;
/// For so many milliseconds, a job that is busy may be on its way to waiting.
const FRESH: u64 = 300;
/// A look at the task limit is good for this long.
const STALE: u64 = 50;
/// Jobs that sleep, or are busy, while none ends for so long, may be waiting for the one that is held back.
const ASLEEP_FOR_GOOD: u64 = 10_000;
/// Or for so long, if that is the last that the runner may start, as a server's client is.
const ASLEEP_FOR_THE_LAST: u64 = 200;
const BUSY_FOR_GOOD: u64 = 60_000;

/// A runner's own jobs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Jobs {
    pub alive: u64,
    pub zombies: u64,
    pub busy: u64,
    pub fresh: u64,
    /// Their threads and processes, those of the largest, and those that they may yet start.
    pub tasks: u64,
    pub largest: u64,
    pub kept: u64,
    /// The runner's `-j`, or 0.
    pub width: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Start,
    ShortOfTasks,
    ManyWaiting,
}

/// `room` is the kernel's count of free tasks, and `still` the milliseconds for which no job has ended.
pub fn decide(runner: &Runner, jobs: &Jobs, room: u64, waiting: u64, still: u64) -> Decision {
    let free = room.saturating_add(if runner.style == Style::Plain { jobs.zombies } else { 0 });
    // The last task is kept, or the runner could not get past its zombies to reap them.
    let wanted = if jobs.busy == 0 && jobs.largest <= 1 { 2 } else { jobs.kept + runner.tasks };
    let is_stuck = match jobs.busy {
        0 if room > 0 && (jobs.alive == 1 || jobs.alive + 1 == jobs.width) => still >= ASLEEP_FOR_THE_LAST,
        0 => still >= ASLEEP_FOR_GOOD,
        _ => still >= BUSY_FOR_GOOD && room >= 2,
    };
    if jobs.alive == 0 {
        Decision::Start
    } else if waiting > 0 && waiting + jobs.fresh >= MANY_WAITING {
        Decision::ManyWaiting
    } else if (room == 0 || free < wanted) && !is_stuck {
        Decision::ShortOfTasks
    } else {
        Decision::Start
    }
}

/// How many of a build's compilers are waiting.
pub fn waiting_of(table: &Table, build: impl FnOnce() -> u32, now: u64) -> u64 {
    let mut waiting = table.waiting(now).filter(|row| row.build.get() != 0).peekable();
    let build = waiting.peek().map_or(0, |_| build().into());
    waiting.filter(|row| row.build.get() == build).count() as u64
}

pub(super) fn runner_of(state: &State) -> Option<&'static Runner> {
    const { &RUNNERS }.get(usize::from(state.builds.role.load(Relaxed).checked_sub(NO_RUNNER + 1)?))
}

/// A runner, or the shell that it starts for a job, gives `exec` no bad pointer, and keeps its root and its user. Each job
/// would wait for the checks.
pub fn needs_no_checks(state: &State) -> bool {
    runner_of(state).is_some() || (state.is_shell() && state.children().begun <= 1)
}

/// Returns when the child that the process is about to start fits. [`started`] must follow.
///
/// The threads of a runner that has one for each job would fill a task limit before any job had started, so it waits
/// before those instead.
pub fn admit(call: &Call<impl System>, is_thread: bool) {
    match call.state.builds.role.load(Relaxed) {
        role if role == NO_RUNNER || call.state.is_sandboxed() => return,
        0 => take_role(call),
        _ => {}
    }
    if let Some(runner) = runner_of(call.state).filter(|it| (it.style == Style::ThreadForEachJob) == is_thread)
        && (is_thread || call.state.builds.jobs.load(Relaxed) > 0)
        && call.state.builds.runner_pid.load(Relaxed) == call.kernel.pid()
    {
        let (gate, mut has_paused) = (Gate { call, builds: &call.state.builds, runner }, false);
        gate.hold(&mut has_paused);
        if has_paused && !is_thread {
            call.state.builds.missed_signal.store(call.kernel.pending_stop().unwrap_or(0) as u32, Relaxed);
        }
    }
}

/// The first job of one that repeats a command needs the table already.
#[inline(never)]
fn take_role(call: &Call<impl System>) {
    let (process, state) = (call.process(), call.state);
    let is_on = state.settings.fit_jobs && call.is_selected();
    let row = state.names().into_iter().filter(|_| is_on).find_map(|name| runner_row(&process, name));
    let row = row.filter(|&row| {
        let repeats = RUNNERS.get(row).filter(|runner| runner.repeats_one_command);
        repeats.is_none_or(|runner| {
            runner.jobs_asked_for(&process) != Some(1) && Real::join(call, || key::of(call)).is_some()
        })
    });
    row.inspect(|_| call.state.builds.runner_pid.store(call.kernel.pid(), Relaxed));
    call.state.builds.role.store(row.map_or(NO_RUNNER, |row| NO_RUNNER + 1 + row as u8), Relaxed);
}

/// With the child's pid.
pub fn started(call: &Call<impl System>, pid: u32) {
    if runner_of(call.state).is_none() {
        return;
    }
    call.state.builds.jobs.fetch_add(1, Relaxed);
    // Had it not been held back, the job would have got the Ctrl-C too. The runner is about to wait for it.
    if let signal @ 1.. = call.state.builds.missed_signal.swap(0, Relaxed) {
        call.kernel.signal(pid, signal as i32);
        // ninja goes on to start the rest, which must not pile up.
        call.kernel.nap_until(20, || !Process::is_alive(call.kernel, pid));
    }
}

/// Gives the pid of a child that has ended, from `real`. Of one that tamer has reaped for ninja, it gives the status too.
/// `wanted` is as `waitpid` takes it.
pub fn wait(state: &State, wanted: i32, real: impl FnOnce() -> i32) -> (i32, Option<i32>) {
    let is_wanted = |word: u64| word != 0 && (wanted == -1 || word >> 32 == wanted as u64);
    let kept = state.reaped_jobs.get().and_then(|kept| kept.iter().find(|word| is_wanted(word.load(Relaxed))));
    if let Some(word) = kept.map(|word| word.swap(0, Relaxed)) {
        return ((word >> 32) as i32, Some(word as i32));
    }
    let pid = real();
    if pid > 0 && runner_of(state).is_some() {
        count_end(&state.builds);
    }
    (pid, None)
}

fn count_end(builds: &Builds) {
    let _ = builds.jobs.fetch_update(Relaxed, Relaxed, |jobs| jobs.checked_sub(1));
}

struct Gate<'a, K: System> {
    call: &'a Call<'a, K>,
    builds: &'a Builds,
    runner: &'a Runner,
}

impl<K: System> Gate<'_, K> {
    #[inline(never)]
    fn hold(&self, has_paused: &mut bool) {
        let Self { call, builds, runner } = *self;
        // It keeps the table, and so what is learned of the compilers' sizes, between one of them and the next.
        let machine = Real::join(call, || key::of(call));
        let (mut began, mut last_end, mut alive, mut shortage) = (None, 0, u64::MAX, None);
        loop {
            let now = call.kernel.milliseconds();
            let waiting = machine.as_ref().map_or(0, |machine| waiting_of(machine.table, || self.build(machine), now));
            if waiting == 0 && self.has_credit(now) {
                return;
            }
            let limit = task_limit(&call.process());
            let room = limit.as_ref().map_or(u64::MAX, TaskLimit::room);
            // Even if every job were yet to start all its programs.
            let credit = (room / runner.tasks / 2).saturating_sub(builds.jobs.load(Relaxed).into());
            builds.credit.store(credit, Relaxed);
            builds.credit_until.store(if limit.is_some() { now + STALE } else { u64::MAX }, Relaxed);
            if waiting == 0 && self.has_credit(now) {
                return;
            }
            let (jobs, freed) = self.look(credit == 0);
            // A job may have started a program since, and so have counted as neither kept nor in use.
            let room_now = || task_limit(&call.process()).map_or(u64::MAX, |it| it.room());
            let room = room.saturating_add(freed).min(if limit.is_some() { room_now() } else { u64::MAX });
            last_end = if jobs.alive < alive { now } else { last_end };
            if let Some((limit, jobs)) = shortage.take().filter(|_| jobs.alive < alive) {
                self.explain(limit, &jobs);
            }
            alive = jobs.alive;
            match (decide(runner, &jobs, room, waiting, now - last_end), limit) {
                (Decision::Start, _) => return,
                (Decision::ShortOfTasks, Some(limit)) if !call.state.acts() => self.explain(limit, &jobs),
                // Only a job that has had to wait for another's end shows that the limit is too low.
                (Decision::ShortOfTasks, Some(limit)) => shortage = Some((limit, jobs)),
                _ => {}
            }
            *has_paused = call.state.acts();
            if !*has_paused || self.pause(now - *began.get_or_insert(now)) == Woken::ToStop {
                return;
            }
        }
    }

    fn has_credit(&self, now: u64) -> bool {
        now < self.builds.credit_until.load(Relaxed)
            && self.builds.credit.fetch_update(Relaxed, Relaxed, |jobs| jobs.checked_sub(1)).is_ok()
    }

    fn build(&self, machine: &Real<K>) -> u32 {
        if self.builds.build.load(Relaxed) == 0 {
            self.builds.build.store(machine.lineage().build, Relaxed);
        }
        self.builds.build.load(Relaxed)
    }

    /// It gives how many zombies it has reaped too.
    #[inline(never)]
    fn look(&self, is_tight: bool) -> (Jobs, u64) {
        let (kernel, runner, mut jobs, mut freed) = (self.call.kernel, self.runner, Jobs::default(), 0);
        let Some(own) = self.call.own_life() else { return (jobs, 0) };
        jobs.width = runner.jobs_asked_for(&self.call.process()).filter(|&width| width > 1).unwrap_or(0);
        let now = kernel.time(Clock::SinceBoot).as_millis() as u64;
        own.for_each_child(kernel, &mut |pid| {
            let Some(life) = Process::with_pid(kernel, pid).life() else { return };
            if life.is_zombie && life.threads <= 1 {
                *if is_tight && self.reap(pid).is_some() { &mut freed } else { &mut jobs.zombies } += 1;
                return;
            } else if *runner == RUNNERS[GNU_PARALLEL] && *life.name == *b"sleep" {
                return;
            }
            let (age, mut tasks, mut busy, mut most) = (now.saturating_sub(life.started * 10), 0, false, runner.tasks);
            walk(kernel, life, &|_| true, &mut |process, life| {
                tasks += u64::from(life.threads);
                busy = busy || life.is_busy(kernel);
                // It has jobs of its own, and is never held for the first.
                most += runner_row(process, &life.name).map_or(0, |_| runner.tasks);
            });
            jobs.alive += 1;
            jobs.busy += u64::from(busy);
            jobs.fresh += u64::from(busy && age < FRESH);
            (jobs.tasks, jobs.largest) = (jobs.tasks + tasks, jobs.largest.max(tasks));
            jobs.kept += most.saturating_sub(tasks) * u64::from(busy && (age < runner.kept_for || most > runner.tasks));
        });
        if runner.style == Style::ThreadForEachJob {
            // The first thread and the jobserver's helper start no job.
            let starting = u64::from(own.threads).saturating_sub(2 + jobs.alive);
            (jobs.alive, jobs.kept) = (jobs.alive + starting, jobs.kept + starting * runner.tasks);
            jobs.largest = jobs.largest.max(2);
        }
        (jobs, freed)
    }

    fn reap(&self, pid: u32) -> Option<()> {
        (self.runner.style == Style::Ninja && self.call.state.acts()).then_some(())?;
        let kept = self.call.state.reaped_jobs.get_or_try_init(|| self.call.kernel.map(true).ok_or(())).ok()?;
        let place = kept.iter().find(|word| word.load(Relaxed) == 0)?;
        place.store(u64::from(pid) << 32 | u64::from(self.call.kernel.reap(pid)? as u32), Relaxed);
        count_end(self.builds);
        Some(())
    }

    /// A small part of the time so far, so that neither a short job nor a long one pays much for the polling.
    fn pause(&self, waited: u64) -> Woken {
        let kernel = self.call.kernel;
        if self.runner.style == Style::Ninja {
            kernel.enlarge_full_pipes();
        }
        kernel.sleep(Duration::from_millis((waited / 8).clamp(2, 20)))
    }

    #[inline(never)]
    fn explain(&self, limit: TaskLimit, jobs: &Jobs) {
        let each = if jobs.largest > 1 { jobs.largest.max(self.runner.tasks) } else { 1 };
        let fitting = ((limit.room() + jobs.tasks + jobs.zombies).min(limit.max).saturating_sub(1) / each).max(1);
        if fitting <= jobs.alive && !self.builds.has_logged.swap(true, Relaxed) {
            shortage::log(self.call, &Scarce::Tasks(limit.max, limit.scope), Some((each, fitting)), Some(self.runner));
        }
    }
}
