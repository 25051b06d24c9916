//! A job runner holds its next job back until that job fits the task and memory limits.

use super::call::Call;
use super::logger::Logger;
use super::state::State;
use super::survey;
use crate::kernel::jobs::Usage;
use crate::kernel::{Kernel, Lists, Woken};
use crate::limits::Process;
use crate::log::{Event, Kind};
use crate::policy::job_table::{JobTable, Jobs, Row, Stage};
use crate::policy::jobs::{self, Decision, Fit, KINDS, Shortage, Situation, Size};
use crate::policy::runners::{self, RUNNERS, Runner, Style};
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

/// No job is started beside others on a look that is older than this.
const STALE_MS: u64 = 50;
/// While a job is held for others of unknown size, the looks are this far apart at first.
const LOOK_EVERY_MS: u64 = 6;
const USUAL_LOOK_MICROS: u64 = 700;
const SHORTEST_PAUSE: Duration = Duration::from_micros(250);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);
/// A runner that has been stopped loses its turn after this long.
const TURN_MS: u64 = 250;
/// How long a runner's new thread is given to start its job.
const THREAD_START_MS: u64 = 100;

/// A process that runs jobs under a limit.
struct Build<'a, K: Kernel> {
    call: &'a Call<'a, K>,
    runner: Runner,
    table: &'static JobTable,
    pid: u32,
}

/// Whether the process has started a job under a limit.
#[inline]
pub fn is_runner(call: &Call<impl Kernel>) -> bool {
    call.state.jobs.role.load(Relaxed) >= Jobs::FIRST_RUNNER && !call.state.is_sandboxed()
}

#[inline]
fn may_be_runner(call: &Call<impl Kernel>) -> bool {
    call.state.jobs.role.load(Relaxed) != Jobs::NOT_HOLDING && !call.state.is_sandboxed()
}

/// Returns when the job that the thread is about to start fits. `started` must follow.
#[inline]
pub fn admit(call: &Call<impl Kernel>) {
    if may_be_runner(call) {
        Build::join(call).inspect(|build| build.admit());
    }
}

/// With the child's pid, or -1.
#[inline]
pub fn started(call: &Call<impl Kernel>, pid: i32) {
    if is_runner(call) {
        Build::of(call).inspect(|build| build.started(pid.try_into().ok()));
    }
}

/// The threads of a runner that has one for each job would fill a task limit before any job had started.
#[inline]
pub fn before_thread(call: &Call<impl Kernel>) {
    #[inline(never)]
    fn admit(call: &Call<impl Kernel>) {
        Build::join(call).filter(|it| it.runner.style == Style::ThreadForEachJob).inspect(|it| it.admit_thread());
    }
    if may_be_runner(call) && call.state.acts() {
        admit(call);
    }
}

/// For a runner that is about to call `posix_spawn`.
#[inline]
pub fn before_spawn(call: &Call<impl Kernel>, lists: &impl Lists) {
    if may_be_runner(call) && Build::join(call).is_some() {
        call.kernel.with_thread(|thread| thread.jobs.kind.store(runners::kind_of(arguments(lists)), Relaxed));
    }
}

/// For a runner's child that is about to call `exec`. It writes only to the table, which is shared anyway.
#[inline]
pub fn before_exec(call: &Call<impl Kernel>, lists: &impl Lists) {
    let index = call.kernel.with_thread(|thread| thread.jobs.row.load(Relaxed)).checked_sub(1);
    if let Some((index, table)) = index.and_then(|index| Some((index, call.state.jobs.table.get()?)))
        && let Some(row) = table.row(index as usize).filter(|row| row.kind().is_none())
    {
        row.is_placeholder.store(runners::is_placeholder(arguments(lists)), Relaxed);
        table.set_kind(row, runners::kind_of(arguments(lists)));
    }
}

fn arguments(lists: &impl Lists) -> impl Iterator<Item = &[u8]> {
    const MOST_ARGUMENTS: usize = 256;
    (0..MOST_ARGUMENTS).map_while(|index| lists.argument(index))
}

