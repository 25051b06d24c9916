//! Whether a build's next job fits beside those that are running.

use crate::explain;
use crate::limits::census::Scope;
use crate::limits::cgroup::Group;
use crate::log::{Cause, Explainer, Figures};
use core::fmt;

/// How many kinds of command are told apart. Any more are taken for the last.
pub const KINDS: usize = 32;

/// What a job is taken to need while nothing is known of it.
pub const LARGE: Size = Size { kib: 1536 << 10, tasks: 8 };
/// A shell, a compiler's driver and two programs. They come and go too fast for a look to be sure of seeing them.
const USUAL_TASKS: u64 = 4;
/// A job of an unknown kind is taken to go on growing for this much CPU time, at its pace so far.
const HORIZON_MS: u64 = 10_000;
/// Until a job has had this much CPU time, its pace means nothing.
const YOUNG_MS: u64 = 20;
/// A kind that takes less CPU time than this is no compiler.
const TRIVIAL_MS: u64 = 8;
/// A job that has not grown for this long is no longer expected to grow as others of its kind did.
const PAUSE_MS: u64 = 1000;
/// A job that has not grown for this long may be waiting for one that is held back, and is not waited for.
const ASLEEP_FOR_GOOD_MS: u64 = 10_000;
const BUSY_FOR_GOOD_MS: u64 = 60_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub kib: u64,
    /// Threads and processes.
    pub tasks: u64,
}

impl Size {
    pub fn max(self, other: Self) -> Self {
        Self { kib: self.kib.max(other.kib), tasks: self.tasks.max(other.tasks) }
    }

    pub fn min(self, other: Self) -> Self {
        Self { kib: self.kib.min(other.kib), tasks: self.tasks.min(other.tasks) }
    }

    pub fn plus(self, other: Self) -> Self {
        Self { kib: self.kib.saturating_add(other.kib), tasks: self.tasks.saturating_add(other.tasks) }
    }

    /// Whether this is more than noise above an `earlier` size.
    pub fn has_grown_from(self, earlier: Self) -> bool {
        self.kib > earlier.kib.saturating_add(earlier.kib / 32 + 256) || self.tasks > earlier.tasks
    }
}

/// What the jobs of one kind that have ended needed at their peak.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Learned {
    pub peak: Size,
    pub cpu_ms: u64,
}

impl Learned {
    /// The largest counts, but fades: one giant must not slow the rest of the build.
    pub fn and(self, job: Self) -> Self {
        let fade = |old: u64, new: u64| new.max(old - old.div_ceil(16));
        let tasks = if job.peak.tasks == 0 { self.peak.tasks } else { fade(self.peak.tasks, job.peak.tasks) };
        Self { peak: Size { kib: fade(self.peak.kib, job.peak.kib), tasks }, cpu_ms: fade(self.cpu_ms, job.cpu_ms) }
    }
}

/// A running job, with all the processes below it, at the last look.
#[derive(Clone, Copy, Debug, Default)]
pub struct Job {
    /// Below `KINDS`. `None` until it has started its program.
    pub kind: Option<usize>,
    pub learned: Option<Learned>,
    pub size: Size,
    pub peak: Size,
    pub cpu_ms: u64,
    /// The time, and the CPU time, since it last grew.
    pub still_ms: u64,
    pub still_cpu_ms: u64,
    pub is_asleep: bool,
}

impl Job {
    fn has_stopped_growing(&self) -> bool {
        let is_level = self.is_asleep || self.still_cpu_ms >= (self.cpu_ms / 2).max(100);
        is_level && (self.learned.is_none() || self.still_ms >= PAUSE_MS)
    }

    fn may_never_end(&self) -> bool {
        self.still_ms >= if self.is_asleep { ASLEEP_FOR_GOOD_MS } else { BUSY_FOR_GOOD_MS }
    }

    /// Whether it has yet to show anything of itself.
    fn is_young(&self) -> bool {
        !self.is_asleep && self.cpu_ms < YOUNG_MS
    }

