//! The findings that rest on what has happened, and not on what may.

use super::advice::Raise;
use super::events::{Memory, Refusals};
use super::finding::Finding;
use super::pinner;
use super::surroundings::Surroundings;
use super::throttling::{Periods, Throttling};
use super::victim::{KernelLog, Victim, Workload};
use crate::style::{mebibytes, plural};
use crate::subject::Subject;
use tamer_core::cpus::Cpus;
use tamer_core::settings::Fitted;

/// Turns what the kernel has recorded in a cgroup into findings.
pub struct Adviser<'a> {
    pub surroundings: &'a Surroundings,
    /// The process to act on. A cgroup may have none left.
    pub subject: Option<&'a Subject>,
    /// Its budget, where that has been worked out.
    pub budget: Option<usize>,
    /// The commands that load tamer, unless it is at work already.
    pub cure: Vec<String>,
}

/// How to begin on a limit that is full or nearly so, with `room` left, and which has caused `refused`.
pub fn at_limit(room: u64, refused: Option<&Refusals>) -> String {
    match refused {
        Some(it) => format!("New threads and processes are being refused ({} so far)", it.count),
        None if room == 0 => "No new thread or process can start".into(),
        None => "New threads and processes are about to be refused".into(),
    }
}

/// A tenth of the limit or less is left.
pub fn is_nearly_full(room: u64, max: u64) -> bool {
    room <= max / 10
}

/// How many workers fit in `limit` bytes, if one has been seen to reach `seen` before it was killed.
pub fn cpus_that_fit(limit: u64, seen: u64) -> u64 {
    (limit / (256 << 20).max(4 * seen)).max(1)
}