/// The runner has reaped a child.
#[inline(never)]
pub fn reaped(call: &Call<impl Kernel>, pid: u32, usage: Usage) {
    let Some(build) = Build::of(call) else { return };
    for (row, stage) in build.own().filter(|(_, stage)| stage.pid() == Some(pid)) {
        if stage == Stage::Running(pid) {
            build.learn(row, usage);
        }
        row.advance(stage, Stage::Free);
    }
}

/// The pid and the status of a job that tamer has reaped for the runner. `wanted` is as `waitpid` takes it.
#[inline(never)]
pub fn take_reaped(call: &Call<impl Kernel>, wanted: i32) -> Option<(u32, i32)> {
    let build = Build::of(call).filter(|build| build.runner.style == Style::StartsAllFirst)?;
    build.own().find_map(|(row, stage)| {
        let (Stage::Reaped(pid), status) = (stage, row.status.load(Relaxed)) else { return None };
        ((wanted == -1 || wanted == pid as i32) && row.advance(stage, Stage::Free)).then_some((pid, status))
    })
}

/// What was seen while one job was held back.
#[derive(Default)]
struct Hold {
    most_running: u64,
    /// A bit for each kind that was running.
    kinds: u32,
}

impl<'a, K: Kernel> Build<'a, K> {
    fn of(call: &'a Call<'a, K>) -> Option<Self> {
        Some(Self { call, runner: runner_of(call.state)?, table: call.state.jobs.table.get()?, pid: call.kernel.pid() })
    }

    /// The first call is a runner's one look at its limits. Threads that race to it each look, and agree.
    #[inline(never)]
    fn join(call: &'a Call<'a, K>) -> Option<Self> {
        let (state, jobs) = (call.state, &call.state.jobs);
        if jobs.role.load(Relaxed) == Jobs::UNKNOWN {
            let row = state.names().into_iter().find_map(runners::row_of);
            let role = row.filter(|_| call.is_selected() && state.settings.fit_jobs).and_then(|row| {
                let table = jobs.table.get_or_try_init(|| survey::join(call).ok_or(())).ok()?;
                survey::mark_job_above(call.kernel, table);
                Some(Jobs::FIRST_RUNNER + row as u8)
            });
            jobs.role.store(role.unwrap_or(Jobs::NOT_HOLDING), Relaxed);
        }
        Self::of(call)
    }

    fn now(&self) -> u64 {
        self.call.kernel.monotonic().as_millis() as u64
    }

    fn own(&self) -> impl Iterator<Item = (&'static Row, Stage)> + use<K> {
        let pid = self.pid;
        self.table.rows().filter(move |row| row.is_of(pid)).map(|row| (row, row.stage()))
    }

