//! `tamer doctor --all`: the cgroups that have a problem, worst first.

use super::advice::Raise;
use super::diagnosis::Versions;
use super::events::{Memory, Refusals};
use super::finding::Finding;
use super::owner::Owner;
use super::recorded::{self, Adviser};
use super::stuck::Stuck;
use super::surroundings::Surroundings;
use super::survey::{PidsMax, Survey};
use super::throttling::Throttling;
use super::victim::KernelLog;
use crate::cgroups::Cgroup;
use crate::subject::Subject;
use crate::tasks::{self, Task};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use tamer_core::proc::census::TaskLimit;
use tamer_sys::Linux;

/// The fields of `--all --json`.
#[derive(Serialize)]
pub struct Overview {
    #[serde(flatten)]
    pub versions: Versions,
    pub cgroups_seen: usize,
    pub in_container: bool,
    pub cgroups: Vec<Troubled>,
    /// About the host as a whole.
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Troubled {
    pub cgroup: String,
    pub owner: Option<Owner>,
    /// The process to act on. `None` where the cgroup has none left, or none in this pid namespace.
    pub pid: Option<u32>,
    pub program: Option<String>,
    pub findings: Vec<Finding>,
}

/// What may be wrong with one cgroup.
enum Sign<'a> {
    Full(&'a PidsMax),
    Throttled(&'a Throttling),
    Stuck(Stuck),
    Killed(Memory),
    Refused(Refusals),
}

impl Sign<'_> {
    /// What is failing now comes before what is slow now, and both before what has happened at some time.
    fn severity(&self) -> (u8, u64) {
        let milliseconds = |seconds: f64| (seconds * 1e3) as u64;
        match self {
            Self::Full(limit) if limit.used >= limit.max => (6, limit.used),
            Self::Throttled(cpu) if cpu.now.is_harmful() => (5, milliseconds(cpu.now.lost_seconds)),
            Self::Stuck(stuck) => (5, stuck.threads as u64),
            Self::Killed(memory) => (4, memory.oom_kills),
            Self::Refused(refusals) => (3, refusals.count),
            Self::Full(limit) => (2, limit.used),
            Self::Throttled(cpu) => (1, milliseconds(cpu.total.lost_seconds)),
        }
    }

    fn cgroup(&self) -> &Cgroup {
        match self {
            Self::Full(PidsMax { cgroup, .. })
            | Self::Throttled(Throttling { cgroup, .. })
            | Self::Stuck(Stuck { cgroup, .. })
            | Self::Killed(Memory { cgroup, .. })
            | Self::Refused(Refusals { cgroup, .. }) => cgroup,
        }
    }

    /// Whoever spends the quota, has the most threads, or has the most memory.
    fn process(&self) -> Option<u32> {
        let key = match self {
            Self::Throttled(cpu) => return cpu.busiest.as_ref().map(|it| it.pid),
            Self::Stuck(stuck) => return Some(stuck.process.id),
            Self::Killed(_) => "VmRSS",
            Self::Full(_) | Self::Refused(_) => "Threads",
        };
        let pids = self.cgroup().pids().into_iter().filter(|&pid| pid != std::process::id());
        let sizes = pids.filter_map(|pid| Some((tasks::process(pid).status_number(key)?, Reverse(pid))));
        sizes.max().map(|(_, Reverse(pid))| pid)
    }
}

impl Overview {
    pub fn of(survey: &Survey) -> Self {
        let (mut by_cgroup, log) = (BTreeMap::<_, Vec<_>>::new(), KernelLog::default());
        for sign in signs(survey) {
            by_cgroup.entry(sign.cgroup().name.clone()).or_default().push(sign);
        }
        let mut troubled: Vec<_> =
            by_cgroup.into_iter().filter_map(|(name, signs)| examine(name, signs, &log)).collect();
        troubled.sort_by_key(|&(severity, _)| Reverse(severity));
        Self {
            versions: Versions::here(),
            cgroups_seen: survey.cgroup_count,
            in_container: survey.is_in_container,
            cgroups: troubled.into_iter().map(|(_, cgroup)| cgroup).collect(),
            findings: host_is_full().into_iter().chain(hidden(survey)).collect(),
        }
    }