impl Adviser<'_> {
    pub fn throttled(&self, cpu: &Throttling) -> Option<Finding> {
        if !cpu.now.is_harmful() && !cpu.total.is_harmful() {
            return None;
        }
        let figures = |it: Periods| {
            let (share, periods) = (it.share() * 100.0, plural(it.periods, "period"));
            format!("{} of {periods} ({share:.0}%), losing {:.1} s", it.throttled, it.lost_seconds)
        };
        let quota =
            cpu.quota.map_or("that is now lifted".into(), |quota| format!("of {}", (quota * 100.0).round() / 100.0));
        let (limit, total) = (format!("a CPU quota {quota} (cgroup {})", cpu.cgroup.name), figures(cpu.total));
        let mask = self.subject.map_or(usize::MAX, |subject| subject.asker().mask);
        if cpu.is_relieved(mask) {
            let message = format!("It is no longer being throttled. Earlier, {limit} stopped it in {total}.");
            return Some(Finding::new("throttled", false, message, []));
        }
        let mut message = match cpu.now.is_harmful() {
            true => format!(
                "It is being throttled: in the last second, {limit} stopped it in {}; in all, in {total}.",
                figures(cpu.now)
            ),
            false => format!("It has been throttled, though not in the last second: {limit} stopped it in {total}."),
        };
        let busiest = cpu.busiest.as_ref().filter(|it| it.running > 0 || self.surroundings.pid.is_some());
        if let Some(other) = busiest.filter(|it| Some(it.pid) != self.surroundings.pid) {
            let tree = if other.tree { " and its descendants" } else { "" };
            message += &format!(" The most time goes to {} ({}){tree}.", other.pid, other.name);
        }
        let quota = cpu.quota.unwrap_or(0.0);
        let enough = cpu.demand().min(cpu.busiest.as_ref().map_or(mask, |it| it.cpus) as u64).max(quota as u64 + 1);
        message += &format!(" A quota of {} would be enough for that load.", plural(enough, "CPU"));
        if quota < 1.0 {
            message += " tamer confine can't help: a single CPU is already more than this quota.";
        }
        // On the whole CPUs that a quota pays for, it is never used up.
        let confine = busiest.filter(|it| quota >= 1.0 && it.cpus as f64 > quota).map(|it| {
            let cpus = (Some(quota as usize) != self.budget).then(|| format!(" --cpus {}", quota as usize));
            format!(
                "tamer confine --pid {}{}{}",
                it.pid,
                if it.tree { " --tree" } else { "" },
                cpus.unwrap_or_default()
            )
        });
        let raise = self.surroundings.raise(&cpu.cgroup, Raise::Cpus(enough));
        Some(Finding::new("throttled", true, message, confine.into_iter().chain(raise)))
    }

    pub fn refused(&self, refusals: &Refusals) -> Option<Finding> {
        let count = match refusals.count {
            0 => return None,
            1 => "1 new thread or process".into(),
            count => format!("{count} new threads or processes"),
        };
        let what = format!("The kernel has refused {count} in cgroup {}", refusals.cgroup.name);
        let (why, raise) = match &refusals.limit {
            _ if refusals.raised_since => {
                return Some(Finding::new(
                    "refused",
                    false,
                    format!("{what}, but the limit has been raised since."),
                    [],
                ));
            }
            Some((cgroup, max)) => {
                let raise = self.surroundings.raise(cgroup, Raise::Tasks(max.saturating_mul(4)));
                (format!("pids.max of {} is {max}", cgroup.name), raise)
            }
            None => (
                "the limit is hidden from here, as a Kubernetes pod's is: run tamer doctor --all on the host".into(),
                Vec::new(),
            ),
        };
        let commands = raise.into_iter().chain(self.cure.clone());
        Some(Finding::new("refused", true, format!("{what} (pids.events): {why}."), commands))
    }

    pub fn oom_killed(&self, memory: &Memory, log: &KernelLog) -> Option<Finding> {
        let victim = (memory.oom_kills > 0).then(|| Victim::of(&memory.cgroup, log))?;
        let killed = match (memory.oom_kills, &victim.name) {
            (1, Some(name)) => format!("1 process ({name})"),
            (count, Some(name)) => format!("{count} processes (the last was {name})"),
            (count, None) => plural(count, "process"),
        };
        let what = format!("The kernel has killed {killed} in cgroup {}, which ran out of memory", memory.cgroup.name);
        let Some(limit) = &memory.limit else {
            let message = format!(
                "{what}. No memory limit is visible: either the host ran out, or a limit above this container did."
            );
            return Some(Finding::new("oom_killed", true, message, []));
        };
        let cpus =
            self.budget.or(self.subject.map(|it| it.budget().cpus)).unwrap_or_else(|| pinner::online().count()) as u64;
        let fitting = cpus_that_fit(limit.bytes, victim.bytes);
        // The kernel kills the largest process. If that was small, there were many.
        let has_workers = victim.workload.is_none() && cpus > 2 && fitting < cpus && victim.bytes < limit.bytes / 2;
        let (remedy, with_tamer, times) = if has_workers {
            let fitting = fitting.min(cpus / 2);
            let remedy = format!(
                "If the program starts a worker for each of its {cpus} CPUs, they don't fit: TAMER_CPUS={fitting} gives it fewer."
            );
            (remedy, self.surroundings.load(Some(("CPUS", &fitting.to_string()))), cpus / fitting)
        } else {
            let (remedy, with_tamer) = self.for_memory(victim.workload);
            (remedy.into(), with_tamer, 2)
        };
        let raise = self.surroundings.raise(&limit.cgroup, Raise::Mebibytes(limit.bytes.div_ceil(1 << 20) * times));
        let (size, cgroup) = (mebibytes(limit.bytes), &limit.cgroup.name);
        let message = format!("{what}. The limit is {size} (cgroup {cgroup}). {remedy}");
        Some(Finding::new("oom_killed", true, message, with_tamer.into_iter().chain(raise)))
    }

    /// What helps besides a higher limit, and the commands for it.
    fn for_memory(&self, workload: Option<Workload>) -> (&'static str, Vec<String>) {
        let memory = self.subject.map_or(Fitted::Known, |subject| subject.settings.memory);
        let has_tamer = self.subject.is_some_and(Subject::preloads_tamer);
        match workload {
            Some(Workload::Build) => (
                "A build needs fewer jobs at once (a lower -j), or a higher limit. With TAMER_JOBS=fit, its default, \
                 tamer has each compiler wait until it fits.",
                match self.subject.map(|it| (it.variable("TAMER_JOBS").is_some(), it.preloads_tamer())) {
                    Some((true, _)) => self.surroundings.load(Some(("JOBS", "fit"))),
                    Some((false, true)) => Vec::new(),
                    _ => self.surroundings.load(None),
                },
            ),
            Some(Workload::SizedByHost) if memory != Fitted::All => (
                "That program sizes its buffers by the host's memory. With TAMER_MEMORY=limit it sees the limit.",
                self.surroundings.load(Some(("MEMORY", "limit"))),
            ),
            Some(Workload::Known) if memory == Fitted::None || !has_tamer => (
                "That program sizes its buffers by the host's memory. With TAMER_MEMORY=auto, its default, tamer shows it the limit.",
                self.surroundings.load((memory == Fitted::None).then_some(("MEMORY", "auto"))),
            ),
            None if memory != Fitted::All => (
                "Raise the limit. If this was a build, fewer jobs help too; if the program sizes itself by the host's \
                 memory, so does TAMER_MEMORY=limit.",
                Vec::new(),
            ),
            _ => ("Raise the limit.", Vec::new()),
        }
    }
}
