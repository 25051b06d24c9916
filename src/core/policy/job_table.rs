//! The jobs of all the runners under one set of limits, in memory that they share.
//!
//! There is no lock, since a runner may be killed or stopped at any moment. A row's stage and pid change together. Its
//! other figures are estimates, and a race among them is put right by the next look.

use super::jobs::{Job, KINDS, Learned, Size};
use crate::kernel::jobs::Usage;
use bytemuck::Zeroable;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU32, AtomicU64};
use once_cell::race::OnceRef;

/// A job that finds no row is started at once.
pub const ROWS: usize = 2048;
/// Part of the key, so that two releases never share a table.
pub const LAYOUT: u64 = 1;

/// A process's own part.
pub struct Jobs {
    /// `UNKNOWN`, `NOT_HOLDING`, or `FIRST_RUNNER` and its row in the table of runners.
    pub role: AtomicU8,
    pub table: OnceRef<'static, JobTable>,
    /// Up for each start that is held back, and down for each that is not: about how far behind the runner is.
    pub backlog: AtomicU32,
    /// A limit has held its jobs back, or those of a runner below it.
    pub was_short: AtomicBool,
    pub has_logged: AtomicBool,
}

impl Jobs {
    pub const UNKNOWN: u8 = 0;
    pub const NOT_HOLDING: u8 = 1;
    pub const FIRST_RUNNER: u8 = 2;

    #[expect(clippy::declare_interior_mutable_const, reason = "it is only the state's first value")]
    pub const NEW: Self = Self {
        role: AtomicU8::new(Self::UNKNOWN),
        table: OnceRef::new(),
        backlog: AtomicU32::new(0),
        was_short: AtomicBool::new(false),
        has_logged: AtomicBool::new(false),
    };

    /// A runner's child is a job. It keeps the table, to note its command there.
    pub fn after_fork(&self) {
        if self.role.load(Relaxed) != Self::NOT_HOLDING {
            self.role.store(Self::NOT_HOLDING, Relaxed);
        }
    }
}

/// A number that several processes read and write.
#[derive(Zeroable)]
pub struct Figure(AtomicU64);

impl Figure {
    pub fn get(&self) -> u64 {
        self.0.load(SeqCst)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, SeqCst);
    }

    /// False if it is no longer `old`.
    pub fn replace(&self, old: u64, new: u64) -> bool {
        self.0.compare_exchange(old, new, SeqCst, SeqCst).is_ok()
    }
}

#[derive(Zeroable)]
pub struct SharedSize([Figure; 2]);

impl SharedSize {
    pub fn get(&self) -> Size {
        let [kib, tasks] = self.0.each_ref().map(Figure::get);
        Size { kib, tasks }
    }

    pub fn set(&self, size: Size) {
        self.0.iter().zip([size.kib, size.tasks]).for_each(|(figure, value)| figure.set(value));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Free,
    /// Its runner is deciding, or holding it back.
    Waiting,
    /// The pid is 0 until it is known.
    Running(u32),
    Zombie(u32),
    /// tamer has reaped it, and keeps its status for the runner.
    Reaped(u32),
}

impl Stage {
    fn to_word(self) -> u64 {
        let (tag, pid) = match self {
            Self::Free => (0, 0),
            Self::Waiting => (1, 0),
            Self::Running(pid) => (2, pid),
            Self::Zombie(pid) => (3, pid),
            Self::Reaped(pid) => (4, pid),
        };
        tag << 32 | u64::from(pid)
    }