    /// What it is expected to need at its peak.
    fn outlook(&self) -> Size {
        let Size { kib, tasks } = self.peak;
        let at_its_pace = || kib.saturating_mul(HORIZON_MS) / self.cpu_ms.max(1);
        let unknown = || kib.saturating_add(at_its_pace()).min(LARGE.kib.max(kib.saturating_add(kib / 2)));
        let kib = match self.learned.map(|it| it.peak.kib) {
            _ if self.has_stopped_growing() => kib,
            None if self.is_young() => LARGE.kib,
            None => unknown(),
            // It has outgrown its kind.
            Some(known) if kib / 2 > known.max(2 << 10) => unknown(),
            Some(known) if kib > known.saturating_add(known / 8) => kib.saturating_add(kib / 2),
            Some(known) => known.max(kib),
        };
        let of_kind = match self.learned {
            _ if self.has_stopped_growing() && (self.is_asleep || self.still_ms >= PAUSE_MS) => 1,
            Some(learned) if self.is_asleep => learned.peak.tasks,
            Some(learned) => learned.peak.tasks.max(USUAL_TASKS),
            None if self.is_young() => LARGE.tasks,
            None => USUAL_TASKS,
        };
        Size { kib, tasks: tasks.max(of_kind) }
    }
}

/// All but the running jobs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Situation {
    /// What the limits leave for the jobs, those that are running included.
    pub room: Size,
    /// How many jobs it takes to keep the CPUs busy.
    pub enough: u64,
    /// What is known of the next job, if its command is.
    pub next: Option<Learned>,
    /// How many jobs are about to start: more than one where each has a thread that is waiting.
    pub starting: u64,
    /// The runner has jobs that are runners themselves, and that need room for jobs of their own.
    pub has_runners_below: bool,
    /// The runner has jobs, and another that has none is waiting.
    pub is_anothers_turn: bool,
    pub waited_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Start,
    ShortOfMemory,
    ShortOfTasks,
    AnothersTurn,
}

/// `running` has the jobs of every runner under the same limits, but for those that only run other jobs.
#[inline(never)]
pub fn decide(situation: &Situation, running: impl Iterator<Item = Job> + Clone) -> Decision {
    // A job that has only just started will do as the older ones of its kind are doing.
    let mut elders = [None::<(u32, u32)>; KINDS];
    for job in running.clone().filter(|job| !job.is_young()) {
        if let Some(elder) = job.kind.and_then(|kind| elders.get_mut(kind)) {
            let (Size { kib, tasks }, old) = (job.outlook(), elder.unwrap_or_default());
            *elder = Some((old.0.max(kib.try_into().unwrap_or(u32::MAX)), old.1.max(tasks as u32)));
        }
    }
    let (mut all, mut largest, mut awaited, mut growing, mut is_fresh) =
        (Size::default(), Size::default(), 0, 0u64, false);
    for job in running {
        let elder = job.kind.and_then(|kind| *elders.get(kind)?).filter(|_| job.is_young());
        let outlook = match elder.map(|(kib, tasks)| Size { kib: kib.into(), tasks: tasks.into() }) {
            Some(elder) => {
                elder.max(job.peak).max(job.learned.unwrap_or_default().peak).max(Size { kib: 0, tasks: USUAL_TASKS })
            }
            None => job.outlook(),
        };
        // One that sleeps on after its work, as on a full pipe, has given its memory back.
        all = all.plus(if job.is_asleep && job.still_ms >= PAUSE_MS {
            Size { kib: job.size.kib, ..outlook }
        } else {
            outlook
        });
        if !job.may_never_end() {
            (awaited, largest) = (awaited + 1, largest.max(outlook));
        }
        is_fresh |= job.still_ms < PAUSE_MS;
        let is_compiling = job.learned.is_some_and(|it| it.cpu_ms >= TRIVIAL_MS) && !job.is_asleep;
        growing += u64::from(is_compiling && !job.has_stopped_growing());
    }
    let Situation { room, has_runners_below, .. } = *situation;
    let is_patient = situation.waited_ms < ASLEEP_FOR_GOOD_MS;
    if situation.is_anothers_turn && is_patient {
        return Decision::AnothersTurn;
    }
    if awaited == 0 && !(has_runners_below && is_patient) {
        return Decision::Start;
    }
    let kib = situation.next.map_or(largest.kib, |it| it.peak.kib);
    let least_tasks = if has_runners_below { LARGE.tasks } else { u64::from(is_fresh) * USUAL_TASKS };
    let tasks = largest.tasks.max(situation.next.unwrap_or_default().peak.tasks).max(least_tasks);
    // Small files may come before large ones. Where one more job would gain no speed, caution is free.
    let is_rash = growing >= situation.enough && (growing + 1).saturating_mul(LARGE.kib) > room.kib;
    if all.tasks.saturating_add(tasks.saturating_mul(situation.starting)) > room.tasks {
        Decision::ShortOfTasks
    } else if all.kib.saturating_add(kib) > room.kib || is_rash {
        Decision::ShortOfMemory
    } else {
        Decision::Start
    }
}