    pub fn has_problem(&self) -> bool {
        !self.cgroups.is_empty() || self.findings.iter().any(|finding| finding.problem)
    }
}

fn signs(survey: &Survey) -> impl Iterator<Item = Sign<'_>> {
    let is_full = |it: &&PidsMax| it.used > 0 && recorded::is_nearly_full(it.max.saturating_sub(it.used), it.max);
    let throttled = survey.quotas.iter().filter(|cpu| cpu.now.is_harmful() || cpu.total.is_harmful());
    let refused = survey.refusals.iter().filter(|(_, count)| *count > 0);
    let killed = survey.kills.iter().filter(|(_, count)| *count > 0);
    (survey.task_limits.iter().filter(is_full).map(Sign::Full))
        .chain(throttled.map(Sign::Throttled))
        .chain(Stuck::all_among(&survey.pids).into_iter().map(Sign::Stuck))
        .chain(refused.filter_map(|it| Refusals::worst_of(vec![it.clone()], &it.0.lineage())).map(Sign::Refused))
        .chain(killed.filter_map(|it| Memory::worst_of(vec![it.clone()], &it.0.lineage())).map(Sign::Killed))
}

/// `None` if the signs turn out to be of trouble that is over.
fn examine(cgroup: String, mut signs: Vec<Sign>, log: &KernelLog) -> Option<((u8, u64), Troubled)> {
    signs.sort_by_key(|sign| Reverse(sign.severity()));
    let refusals = signs.iter().find_map(|sign| if let Sign::Refused(it) = sign { Some(it) } else { None });
    let problem = |sign: &Sign| {
        let pid = sign.process();
        let subject = pid.and_then(|pid| Subject::running(pid).ok());
        let surroundings =
            subject.as_ref().map_or_else(|| Surroundings::of_cgroup(&cgroup), |it| Surroundings::of(it, pid));
        let adviser =
            Adviser { surroundings: &surroundings, subject: subject.as_ref(), budget: None, cure: Vec::new() };
        let finding = match sign {
            Sign::Full(limit) => Some(full(limit, refusals, &surroundings)),
            // An empty cgroup that was once throttled has nobody to relieve.
            Sign::Throttled(cpu) if !cpu.now.is_harmful() && cpu.cgroup.pids().is_empty() => None,
            Sign::Throttled(cpu) => adviser.throttled(cpu),
            Sign::Stuck(stuck) => {
                let is_loaded = subject.as_ref().is_some_and(Subject::preloads_tamer);
                Some(stuck.finding(if is_loaded { Vec::new() } else { surroundings.load(None) }, &surroundings))
            }
            Sign::Killed(memory) => adviser.oom_killed(memory, log),
            Sign::Refused(refusals) => adviser.refused(refusals),
        };
        Some((sign.severity(), pid, finding.filter(|finding| finding.problem)?))
    };
    let problems: Vec<_> = signs.iter().filter_map(problem).collect();
    let (severity, pid) = (problems.first()?.0, problems.iter().find_map(|&(_, pid, _)| pid));
    let (owner, program) = (Owner::of(&cgroup, pid), pid.and_then(Task::with_id).map(Task::name));
    let findings = problems.into_iter().map(|(.., finding)| finding).collect();
    Some((severity, Troubled { cgroup, owner, pid, program, findings }))
}

fn full(PidsMax { cgroup, used, max }: &PidsMax, refusals: Option<&Refusals>, surroundings: &Surroundings) -> Finding {
    let state = recorded::at_limit(max.saturating_sub(*used), refusals.filter(|it| !it.raised_since));
    let message = format!("{state}: {used} are running, and pids.max of {} is {max}.", cgroup.name);
    Finding::new("pids_max", true, message, surroundings.raise(cgroup, Raise::Tasks(max.max(used).saturating_mul(4))))
}

fn host_is_full() -> Option<Finding> {
    let limit = TaskLimit::of_host(&Linux).filter(|limit| recorded::is_nearly_full(limit.room(), limit.max))?;
    let raise = Surroundings::of_cgroup("/").raise_tasks(&limit.scope, limit.max.saturating_mul(4), &[]);
    let message = format!("{} on this host: {limit}.", recorded::at_limit(limit.room(), None));
    Some(Finding::new(limit.scope.code(), true, message, raise))
}

fn hidden(survey: &Survey) -> Option<Finding> {
    let message = format!(
        "No cgroup is visible for {}, so a problem there would be missed. Run tamer doctor --all on the host, where \
         /sys/fs/cgroup is mounted.",
        survey.hidden.join(", ")
    );
    (!survey.hidden.is_empty()).then(|| Finding::new("unreadable", true, message, []))
}
