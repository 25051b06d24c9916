//! The findings that rest on what has happened, and not on what may.

use super::advice::Raise;
use super::events::{Memory, Refusals};
use super::findings::Examination;
use super::throttling::{Periods, Throttling};
use crate::cgroups::Cgroup;
use crate::style::{mebibytes, plural};
use crate::subject::Subject;
use serde::Serialize;

pub const CAUSES: [&str; 5] = ["throttled", "refused", "oom_killed", "unreached", "unreadable"];

/// Each is `None` where the controller's files are not to be seen.
#[derive(Serialize)]
pub struct Evidence {
    pub throttling: Option<Throttling>,
    pub refusals: Option<Refusals>,
    pub memory: Option<Memory>,
}

impl Evidence {
    pub fn of(subject: &Subject, pid: Option<u32>) -> Self {
        let cgroups = |controller| Cgroup::all_of(&subject.process, controller);
        Self {
            throttling: Throttling::of(&cgroups("cpu"), pid),
            refusals: Refusals::of(&cgroups("pids")),
            memory: Memory::of(&cgroups("memory")),
        }
    }
}

impl Examination<'_> {
    pub fn throttled(&mut self, cpu: &Throttling) {
        if !cpu.now.is_harmful() && !cpu.total.is_harmful() {
            return;
        }
        let figures = |it: Periods| {
            let (share, periods) = (it.share() * 100.0, plural(it.periods, "period"));
            format!("{} of {periods} ({share:.0}%), losing {:.1} s", it.throttled, it.lost_seconds)
        };
        let quota =
            cpu.quota.map_or("that is now lifted".into(), |quota| format!("of {}", (quota * 100.0).round() / 100.0));
        let (limit, total) = (format!("a CPU quota {quota} (cgroup {})", cpu.cgroup.name), figures(cpu.total));
        if cpu.is_relieved(self.subject.asker().mask) {
            let message = format!("It is no longer being throttled. Earlier, {limit} stopped it in {total}.");
            return self.add("throttled", false, message, []);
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
            let cpus = if quota as usize == self.diagnosis.budget {
                String::new()
            } else {
                format!(" --cpus {}", quota as usize)
            };
            commands.push(format!("tamer confine --pid {}{}{cpus}", it.pid, if it.tree { " --tree" } else { "" }));
        }
        let cpus = cpu.busiest.as_ref().map_or(self.subject.asker().mask, |it| it.cpus);
        let raise =
            self.surroundings.raise(&cpu.cgroup, Raise::Cpus(cpu.demand().min(cpus as u64).max(quota as u64 + 1)));
        if quota > 1.0 && busiest.is_some_and(|it| it.tree && it.running > 2) && !self.subject.settings.share_cpus {
            message += " With TAMER_SHARE=cpus, its workers would divide the CPUs, and not each size a pool for all.";
            commands.extend(self.surroundings.load(Some(("SHARE", "cpus"))));
        }
        self.add("throttled", true, message, commands.into_iter().chain([raise]));
    }

    pub fn refused(&mut self, refusals: &Refusals) {
        if refusals.count == 0 {
            return;
        }
        let what =
            format!("The kernel has refused {} in cgroup {}", plural(refusals.count, "new task"), refusals.cgroup.name);
        let (why, raise) = match &refusals.limit {
            _ if refusals.raised_since => {
                return self.add("refused", false, format!("{what}, but the limit has been raised since."), []);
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
        self.add("refused", true, format!("{what} (pids.events): {why}."), raise.into_iter().chain(self.cure()));
    }

    pub fn oom_killed(&mut self, memory: &Memory) {
        if memory.oom_kills == 0 {
            return;
        }
        let killed = plural(memory.oom_kills, "process");
        let what = format!("The kernel has killed {killed} in cgroup {} for want of memory", memory.cgroup.name);
        let Some(limit) = &memory.limit else {
            let message =
                format!("{what}. No limit is to be seen: the host itself ran out, or a limit above this container.");
            return self.add("oom_killed", true, message, []);
        };
        let mut message = format!("{what}: the limit is {} (cgroup {}).", mebibytes(limit.bytes), limit.cgroup.name);
        let mut commands =
            vec![self.surroundings.raise(&limit.cgroup, Raise::Mebibytes(limit.bytes.div_ceil(1 << 19)))];
        if !self.subject.settings.report_memory_limit {
            message +=
                " A program that sizes its buffers by the host's memory is told the limit with TAMER_MEMORY=limit.";
            commands.splice(..0, self.surroundings.load(Some(("MEMORY", "limit"))));
        }
        self.add("oom_killed", true, message, commands);
    }
}
