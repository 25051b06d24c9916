//! The findings that rest on what has happened, and not on what may.

use super::advice::Raise;
use super::events::{Memory, Refusals};
use super::finding::Finding;
use super::surroundings::Surroundings;
use super::throttling::{Periods, Throttling};
use crate::style::{mebibytes, plural};
use crate::subject::Subject;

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

impl Adviser<'_> {
    pub fn throttled(&self, cpu: &Throttling) -> Option<Finding> {
        let mask = self.subject?.asker().mask;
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
        // On the whole CPUs that a quota pays for, it is never used up.
        let (quota, mut commands) = (cpu.quota.unwrap_or(0.0), Vec::new());
        if let Some(it) = busiest.filter(|it| quota >= 1.0 && it.cpus as f64 > quota) {
            let cpus =
                if Some(quota as usize) == self.budget { String::new() } else { format!(" --cpus {}", quota as usize) };
            commands.push(format!("tamer confine --pid {}{}{cpus}", it.pid, if it.tree { " --tree" } else { "" }));
        }
        let cpus = cpu.busiest.as_ref().map_or(mask, |it| it.cpus);
        let raise =
            self.surroundings.raise(&cpu.cgroup, Raise::Cpus(cpu.demand().min(cpus as u64).max(quota as u64 + 1)));
        if quota > 1.0 && busiest.is_some_and(|it| it.tree && it.running > 2) && !self.subject?.settings.share_cpus {
            message += " With TAMER_SHARE=cpus, its workers would divide the CPUs, and not each size a pool for all.";
            commands.extend(self.surroundings.load(Some(("SHARE", "cpus"))));
        }
        Some(Finding::new("throttled", true, message, commands.into_iter().chain([raise])))
    }

    pub fn refused(&self, refusals: &Refusals) -> Option<Finding> {
        if refusals.count == 0 {
            return None;
        }
        let what =
            format!("The kernel has refused {} in cgroup {}", plural(refusals.count, "new task"), refusals.cgroup.name);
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
                (format!("pids.max of {} is {max}", cgroup.name), Some(raise))
            }
            None => (
                "the limit is hidden from here, as a Kubernetes pod's is: run tamer doctor --pid on the host".into(),
                None,
            ),
        };
        Some(Finding::new(
            "refused",
            true,
            format!("{what} (pids.events): {why}."),
            raise.into_iter().chain(self.cure.clone()),
        ))
    }

    pub fn oom_killed(&self, memory: &Memory) -> Option<Finding> {
        if memory.oom_kills == 0 {
            return None;
        }
        let killed = plural(memory.oom_kills, "process");
        let what = format!("The kernel has killed {killed} in cgroup {} for want of memory", memory.cgroup.name);
        let Some(limit) = &memory.limit else {
            let message =
                format!("{what}. No limit is to be seen: the host itself ran out, or a limit above this container.");
            return Some(Finding::new("oom_killed", true, message, []));
        };
        let mut message = format!("{what}: the limit is {} (cgroup {}).", mebibytes(limit.bytes), limit.cgroup.name);
        let mut commands =
            vec![self.surroundings.raise(&limit.cgroup, Raise::Mebibytes(limit.bytes.div_ceil(1 << 19)))];
        if !self.subject.is_some_and(|it| it.settings.report_memory_limit) {
            message +=
                " A program that sizes its buffers by the host's memory is told the limit with TAMER_MEMORY=limit.";
            commands.splice(..0, self.surroundings.load(Some(("MEMORY", "limit"))));
        }
        Some(Finding::new("oom_killed", true, message, commands))
    }
}