    /// That of a process which `/proc` should list.
    pub fn pid(self) -> Option<u32> {
        if let Self::Running(pid @ 1..) | Self::Zombie(pid) = self { Some(pid) } else { None }
    }
}

/// Times are in milliseconds of the monotonic clock.
#[derive(Zeroable)]
pub struct Row {
    stage: Figure,
    pub runner: AtomicU32,
    /// The pid of a runner inside the job, whose own jobs count in its place.
    pub runner_below: AtomicU32,
    pub has_run_other_jobs: AtomicBool,
    /// A limit held those back.
    pub was_short: AtomicBool,
    pub is_placeholder: AtomicBool,
    pub status: AtomicI32,
    /// Its place among the kinds, from 1.
    kind: AtomicU32,
    /// While it waits and its runner has no job: until when it comes before the jobs of others.
    pub first_until: Figure,
    size: SharedSize,
    peak: SharedSize,
    /// The most that one of its processes has mapped of files.
    file_kib: Figure,
    cpu_ms: Figure,
    /// Its peak, the time and its CPU time when it last grew.
    grown_to: SharedSize,
    grew_at: Figure,
    grew_at_cpu_ms: Figure,
    seen_at: Figure,
    awake_until: Figure,
}

/// What a look has found of one job.
#[derive(Clone, Copy, Default)]
pub struct Sighting {
    pub size: Size,
    pub file_kib: u64,
    pub cpu_ms: u64,
    pub is_busy: bool,
    pub has_threads: bool,
}

impl Row {
    pub fn stage(&self) -> Stage {
        let word = self.stage.get();
        let pid = word as u32;
        let stages = [Stage::Free, Stage::Waiting, Stage::Running(pid), Stage::Zombie(pid), Stage::Reaped(pid)];
        stages.get((word >> 32) as usize).copied().unwrap_or(Stage::Free)
    }

    /// False if another process has moved it on meanwhile.
    pub fn advance(&self, from: Stage, to: Stage) -> bool {
        self.stage.replace(from.to_word(), to.to_word())
    }

    pub fn is_of(&self, runner: u32) -> bool {
        self.runner.load(Relaxed) == runner
    }

    pub fn runs_other_jobs(&self) -> bool {
        self.runner_below.load(Relaxed) != 0
    }

    /// Otherwise its processes count as any others under the limits do.
    pub fn does_work(&self) -> bool {
        !self.runs_other_jobs() && !self.is_placeholder.load(Relaxed)
    }

    pub fn kind(&self) -> Option<usize> {
        (self.kind.load(Relaxed) as usize).checked_sub(1)
    }

    pub fn begin(&self, now: u64) {
        [&self.grew_at, &self.seen_at].into_iter().for_each(|time| time.set(now));
        self.awake_until.set(now + 5);
    }

    pub fn note(&self, seen: Sighting, now: u64) {
        let peak = self.peak.get().max(seen.size);
        self.size.set(seen.size);
        self.peak.set(peak);
        self.file_kib.set(self.file_kib.get().max(seen.file_kib));
        if peak.has_grown_from(self.grown_to.get()) {
            self.grown_to.set(peak);
            self.grew_at.set(now);
            self.grew_at_cpu_ms.set(seen.cpu_ms);
        }
        if seen.is_busy || seen.cpu_ms > self.cpu_ms.get() {
            // Only a first thread's state is read. The work of the others shows in the CPU time, which moves in steps.
            self.awake_until.set(now + if seen.has_threads { 250 } else { 5 });
        } else if seen.has_threads && self.cpu_ms.get() == 0 {
            self.awake_until.set(self.grew_at.get() + 250);
        }
        self.cpu_ms.set(self.cpu_ms.get().max(seen.cpu_ms));
        self.seen_at.set(now);
    }
}

#[derive(Zeroable)]
struct Kind {
    command: Figure,
    has_ended: AtomicBool,
    peak: SharedSize,
    cpu_ms: Figure,
    file_kib: Figure,
}

#[derive(Zeroable)]
pub struct JobTable {
    /// What it is for; the segment's size holds only part of that.
    pub key: Figure,
    /// Goes up with each start, so that two runners never both take the last room.
    pub starts: Figure,
    /// As of the last look, like the next.
    pub room: SharedSize,
    pub enough: Figure,
    pub cpus: Figure,
    /// The peak of the largest job so far.
    pub largest: SharedSize,
    pub looked_at: Figure,
    pub look_took: Figure,
    rows_used: AtomicU32,
    kinds: [Kind; KINDS],
    rows: [Row; ROWS],
}

impl JobTable {
    pub fn rows(&self) -> impl Iterator<Item = &Row> + Clone {
        self.rows.iter().take(self.rows_used.load(SeqCst) as usize)
    }