    fn own_running(&self) -> impl Iterator<Item = &'static Row> + use<K> {
        self.own().filter(|(_, stage)| matches!(stage, Stage::Running(_))).map(|(row, _)| row)
    }

    #[inline(never)]
    fn admit(&self) {
        let Self { call: Call { kernel, state, .. }, table, .. } = self;
        let kind = kernel.with_thread(|thread| thread.jobs.kind.swap(0, Relaxed));
        let Some((index, row)) = table.claim(self.pid) else { return };
        if kind != 0 {
            table.set_kind(row, kind);
        }
        let (began, mut hold, mut has_stop_signal) = (kernel.monotonic(), None::<Hold>, false);
        loop {
            let (now, starts) = (kernel.monotonic(), table.starts.get());
            let waited = now.saturating_sub(began);
            let decision = match self.decide(Some(row), now, waited, 1) {
                decision if decision != Decision::Start && hold.is_none() && self.is_bystander() => Decision::Start,
                decision => decision,
            };
            if decision == Decision::Start || has_stop_signal || !state.acts() {
                row.begin(now.as_millis() as u64);
                row.advance(Stage::Waiting, Stage::Running(0));
                if table.starts.replace(starts, starts.wrapping_add(1)) {
                    if decision != Decision::Start && !state.acts() {
                        self.report_observed(decision);
                    }
                    break;
                }
                row.advance(Stage::Running(0), Stage::Waiting);
                continue;
            }
            self.note_hold(hold.get_or_insert_default());
            let has_no_job = self.own_running().next().is_none();
            row.first_until.set(if has_no_job { now.as_millis() as u64 + TURN_MS } else { 0 });
            has_stop_signal = self.pause(waited) == Woken::ToStop;
        }
        let missed = has_stop_signal.then(|| kernel.pending_stop()).flatten().unwrap_or(0);
        kernel.with_thread(|thread| {
            thread.jobs.row.store(index as u32 + 1, Relaxed);
            thread.jobs.missed_signal.store(missed as u32, Relaxed);
        });
        match hold {
            Some(hold) if !has_stop_signal => self.note_shortage(&hold),
            _ => _ = state.jobs.backlog.fetch_update(Relaxed, Relaxed, |jobs| jobs.checked_sub(1)),
        }
    }

    /// A plain `xargs` or `make` that is no part of a parallel build must not wait for one.
    #[inline(never)]
    fn is_bystander(&self) -> bool {
        self.own_running().next().is_none()
            && self.jobs_asked_for() == Some(1)
            && survey::mark_job_above(self.call.kernel, self.table).is_none()
    }

    fn jobs_asked_for(&self) -> Option<u64> {
        let read = |makeflags: &[u8]| self.runner.jobs_asked_for(&self.call.process(), makeflags);
        match self.runner.style {
            // It has one thread, so the environment stays as it is.
            Style::Plain => self.call.kernel.with_environment(|it| read(it.get("MAKEFLAGS").unwrap_or_default())),
            _ => read(b""),
        }
    }

    #[inline(never)]
    fn admit_thread(&self) {
        let (kernel, mut hold) = (self.call.kernel, None::<Hold>);
        let (began, mut last_busy) = (kernel.monotonic(), self.now());
        loop {
            let now = kernel.monotonic();
            self.look_if_older(now, STALE_MS);
            let room = self.table.room.get();
            let (waited, jobs) = (now.saturating_sub(began), self.own_running().count() as u64);
            // The first thread and the jobserver's helper start no job; the new one will.
            let threads = self.call.process().owner_and_threads().map_or(0, |(_, threads)| threads);
            let starting = threads.saturating_sub(jobs + 2) + 1;
            let is_short = match self.decide(None, now, waited, starting) {
                Decision::ShortOfTasks => {
                    last_busy = now.as_millis() as u64;
                    true
                }
                _ => {
                    jobs == 0
                        && starting > 1
                        && starting * jobs::LARGE.tasks > room.tasks
                        && self.now() < last_busy + THREAD_START_MS
                }
            };
            if !is_short {
                break;
            }
            self.note_hold(hold.get_or_insert_default());
            if self.pause(waited) == Woken::ToStop {
                return;
            }
        }
        hold.inspect(|hold| self.note_shortage(hold));
    }

    /// The usual start takes no system call here: the table is enough.
    fn decide(&self, next: Option<&Row>, now: Duration, waited: Duration, starting: u64) -> Decision {
        let waited_ms = waited.as_millis() as u64;
        let decide = || self.decide_by_table(next, now.as_millis() as u64, waited_ms, starting);
        if self.table.rows().all(|row| matches!(row.stage(), Stage::Free | Stage::Waiting | Stage::Reaped(_))) {
            return decide();
        }
        let has_looked = self.look_if_older(now, STALE_MS);
        if self.runner.style != Style::StartsAllFirst && decide() == Decision::Start {
            return Decision::Start;
        }
        self.note_ended();
        let decision = decide();
        let apart = LOOK_EVERY_MS.max(waited_ms / 4).min(STALE_MS);
        let looks_early = || self.table.running().any(|job| job.learned.is_none()) && self.look_if_older(now, apart);
        if decision == Decision::Start || !(has_looked || looks_early()) {
            return decision;
        }
        // The runner above may not have known this job's pid at the first try.
        if waited_ms < 20 * STALE_MS {
            survey::mark_job_above(self.call.kernel, self.table);
        }
        decide()
    }

    #[inline(never)]
    fn decide_by_table(&self, next: Option<&Row>, now: u64, waited_ms: u64, starting: u64) -> Decision {
        let (table, mut room) = (self.table, self.table.room.get());
        room.tasks = room
            .tasks
            .saturating_sub(table.rows().filter(|row| matches!(row.stage(), Stage::Zombie(_))).count() as u64);
        let is_first = |row: &Row| row.stage() == Stage::Waiting && !row.is_of(self.pid) && row.first_until.get() > now;
        let situation = Situation {
            room,
            enough: table.enough.get(),
            next: table.learned(next.and_then(Row::kind)),
            starting,
            has_runners_below: self.own_running().any(Row::runs_other_jobs),
            is_anothers_turn: next.is_some() && self.own_running().next().is_some() && table.rows().any(is_first),
            waited_ms,
        };
        jobs::decide(&situation, table.running())
    }

    /// One runner looks for all. On a host where that is slow, it is done less often.
    fn look_if_older(&self, now: Duration, millis: u64) -> bool {
        let (table, last, now_ms) = (self.table, self.table.looked_at.get(), now.as_millis() as u64);
        let apart = (millis * table.look_took.get() / USUAL_LOOK_MICROS).clamp(millis, 4 * STALE_MS);
        let is_due = now_ms.saturating_sub(last) >= apart && table.looked_at.replace(last, now_ms);
        if is_due {
            survey::look(self.call, table, now_ms);
            // One look may be slow only because the CPU quota ran out in the middle of it.
            let took = self.call.kernel.monotonic().saturating_sub(now).as_micros() as u64;
            table.look_took.set(took.min(table.look_took.get() * 3 / 2 + 500));
        }
        is_due
    }

    fn learn(&self, row: &Row, usage: Usage) {
        self.table.learn(row, usage);
        self.call.state.jobs.was_short.fetch_or(row.was_short.load(Relaxed), Relaxed);
    }

    /// Learns from the jobs that have ended, and reaps them if the runner won't before they fill the task limit.
    #[inline(never)]
    fn note_ended(&self) {
        let (kernel, mut zombies) = (self.call.kernel, 0);
        if !kernel.has_zombie_child() {
            return;
        }
        for (row, stage) in self.own() {
            if let Stage::Running(pid @ 1..) = stage
                && let Some(usage) = kernel.usage_if_ended(pid)
            {
                self.learn(row, usage);
                row.advance(stage, Stage::Zombie(pid));
            }
            zombies += u64::from(matches!(row.stage(), Stage::Zombie(_)));
        }
        let is_crowded = zombies >= self.table.room.get().tasks / 16;
        if is_crowded && self.runner.style == Style::StartsAllFirst && self.call.state.acts() {
            for (row, stage) in self.own() {
                // The stage comes first, or a look would take the row for one that is left over.
                if let Stage::Zombie(pid) = stage
                    && row.advance(stage, Stage::Reaped(pid))
                {
                    match kernel.reap(pid) {
                        Some(status) => row.status.store(status, Relaxed),
                        None => _ = row.advance(Stage::Reaped(pid), Stage::Free),
                    }
                }
            }
        }
    }

    /// A small part of a job's time, so that neither a short job nor a long one pays much for the polling.
    fn pause(&self, waited: Duration) -> Woken {
        let shortest = self.table.running().map(|job| job.learned.unwrap_or_default().cpu_ms).min().unwrap_or(0);
        self.call
            .kernel
            .sleep((waited / 16).max(Duration::from_millis(shortest) / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
    }

    #[inline(never)]
    fn started(&self, pid: Option<u32>) {
        let kernel = self.call.kernel;
        let [index, missed] =
            kernel.with_thread(|it| [&it.jobs.row, &it.jobs.missed_signal].map(|it| it.swap(0, Relaxed)));
        let Some(row) = index.checked_sub(1).and_then(|index| self.table.row(index as usize)) else { return };
        row.advance(Stage::Running(0), pid.map_or(Stage::Free, Stage::Running));
        // Had it not been held back, the job would have got the Ctrl-C too. The runner is about to wait for it.
        if let (Some(pid), 1..) = (pid, missed) {
            kernel.signal(pid, missed as i32);
            // ninja goes on to start the rest, which must not pile up.
            for _ in (0..80).take_while(|_| kernel.usage_if_ended(pid).is_none()) {
                kernel.nap(SHORTEST_PAUSE);
            }
        }
    }

    fn note_hold(&self, hold: &mut Hold) {
        hold.most_running = hold.most_running.max(self.table.running().count() as u64);
        hold.kinds = self.table.running().filter_map(|job| job.kind).fold(hold.kinds, |all, kind| all | 1 << kind);
    }

    /// The largest that the jobs which held this one back have been seen to get.
    fn peak(&self, hold: &Hold) -> Size {
        let learned =
            (0..KINDS).filter(|kind| hold.kinds >> kind & 1 == 1).filter_map(|it| self.table.learned(Some(it)));
        learned.map(|it| it.peak).chain(self.table.running().map(|job| job.peak)).fold(Size::default(), Size::max)
    }

    /// A job that waited only until its size was known is nothing to tell of.
    #[inline(never)]
    fn note_shortage(&self, hold: &Hold) {
        let Call { state, kernel, .. } = *self.call;
        let backlog = u64::from(state.jobs.backlog.fetch_add(1, Relaxed));
        let (peak, at_once) = (self.peak(hold), hold.most_running + 1);
        let is_short = |wanted| jobs::is_short(self.table.room.get(), peak, wanted);
        // Left alone, the runner would have started its backlog too, up to its `-j`.
        let wanted = || self.jobs_asked_for().unwrap_or(self.table.cpus.get()).min(at_once + backlog).max(at_once);
        if !state.jobs.was_short.load(Relaxed) && is_short(at_once + backlog) && is_short(wanted()) {
            self.table.note_peak(peak);
            state.jobs.was_short.store(true, Relaxed);
            if self.runner.repeats_one_command {
                report_held(state, kernel);
            }
        }
    }

    #[inline(never)]
    fn report_observed(&self, decision: Decision) {
        let (mut hold, room) = (Hold::default(), self.table.room.get());
        self.note_hold(&mut hold);
        if decision != Decision::AnothersTurn && !self.call.state.jobs.has_logged.swap(true, Relaxed) {
            let peak = Some(self.peak(&hold)).filter(|&peak| jobs::is_short(room, peak, hold.most_running + 1));
            let fit = peak.map(|peak| Fit::of(room, peak));
            let is_memory = fit.map_or(decision == Decision::ShortOfMemory, |fit| fit.is_memory);
            if let Some(bound) = survey::bound(&self.call.process(), is_memory) {
                let shortage = Shortage { bound, fit, option: self.runner.option[0] };
                let what = format_args!("would hold a job back");
                self.call.logger().write(&Event::new(Kind::Observed, what, &shortage));
            }
        }
    }
}

/// Only at the end of a build is its largest job known, and so the `-j` that would have fitted.
#[inline]
pub fn end(state: &State, kernel: &impl Kernel) {
    if state.jobs.was_short.load(Relaxed) && !state.is_sandboxed() {
        report_held(state, kernel);
    }
}

/// A runner that is part of another's job leaves that to the one above.
#[cold]
#[inline(never)]
fn report_held(state: &State, kernel: &impl Kernel) -> Option<()> {
    let (runner, table) = (runner_of(state)?, state.jobs.table.get()?);
    (!state.jobs.has_logged.swap(true, Relaxed)).then_some(())?;
    if let Some(above) = survey::mark_job_above(kernel, table) {
        above.was_short.store(true, Relaxed);
        return None;
    }
    let fit = Fit::of(table.room.get(), table.largest.get());
    let bound = survey::bound(&Process::this(kernel), fit.is_memory)?;
    let shortage = Shortage { bound, fit: Some(fit), option: runner.option[0] };
    Logger::new(state, kernel).write(&Event::new(Kind::Held, format_args!("held jobs back"), &shortage));
    Some(())
}

fn runner_of(state: &State) -> Option<Runner> {
    RUNNERS.get(usize::from(state.jobs.role.load(Relaxed).checked_sub(Jobs::FIRST_RUNNER)?)).copied()
}