/// What a memory limit leaves for jobs that use `in_use` of it. The rest is for the kernel and the programs' own code.
pub fn memory_room(total: u64, free: u64, in_use: u64) -> u64 {
    free.saturating_add(in_use).min(total).saturating_sub(total / 16)
}

/// How many jobs keep the CPUs busy, where the busy ones are getting `percent` of a CPU between them.
pub fn enough_jobs(percent: u64) -> u64 {
    (percent / 80 + 1).max(3)
}

/// Whether fewer than `wanted` jobs of that `peak` fit. There is no `room` before the first look.
pub fn is_short(room: Size, peak: Size, wanted: u64) -> bool {
    let tasks = if peak.tasks > 1 { peak.tasks.max(USUAL_TASKS) } else { 1 };
    room != Size::default() && (room.kib / peak.kib.max(1)).min(room.tasks / tasks).max(1) < wanted
}

/// How many jobs of one size fit at once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fit {
    pub peak: Size,
    pub jobs: u64,
    /// Otherwise it is a task limit that allows no more.
    pub is_memory: bool,
}

impl Fit {
    pub fn of(room: Size, peak: Size) -> Self {
        let peak = peak.max(Size { kib: 1, tasks: USUAL_TASKS });
        let (by_memory, by_tasks) = (room.kib / peak.kib, room.tasks / peak.tasks);
        Self { peak, jobs: by_memory.min(by_tasks).max(1), is_memory: by_memory <= by_tasks }
    }
}

/// Displays bytes as people say them: `450 MiB`, `1.5 GiB`.
pub struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.0 >> 20, (self.0 >> 20) * 10 / 1024) {
            (mib @ ..1024, _) => write!(f, "{mib} MiB"),
            (_, tenths) if tenths % 10 == 0 => write!(f, "{} GiB", tenths / 10),
            (_, tenths) => write!(f, "{}.{} GiB", tenths / 10, tenths % 10),
        }
    }
}

pub enum Bound {
    Memory(u64, Group),
    Tasks(u64, Scope),
}

/// Why a build's jobs were held back.
pub struct Shortage {
    pub bound: Bound,
    /// `None` before any job's size is known.
    pub fit: Option<Fit>,
    /// The runner's `-j`.
    pub option: &'static str,
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Memory(bytes, group) => write!(f, "the memory limit of {group} is {}", Bytes(*bytes)),
            Self::Tasks(max, scope) => write!(f, "{scope} is {max}"),
        }
    }
}

impl Cause for Shortage {
    fn explain(&self, to: Explainer) {
        let Self { bound, option, .. } = self;
        let (code, each): (_, &dyn fmt::Display) = match (bound, self.fit.unwrap_or_default().peak) {
            (Bound::Memory(..), peak) => ("memory_limit", &Bytes(peak.kib << 10)),
            (Bound::Tasks(_, scope), peak) => (scope.code(), &{ peak.tasks }),
        };
        let unit = if matches!(bound, Bound::Tasks(..)) { " threads and processes" } else { "" };
        match self.fit {
            Some(Fit { jobs, .. }) => explain!(
                to,
                code,
                ("a job takes up to {each}{unit}, and {bound}"),
                ("Use {option}{jobs}, or raise the limit to run more at once.")
            ),
            None => explain!(
                to,
                code,
                ("the running jobs may yet grow, and {bound}"),
                ("With TAMER_MODE=on it would start as soon as it is seen to fit.")
            ),
        }
    }

    fn figures(&self) -> Figures {
        let figures = Figures { jobs: self.fit.and_then(|fit| fit.jobs.try_into().ok()), ..Figures::default() };
        match self.bound {
            Bound::Memory(bytes, _) => Figures { memory_limit: Some(bytes), ..figures },
            Bound::Tasks(max, _) => Figures { limit: max.try_into().ok(), ..figures },
        }
    }
}