    pub fn row(&self, index: usize) -> Option<&Row> {
        self.rows.get(index)
    }

    /// Gives a row at the stage of `Waiting`, and its index.
    pub fn claim(&self, runner: u32) -> Option<(usize, &Row)> {
        let is_ours = |row: &Row| row.stage() == Stage::Free && row.advance(Stage::Free, Stage::Waiting);
        let (index, row) = self.rows.iter().enumerate().find(|(_, row)| is_ours(row))?;
        row.runner.store(runner, Relaxed);
        [&row.has_run_other_jobs, &row.was_short, &row.is_placeholder]
            .into_iter()
            .for_each(|it| it.store(false, Relaxed));
        [&row.runner_below, &row.kind].into_iter().for_each(|word| word.store(0, Relaxed));
        [&row.size, &row.peak, &row.grown_to].into_iter().for_each(|size| size.set(Size::default()));
        [&row.first_until, &row.file_kib, &row.cpu_ms, &row.grew_at_cpu_ms]
            .into_iter()
            .for_each(|figure| figure.set(0));
        self.rows_used.fetch_max(index as u32 + 1, SeqCst);
        Some((index, row))
    }

    /// `command` is from `runners::kind_of`.
    pub fn set_kind(&self, row: &Row, command: u64) {
        let is_it = |kind: &Kind| kind.command.replace(0, command) || kind.command.get() == command;
        row.kind.store(self.kinds.iter().position(is_it).unwrap_or(KINDS - 1) as u32 + 1, Relaxed);
    }

    pub fn learned(&self, kind: Option<usize>) -> Option<Learned> {
        let kind = self.kinds.get(kind?).filter(|kind| kind.has_ended.load(SeqCst))?;
        Some(Learned { peak: kind.peak.get(), cpu_ms: kind.cpu_ms.get() })
    }

    /// The kernel has the exact peak of the job's largest process, but counts the program's code in it, which all jobs
    /// share. The looks have the sum of its processes, but may have missed the peak.
    pub fn learn(&self, row: &Row, usage: Usage) {
        let Some(kind) = row.kind().and_then(|kind| self.kinds.get(kind)) else { return };
        kind.file_kib.set(kind.file_kib.get().max(row.file_kib.get()));
        let largest = usage.largest_kib.saturating_sub(kind.file_kib.get());
        let job = Learned { peak: row.peak.get().max(Size { kib: largest, tasks: 0 }), cpu_ms: usage.cpu_ms };
        if !row.has_run_other_jobs.load(Relaxed) {
            self.note_peak(job.peak);
        }
        let learned = self.learned(row.kind()).unwrap_or_default().and(job);
        kind.peak.set(learned.peak);
        kind.cpu_ms.set(learned.cpu_ms);
        kind.has_ended.store(true, SeqCst);
    }

    pub fn note_peak(&self, peak: Size) {
        self.largest.set(self.largest.get().max(peak));
    }

    /// Those that do work of their own.
    pub fn running(&self) -> impl Iterator<Item = Job> + Clone {
        self.rows().filter(|row| matches!(row.stage(), Stage::Running(_)) && row.does_work()).map(|row| Job {
            kind: row.kind(),
            learned: self.learned(row.kind()),
            size: row.size.get(),
            peak: row.peak.get(),
            cpu_ms: row.cpu_ms.get(),
            still_ms: row.seen_at.get().saturating_sub(row.grew_at.get()),
            still_cpu_ms: row.cpu_ms.get().saturating_sub(row.grew_at_cpu_ms.get()),
            is_asleep: row.seen_at.get() > row.awake_until.get(),
        })
    }
}
